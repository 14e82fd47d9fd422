//! Savepoints, exports, bounded runs, resets and rolling deploys.

mod bounded;
mod drains;
mod lines;
mod moves;
mod reset;
mod rolling;

use std::path::PathBuf;

use tempfile::TempDir;
use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};

use crate::basics::{Total, at, sorted};

type Numbers = KeyedStream<String, u64>;

/// A job from one topic of keyed numbers to another, and a directory for its files.
struct Rig {
    test: TestJob,
    input: TestTopic<u64>,
    output: TestTopic<u64>,
    files: TempDir,
}

impl Rig {
    fn new() -> Result<Self> {
        Ok(Self::on(TestJob::new()?))
    }

    fn on(test: TestJob) -> Self {
        Self { input: test.topic("in", Json), output: test.topic("out", Json), files: TempDir::new().unwrap(), test }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    fn build(&self, steps: impl FnOnce(Numbers) -> Numbers) -> &Job {
        let job = self.test.job();
        steps(job.keyed_source("read", self.input.source())).sink("write", self.output.sink());
        job
    }

    /// Stops the worker, and builds a job of this name.
    fn deploy(&mut self, name: &str, steps: impl FnOnce(Numbers) -> Numbers) -> Result<&Job> {
        self.test.redeploy(&[("job.name", name)])?;
        Ok(self.build(steps))
    }

    /// Writes a number for each key, which is a letter.
    fn write(&self, keys: &str, millis: i64, number: u64) -> Result<()> {
        let record = |key: char| Record::new(number).with_key(&key.to_string()).with_timestamp(at(millis));
        keys.chars().try_for_each(|key| self.input.write(record(key)))
    }

    /// Writes a 1 for each key, and returns the output.
    fn count(&mut self, keys: &str) -> Result<Vec<u64>> {
        self.write(keys, 1, 1)?;
        self.take()
    }

    fn take(&mut self) -> Result<Vec<u64>> {
        self.test.take_output(&self.output).map(sorted)
    }
}

fn total(numbers: Numbers) -> Numbers {
    numbers.process("total", Total)
}

fn shuffled(numbers: Numbers, partitions: u32) -> Numbers {
    numbers.with_key().key_by("by-key", Json, |(key, _)| key.clone()).partitions(partitions).map(|(_, number)| number)
}

fn shuffled_total(numbers: Numbers) -> Numbers {
    total(shuffled(numbers, 2))
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let error = outcome.err().expect("it should be refused").to_string();
    assert!(words.iter().chain(&["Remedy"]).all(|word| error.contains(word)), "{error}");
}

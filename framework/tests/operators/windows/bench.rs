use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};
use tidegate::window::Window;

use crate::basics::{at, sorted};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    pub time: i64,
    /// Key 0 only moves time: it is filtered out.
    pub key: u32,
    pub value: i64,
}

pub const LATE: SideOutput<Event> = SideOutput::new("late");

pub fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap())
}

pub fn result<V>(start: i64, end: i64, firing: Firing, value: V) -> Windowed<V> {
    Windowed { window: Window { start: at(start), end: at(end) }, firing, value }
}

/// A job from events, through a shuffle and the steps under test, to their results.
pub struct Bench<V> {
    pub test: TestJob,
    pub input: TestTopic<Event>,
    pub output: TestTopic<(u32, V)>,
    pub late: TestTopic<Event>,
}

impl<V: Serialize + DeserializeOwned + 'static> Bench<V> {
    /// One input partition, whose watermark moves only when it is told to.
    pub fn new(steps: impl FnOnce(KeyedStream<u32, Event>) -> KeyedStream<u32, V>) -> Result<Self> {
        let bench = Self::empty(1, &[])?;
        bench.write_results(steps(bench.events(1_000_000_000)));
        Ok(bench)
    }

    pub fn empty(partitions: u32, settings: &[(&str, &str)]) -> Result<Self> {
        let test = TestJob::with_settings(settings)?;
        let input = test.topic_with_partitions("in", partitions, Json);
        Ok(Self { input, output: test.topic("out", Json), late: test.topic("late", Json), test })
    }

    pub fn events(&self, out_of_order: i64) -> KeyedStream<u32, Event> {
        let source = self.input.source().out_of_order(ms(out_of_order)).event_time(|event| at(event.time));
        self.test.job().source("read", source).filter(|event| event.key != 0).key_by("by-key", Json, |event| event.key)
    }

    pub fn write_results(&self, results: KeyedStream<u32, V>) {
        results.with_key().sink("write", self.output.sink());
    }

    pub fn write_results_and_late(&self, results: KeyedStream<u32, V>) {
        results.side_output(LATE).sink("write-late", self.late.sink());
        self.write_results(results);
    }

    pub fn write(&self, partition: u32, key: u32, time: i64, value: i64) -> Result<()> {
        self.input.write_to(partition, Record::new(Event { time, key, value }))
    }

    /// Sends records of key 1, whose values are their times, and returns the results.
    pub fn send(&mut self, times: &[i64]) -> Result<Vec<V>> {
        times.iter().try_for_each(|time| self.write(0, 1, *time, *time))?;
        self.results()
    }

    pub fn results_at(&mut self, watermark: i64) -> Result<Vec<V>> {
        self.test.advance_watermark(at(watermark))?;
        self.results()
    }

    pub fn results(&mut self) -> Result<Vec<V>> {
        Ok(self.test.take_output(&self.output)?.into_iter().map(|(_, result)| result).collect())
    }

    pub fn late_times(&mut self) -> Result<Vec<i64>> {
        Ok(sorted(self.test.take_output(&self.late)?.iter().map(|event| event.time).collect()))
    }
}

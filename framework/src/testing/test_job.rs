mod upgrades;

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::inline_worker::{InlineWorker, pause_on};
use super::{MemoryLog, TestTopic};
use crate::log::Log;
use crate::runtime::{Deployment, Home};
use crate::time::Clock;
use crate::{Codec, Config, Error, Job, Key, Record, Result, Timestamp};

/// Runs a job on the calling thread, with no broker.
///
/// It runs the real codecs, checkpoints and recovery, on topics of several partitions. Clocks move, and checkpoints
/// commit, only when it is told. It starts with the first call that runs the job, so build the job before that.
///
/// ```
/// use tidegate::prelude::*;
/// use tidegate::testing::TestJob;
///
/// let mut test = TestJob::new()?;
/// let (lines, lengths) = (test.topic("lines", Text), test.topic("lengths", Json));
/// test.job().source("read", lines.source()).map(|line: String| line.len()).sink("write", lengths.sink());
///
/// test.send(&lines, Timestamp::from_millis(1_000), "tide".into())?;
/// test.crash_and_recover()?;
/// assert_eq!(test.take_output(&lengths)?, [4]);
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct TestJob {
    worker: Option<InlineWorker>,
    /// The workers of earlier releases during a rolling deploy, and how many of those there have been.
    earlier: Vec<InlineWorker>,
    rolls: u32,
    deployment: Option<Arc<Deployment>>,
    job: Job,
    config: Config,
    memory: MemoryLog,
    log: Arc<dyn Log>,
    clock: Clock,
    disk: TempDir,
}

impl TestJob {
    /// An empty job named `test`, with its state in memory and the default settings otherwise.
    pub fn new() -> Result<Self> {
        Self::with_settings(&[])
    }

    /// An empty job with some settings changed, such as `("state.backend", "rocksdb")`.
    pub fn with_settings(settings: &[(&str, &str)]) -> Result<Self> {
        let disk = TempDir::new().map_err(|error| Error::storage("make a temporary directory", error))?;
        let defaults = Config::from_toml("job.name = 'test'\nstate.backend = 'memory'")?;
        let defaults = defaults.with("state.dir", disk.path().display());
        let config = settings.iter().fold(defaults, |config, (key, value)| config.with(key, *value));
        let memory = MemoryLog::new();
        Ok(Self {
            worker: None,
            earlier: Vec::new(),
            rolls: 0,
            deployment: None,
            job: Job::new(config.clone()),
            config,
            log: Arc::new(memory.clone()),
            memory,
            clock: Clock::manual(Clock::system().now()),
            disk,
        })
    }

    /// The job, to add steps to.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Creates a topic of three partitions.
    pub fn topic<T: 'static>(&self, name: &str, codec: impl Codec<T>) -> TestTopic<T> {
        self.topic_with_partitions(name, 3, codec)
    }

    /// Creates a topic.
    pub fn topic_with_partitions<T: 'static>(&self, name: &str, partitions: u32, codec: impl Codec<T>) -> TestTopic<T> {
        TestTopic::new(&self.memory, &self.log, name, partitions, codec)
    }

    /// The log that holds the topics, for delaying fetches and failing transactions.
    pub fn log(&self) -> &MemoryLog {
        &self.memory
    }

    /// Writes a message without a key, and lets the job process it. Nothing is committed.
    pub fn send<T: 'static>(&mut self, topic: &TestTopic<T>, at: Timestamp, value: T) -> Result<()> {
        self.send_record(topic, Record::new(value).with_timestamp(at))
    }

    /// Writes a message with a key, and lets the job process it. Nothing is committed.
    pub fn send_keyed<T: 'static>(
        &mut self,
        topic: &TestTopic<T>,
        key: &impl Key,
        at: Timestamp,
        value: T,
    ) -> Result<()> {
        self.send_record(topic, Record::new(value).with_key(key).with_timestamp(at))
    }

    /// Writes a whole message, and lets the job process it. Nothing is committed.
    pub fn send_record<T: 'static>(&mut self, topic: &TestTopic<T>, record: Record<T>) -> Result<()> {
        self.process()?;
        topic.write(record)?;
        self.process()
    }

    /// Lets the job process whatever has been written to its topics. Nothing is committed, so no record crosses a
    /// shuffle.
    pub fn process(&mut self) -> Result<()> {
        self.run(InlineWorker::process)
    }

    /// Processes and commits until all records have been through all stages.
    pub fn checkpoint(&mut self) -> Result<()> {
        let mut earlier = std::mem::take(&mut self.earlier);
        let outcome = self.run(|worker| worker.settle_beside(&mut earlier));
        self.earlier = earlier;
        outcome
    }

    /// Commits, and returns the values that have reached a topic since the last call, one partition after another.
    pub fn take_output<T: 'static>(&mut self, topic: &TestTopic<T>) -> Result<Vec<T>> {
        Ok(self.take_records(topic)?.into_iter().filter_map(|record| record.value).collect())
    }

    /// Like [`take_output`](Self::take_output), with keys, headers, timestamps and tombstones.
    pub fn take_records<T: 'static>(&mut self, topic: &TestTopic<T>) -> Result<Vec<Record<T>>> {
        self.checkpoint()?;
        topic.take()
    }

    /// Moves the watermark of every source partition up to `to`, and commits what follows from that.
    pub fn advance_watermark(&mut self, to: Timestamp) -> Result<()> {
        self.run(|worker| {
            worker.settle()?;
            worker.raise_watermarks(to);
            worker.settle()
        })
    }

    /// The job's wall clock. It starts at the real time.
    pub fn wall_clock(&self) -> Timestamp {
        self.clock.now()
    }

    /// Moves the wall clock on, once all records have been through, and commits what follows from that.
    pub fn advance_wall_clock(&mut self, by: Duration) -> Result<()> {
        self.checkpoint()?;
        self.clock.advance(by, by);
        self.checkpoint()
    }

    /// Kills the worker, so that all that is not committed is lost, and starts it again on the same disk.
    pub fn crash_and_recover(&mut self) -> Result<()> {
        self.worker = None;
        self.process()
    }

    /// Like [`crash_and_recover`](Self::crash_and_recover), on an empty disk.
    pub fn lose_disk_and_recover(&mut self) -> Result<()> {
        self.worker = None;
        std::fs::remove_dir_all(self.disk.path()).map_err(|error| Error::storage("wipe the disk", error))?;
        self.process()
    }

    /// Stops the worker cleanly, and makes [`job`](Self::job) an empty one with these further settings. Build the next
    /// release in it, to test that it takes over the topics and state.
    pub fn redeploy(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        self.worker.take().map(InlineWorker::shut_down).transpose()?;
        self.config = settings.iter().fold(self.config.clone(), |config, (key, value)| config.with(key, *value));
        (self.deployment, self.job) = (None, Job::new(self.config.clone()));
        Ok(())
    }

    /// An error ends the worker, as it would a real one. The next call starts it again.
    fn run(&mut self, act: impl FnOnce(&mut InlineWorker) -> Result<()>) -> Result<()> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => {
                let mut worker = InlineWorker::start(self.deployment()?)?;
                worker.begin().map(|()| worker)?
            }
        };
        act(&mut worker)?;
        self.worker = Some(worker);
        Ok(())
    }

    fn deployment(&mut self) -> Result<Arc<Deployment>> {
        if let Some(deployment) = &self.deployment {
            return Ok(deployment.clone());
        }
        let (settings, state) = (self.config.settings()?, self.config.section("state")?);
        self.config.refuse_unclaimed()?;
        let worker = if self.rolls == 0 { "worker".to_owned() } else { format!("worker-{}", self.rolls) };
        let writer = format!("{}-{worker}", settings.job.name);
        let dir = self.disk.path().join(&settings.job.name).join(format!("worker-{}", self.rolls));
        let home = Home { writer, dir, clock: self.clock.clone(), state, inline: true };
        let deployment = Deployment::prepare(self.job.plan()?, settings, home, &mut pause_on(&self.clock))?;
        Ok(self.deployment.insert(Arc::new(deployment)).clone())
    }
}

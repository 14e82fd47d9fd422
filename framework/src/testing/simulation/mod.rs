//! Runs the real lifecycle, coordinator, journal and state code on a simulated log and clock, under seeded faults.
//!
//! `SIMULATION_SEEDS=1000..2000` picks other seeds than the default ones.

mod job;
mod skew;

use std::sync::Arc;
use std::time::Duration;

use job::{Model, Topics};
use tempfile::TempDir;

use super::inline_worker::{InlineWorker, pause_on};
use super::{Fault, MemoryLog, TestTopic};
use crate::codec::{Bytes, Json};
use crate::log::Log;
use crate::runtime::{Deployment, Home, Progress};
use crate::time::Clock;
use crate::{Config, Job, Result, Timestamp};

const WORKERS: usize = 3;

struct Simulation {
    random: fastrand::Rng,
    log: MemoryLog,
    clock: Clock,
    config: Config,
    topics: Topics,
    second_stage: u32,
    disks: TempDir,
    workers: [Option<InlineWorker>; WORKERS],
    model: Model,
}

fn writer(index: usize) -> String {
    format!("sim-{index}")
}

impl Simulation {
    fn new(seed: u64) -> Result<Self> {
        fastrand::seed(seed);
        let (mut random, log) = (fastrand::Rng::with_seed(seed), MemoryLog::new());
        log.set_max_message_bytes(random.usize(3_000..10_000));
        let shared: Arc<dyn Log> = Arc::new(log.clone());
        let topics = Topics {
            events: TestTopic::new(&log, &shared, "events", random.u32(1..5), Json),
            results: TestTopic::new(&log, &shared, "results", 2, Json),
            dead: TestTopic::new(&log, &shared, "dead", 1, Bytes),
        };
        let config = Config::from_toml("job.name = 'sim'\nstate.backend = 'memory'")?
            .with("checkpoints.snapshot_after", format_args!("{}B", random.u32(1..20_000)))
            .with("checkpoints.sweep_after", format_args!("{}B", random.u32(1..40_000)));
        Ok(Self {
            second_stage: random.u32(1..5),
            clock: Clock::manual(Timestamp::from_millis(1 << 40)),
            disks: TempDir::new().unwrap(),
            workers: Default::default(),
            model: Model::default(),
            random,
            log,
            config,
            topics,
        })
    }

    fn start(&self, index: usize) -> Result<InlineWorker> {
        let job = Job::new(self.config.clone());
        job::build(&job, &self.topics, self.second_stage);
        let (dir, state) = (self.disks.path().join(writer(index)), self.config.section("state")?);
        let home = Home { writer: writer(index), dir, clock: self.clock.clone(), state, inline: true };
        let deployment = Deployment::prepare(job.plan()?, self.config.settings()?, home, &mut pause_on(&self.clock))?;
        InlineWorker::start(Arc::new(deployment))
    }

    fn step(&mut self) -> Result<()> {
        let index = self.random.usize(..WORKERS);
        match (self.random.u8(..100), &mut self.workers[index]) {
            (0..20, _) => {
                (0..self.random.u8(..8)).try_for_each(|_| self.model.produce(&self.topics, &mut self.random))?
            }
            (20..60, Some(worker)) => drop(worker.work_tasks(|| self.random.bool())?),
            (60..95, Some(worker)) => {
                if let Progress::Done = worker.coordinate(Duration::from_millis(self.random.u64(..30)))? {
                    self.workers[index] = None;
                }
            }
            (20..25, None) => self.workers[index] = Some(self.start(index)?),
            (95.., _) => self.fault(index)?,
            _ => {}
        }
        Ok(())
    }

    fn fault(&mut self, index: usize) -> Result<()> {
        let disk = self.disks.path().join(writer(index));
        match self.random.u8(..12) {
            0 => self.workers[index] = None,
            1 => {
                self.workers[index] = None;
                let _ = std::fs::remove_dir_all(disk);
            }
            2 | 3 => self.log.expire(&writer(index)),
            4 => self.workers[index].iter_mut().try_for_each(InlineWorker::begin_shutdown)?,
            5 => self.log.delete_offsets("sim"),
            6 => self.log.hold("events", self.random.u32(..self.topics.events.partitions()), self.random.bool()),
            _ => {
                let faults = [Fault::Abort, Fault::TimeOut, Fault::UnknownAborted, Fault::UnknownCommitted];
                self.log.fail_next(faults[self.random.usize(..faults.len())]);
            }
        }
        Ok(())
    }

    /// Once faults stop, a lone worker must bring the job to its end.
    fn heal(&mut self) -> Result<()> {
        self.workers = Default::default();
        (0..WORKERS).for_each(|index| self.log.expire(&writer(index)));
        (0..self.topics.events.partitions()).for_each(|partition| self.log.hold("events", partition, false));
        let index = self.random.usize(..WORKERS);
        let mut worker = self.start(index)?;
        // A fault that is still queued can make a task forget the watermark that it was given.
        for _ in 0..3 {
            worker.settle()?;
            worker.raise_watermarks(Timestamp::from_millis(1 << 30));
        }
        worker.settle()
    }
}

fn run(seed: u64) -> Result<()> {
    let mut simulation = Simulation::new(seed)?;
    (0..1_500).try_for_each(|_| simulation.step())?;
    simulation.heal()?;
    let mut results: Vec<_> = simulation.topics.results.take()?.into_iter().filter_map(|row| row.value).collect();
    results.sort_unstable();
    assert!(results == simulation.model.results(), "seed {seed}: the output differs from the model");
    assert_eq!(simulation.topics.dead.take()?.len(), simulation.model.poisoned, "seed {seed}");
    Ok(())
}

#[test]
fn output_equals_the_model_under_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..100".into());
    let (first, end) = seeds.split_once("..").expect("seeds are a range");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        run(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

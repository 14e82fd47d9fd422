//! Runs the real lifecycle, coordinator, journal and state code on a simulated log and clock, under seeded faults.
//!
//! `scripts/simulate` runs more seeds, and `scripts/sabotage` shows that broken invariants are caught.

mod faults;
mod job;
mod skew;

use std::sync::Arc;
use std::time::Duration;

use job::{Model, Row, Topics};
use tempfile::TempDir;

use super::inline_worker::{InlineWorker, pause_on};
use super::{MemoryLog, TestTopic};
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
        let mut config = Config::from_toml("job.name = 'sim'\nstate.backend = 'memory'")?
            .with("checkpoints.snapshot_after", format_args!("{}B", random.u32(1..20_000)))
            .with("checkpoints.sweep_after", format_args!("{}B", random.u32(1..40_000)));
        let disks = TempDir::new().unwrap();
        if random.u8(..5) == 0 {
            config = config
                .with("checkpoints.snapshots", disks.path().join("shared").display())
                .with("checkpoints.keep_snapshots", random.u8(1..4));
        }
        Ok(Self {
            second_stage: random.u32(1..5),
            clock: Clock::manual(Timestamp::from_millis(1 << 40)),
            disks,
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
            (20..22, Some(worker)) => worker.stand_by()?,
            (22..60, Some(worker)) => drop(worker.work_tasks(|| self.random.bool())?),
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

/// Returns the output in the order of its commits.
fn run(seed: u64) -> Result<Vec<Row>> {
    let mut simulation = Simulation::new(seed)?;
    (0..1_500).try_for_each(|_| simulation.step())?;
    simulation.heal()?;
    let output: Vec<_> = simulation.topics.results.take()?.into_iter().filter_map(|row| row.value).collect();
    let mut results = output.clone();
    results.sort_unstable();
    assert!(results == simulation.model.results(), "seed {seed}: the output differs from the model");
    assert_eq!(simulation.topics.dead.take()?.len(), simulation.model.poisoned, "seed {seed}");
    Ok(output)
}

#[test]
fn output_equals_the_model_under_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..200".into());
    let (first, end) = seeds.split_once("..").expect("seeds are a range");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        run(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn a_seed_replays_exactly() -> Result<()> {
    for seed in 0..5 {
        assert!(run(seed)? == run(seed)?, "seed {seed}");
    }
    Ok(())
}

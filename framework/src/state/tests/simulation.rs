//! Runs random operations under random evictions, barriers, snapshots, sweeps, failed records and crashes.

use fastrand::Rng;

use super::cramped;
use super::model::{Expiry, Handles, Key, Model, awkward_bytes};
use super::operations::Turn;
use crate::state::{BackendKind, Fired, Sandbox, Times};
use crate::{Result, Timestamp};

#[derive(Clone, Copy, Debug)]
struct Plan {
    seed: u64,
    backend: BackendKind,
    table_bytes: usize,
    buffer_bytes: usize,
    expiry: Expiry,
    longest_key: usize,
    bulk: usize,
    steps: usize,
    only_maps: bool,
}

impl Plan {
    fn of(seed: u64, backend: BackendKind) -> Self {
        let mut random = Rng::with_seed(seed);
        let millis = (random.u8(..3) == 0).then(|| random.i64(5..200));
        let expiry = Expiry { millis, on_read: random.bool(), by_wall_clock: random.bool() };
        let table_bytes = [0, 300, 2_000, 20_000, 1 << 30][random.usize(..5)];
        let buffer_bytes = [4_000, 40_000, 1 << 24][random.usize(..3)];
        let (longest_key, bulk) = [(3, 3), (2, 12), (1, 40)][random.usize(..3)];
        Self { seed, backend, table_bytes, buffer_bytes, expiry, longest_key, bulk, steps: 2_000, only_maps: false }
    }
}

/// What Kafka holds.
#[derive(Default)]
struct Committed {
    model: Model,
    journal: Vec<Vec<u8>>,
    /// Where in the journal the last snapshot was taken, and how much of the journal a sweep has made needless.
    snapshot_at: usize,
    trimmed: usize,
}

struct Simulation {
    plan: Plan,
    random: Rng,
    sandbox: Sandbox<Handles>,
    model: Model,
    committed: Committed,
    sweep_cursor: Option<Vec<u8>>,
}

impl Simulation {
    fn run(plan: Plan) -> Result<()> {
        println!("{plan:?}");
        let sandbox = cramped(Handles::new(plan.expiry), plan.backend, plan.table_bytes, plan.buffer_bytes);
        let (model, committed) = Default::default();
        let mut this = Self { plan, random: Rng::with_seed(!plan.seed), sandbox, model, committed, sweep_cursor: None };
        for _ in 0..plan.steps {
            match this.random.u16(..1000) {
                0..4 => this = this.crash()?,
                4..9 => this.snapshot()?,
                9..50 => this.barrier()?,
                50..60 => this.sandbox.each(|state, store| state.drain(store, 100).map(drop))?,
                60..70 => this.failed_record()?,
                70..250 => this.next_batch()?,
                _ => this.record()?,
            }
            let (dirty, ceiling) = this.sandbox.store.dirty_bytes();
            assert!(dirty <= ceiling, "{dirty} dirty bytes are past the ceiling of {ceiling}");
        }
        this.barrier()?;
        this.crash()?.check_all_and_empty()
    }

    fn key(&mut self) -> Key {
        awkward_bytes(&mut self.random, self.plan.longest_key)
    }

    fn set_times(&mut self, ahead: i64) {
        let now = Timestamp::from_millis(self.model.now);
        self.sandbox.times = Times { event: now, wall: now, record: Timestamp::from_millis(self.model.now + ahead) };
    }

    fn record(&mut self) -> Result<()> {
        let (key, ahead, expiry) = (self.key(), self.random.i64(-3..4), self.plan.expiry);
        self.set_times(ahead);
        let start = self.model.now + if expiry.by_wall_clock { 0 } else { ahead.max(0) };
        let written = expiry.millis.map_or(i64::MAX, |millis| start + millis);
        let read = if expiry.on_read { written } else { i64::MIN };
        let kind = if self.plan.only_maps { 4 } else { self.random.u8(..11) };
        let (handles, ctx) = &mut self.sandbox.key(&key);
        let mut turn = Turn { handles, ctx, random: &mut self.random, written, read, bulk: self.plan.bulk };
        let of_key = self.model.keys.entry(key.clone()).or_default();
        of_key.expire(self.model.now);
        match kind {
            0..2 => turn.on_value(of_key),
            2..4 => turn.on_list(of_key),
            4..7 => turn.on_map(of_key),
            7 => turn.on_folds(of_key),
            8 => turn.on_task_state(&mut self.model),
            _ => turn.on_timers(&mut self.model),
        }
    }

    fn failed_record(&mut self) -> Result<()> {
        self.sandbox.each(|state, store| state.keep(store))?;
        let before = self.model.clone();
        (0..6).try_for_each(|_| self.record())?;
        self.model = before;
        self.sandbox.each(|state, _| {
            state.undo();
            Ok(())
        })
    }

    fn next_batch(&mut self) -> Result<()> {
        self.model.now += self.random.i64(0..3);
        self.set_times(0);
        self.sandbox.end_batch()?;
        assert!(self.sandbox.stats().iter().all(|stats| stats.bytes <= self.plan.table_bytes));
        let keys: Vec<_> = (0..self.random.usize(..6)).map(|_| self.key()).collect();
        self.sandbox.start_batch(keys.iter().map(Vec::as_slice))
    }

    fn barrier(&mut self) -> Result<()> {
        if let Some(cursor) = &self.sweep_cursor {
            self.sweep_cursor = self.sandbox.sweep(cursor, self.random.usize(1..300 * self.plan.bulk));
            if self.sweep_cursor.is_none() {
                self.committed.trimmed = self.committed.snapshot_at;
            }
        }
        self.committed.journal.extend(self.sandbox.checkpoint()?);
        self.committed.model = self.model.clone();
        self.sandbox.each(|state, _| {
            assert_eq!(state.unjournaled_bytes(), 0);
            Ok(())
        })
    }

    fn snapshot(&mut self) -> Result<()> {
        self.sandbox.each(|state, store| state.keep(store))?;
        self.sweep_cursor = None;
        self.barrier()?;
        self.sandbox.snapshot()?;
        self.committed.snapshot_at = self.committed.journal.len();
        self.sweep_cursor = Some(Vec::new());
        Ok(())
    }

    fn crash(mut self) -> Result<Self> {
        if self.random.bool() {
            self.sandbox.disk.snapshot = None;
        }
        let Committed { model, journal, snapshot_at, trimmed } = &self.committed;
        let from = if self.sandbox.disk.snapshot.is_some() { *snapshot_at } else { *trimmed };
        self.sandbox = self.sandbox.restart(|| Handles::new(self.plan.expiry), &journal[from..])?;
        self.model = model.clone();
        self.set_times(0);
        Ok(self)
    }

    /// Takes everything out, compares it with the model, and checks that no row is left behind.
    fn check_all_and_empty(mut self) -> Result<()> {
        for (key, mut expected) in self.model.keys {
            expected.expire(self.model.now);
            let (handles, ctx) = &mut self.sandbox.key(&key);
            assert_eq!(handles.value.take(ctx)?, expected.value.map(|value| value.0));
            assert!(handles.list.take(ctx)?.into_iter().eq(expected.list.iter().map(|item| item.0)));
            assert!(handles.map.take(ctx)?.into_iter().eq(expected.map.into_iter().map(|(key, old)| (key, old.0))));
            assert_eq!((handles.sum.take(ctx)?, handles.digits.take(ctx)?), (expected.sum, expected.digits));
        }
        let (handles, ctx) = &mut self.sandbox.key(&[]);
        assert_eq!(handles.shared.take(ctx)?.unwrap_or_default(), self.model.shared);
        let mut fired = Fired::default();
        while handles.timers.pop(Timestamp::MAX, ctx.store(), &mut fired)? {
            assert_eq!(self.model.timers.remove(&(fired.key.clone(), fired.name.clone())), Some(fired.at));
        }
        assert!(self.model.timers.is_empty());

        self.sandbox.snapshot()?;
        self.sandbox.sweep(&[], usize::MAX);
        assert_eq!(self.sandbox.stored_rows(), 0);
        assert!(self.sandbox.stats().iter().all(|stats| stats.entries > 0 || stats.bytes == 0));
        Ok(())
    }
}

/// `TIDEGATE_TEST_SEEDS` multiplies the number of seeds, for a longer search.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("TIDEGATE_TEST_SEEDS").map_or(1, |times| times.parse().unwrap())
}

#[test]
fn every_kind_of_state_matches_the_model_in_memory() -> Result<()> {
    seeds(60).try_for_each(|seed| Simulation::run(Plan::of(seed, BackendKind::Memory)))
}

#[test]
fn every_kind_of_state_matches_the_model_on_rocksdb() -> Result<()> {
    seeds(5)
        .try_for_each(|seed| Simulation::run(Plan { buffer_bytes: 100_000, ..Plan::of(seed, BackendKind::Rocksdb) }))
}

#[test]
fn collections_of_many_pages_match_the_model() -> Result<()> {
    seeds(5).try_for_each(|seed| {
        let plan = Plan::of(seed, BackendKind::Memory);
        let table_bytes = plan.table_bytes.saturating_mul(10);
        Simulation::run(Plan { longest_key: 0, bulk: 900, steps: 500, table_bytes, ..plan })
    })
}

#[test]
fn scan_sees_deleted_keys() -> Result<()> {
    (0..12).try_for_each(|seed| {
        let plan = Plan::of(seed, if seed == 0 { BackendKind::Rocksdb } else { BackendKind::Memory });
        Simulation::run(Plan { only_maps: true, table_bytes: 200 << seed, buffer_bytes: 50_000, ..plan })
    })
}

//! Runs state handles with no job around them.

use std::sync::{Arc, mpsc};

use tempfile::TempDir;

use super::{CacheStats, Managed, Scope, StateSettings, States, Storage, Store, Times};
use crate::memory::{Budget, MIB};
use crate::{Error, Result};

/// State handles on a store of their own, driven by hand as a task would drive them: for examples, for benchmarks, and
/// for trying a backend or an eviction policy.
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{Sandbox, ValueState};
///
/// let mut sandbox = Sandbox::new(|| ValueState::<u64>::new("count", Json))?;
/// let (count, ctx) = &mut sandbox.key(b"ana");
/// count.set(ctx, 7)?;
/// let journal = sandbox.checkpoint()?;
///
/// let mut sandbox = sandbox.restart(|| ValueState::<u64>::new("count", Json), &journal)?;
/// let (count, ctx) = &mut sandbox.key(b"ana");
/// assert_eq!(count.get(ctx)?, Some(&7));
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct Sandbox<S> {
    /// The clocks that the handles see.
    pub times: Times,
    pub(super) states: S,
    pub(super) store: Store,
    pub(super) disk: Disk,
}

/// What outlives a restart.
pub(super) struct Disk {
    storage: Storage,
    dir: TempDir,
    /// How many snapshots were taken. A restart begins from the last, unless this is 0.
    pub snapshots: usize,
}

impl Disk {
    fn snapshot_dir(&self) -> std::path::PathBuf {
        self.dir.path().join(format!("snapshot-{}", self.snapshots))
    }

    fn open<S: States>(self, mut states: S, journal: &[Vec<u8>], times: Times) -> Result<Sandbox<S>> {
        let snapshot = (self.snapshots > 0).then(|| self.snapshot_dir());
        let mut rebuild = self.storage.rebuild(&self.dir.path().join("live"), snapshot.as_deref())?;
        journal.iter().try_for_each(|chunk| rebuild.apply(chunk))?;
        let (mut store, mut ids) = (rebuild.finish()?, 0..);
        states.visit(&mut |state| state.open(ids.next().unwrap_or_default(), &mut store))?;
        Ok(Sandbox { times, states, store, disk: self })
    }
}

impl<S: States> Sandbox<S> {
    /// Opens the handles that `declare` returns, on the memory backend.
    pub fn new(declare: impl FnOnce() -> S) -> Result<Self> {
        Self::with_settings(
            declare,
            &StateSettings { dir: std::env::temp_dir(), ..StateSettings::in_memory() },
            256 * MIB,
        )
    }

    /// Opens them with a worker's memory budget, in a temporary directory under that of the settings.
    pub fn with_settings(declare: impl FnOnce() -> S, settings: &StateSettings, memory: usize) -> Result<Self> {
        let (mut states, mut count) = (declare(), 0);
        states.visit(&mut |_| {
            count += 1;
            Ok(())
        })?;
        Self::with_budget(states, settings, Budget::new(memory, 1, count)?, false)
    }

    pub(super) fn with_budget(states: S, settings: &StateSettings, budget: Arc<Budget>, inline: bool) -> Result<Self> {
        let dir = std::fs::create_dir_all(&settings.dir).and_then(|()| tempfile::tempdir_in(&settings.dir));
        let dir = dir.map_err(|cause| Error::storage(format_args!("write to {}", settings.dir.display()), cause))?;
        Disk { storage: Storage::new(settings, budget, inline)?, dir, snapshots: 0 }.open(states, &[], Times::default())
    }

    pub(super) fn each(&mut self, mut f: impl FnMut(&mut dyn Managed, &mut Store) -> Result<()>) -> Result<()> {
        self.states.visit(&mut |state| f(state, &mut self.store))
    }

    /// The handles, and the context that they take for this key.
    #[inline]
    pub fn key<'a>(&'a mut self, key: &'a [u8]) -> (&'a mut S, Scope<'a>) {
        (&mut self.states, Scope::new(key, &mut self.store, self.times))
    }

    /// Loads the keys of a batch together. A task's batches have up to 512 records.
    pub fn start_batch<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]> + Clone) -> Result<()> {
        self.each(|state, store| state.prefetch(&mut keys.clone().map(|key| key as &[u8]), store))
    }

    /// Expires and evicts.
    pub fn end_batch(&mut self) -> Result<()> {
        let times = self.times;
        self.each(|state, store| state.settle(store, times))
    }

    /// Lets the cache manager move memory. A worker does this every 100 ms.
    pub fn rebalance(&self) {
        self.store.budget.rebalance();
    }

    /// Takes a barrier, and returns what the journal gains by it.
    pub fn checkpoint(&mut self) -> Result<Vec<Vec<u8>>> {
        self.each(|state, store| state.journal(store))?;
        Ok(self.store.take_journal())
    }

    /// Takes a barrier and a snapshot, which makes the journal so far needless.
    pub fn snapshot(&mut self) -> Result<()> {
        self.each(|state, store| state.keep(store))?;
        self.checkpoint()?;
        self.disk.snapshots += 1;
        let (sender, result) = mpsc::channel();
        self.store.snapshot(self.disk.snapshot_dir(), Box::new(move |written| drop(sender.send(written))));
        result.recv().map_err(|cause| Error::storage("write a snapshot", cause))?
    }

    /// Crashes, and starts again from the last snapshot and the journal since. Handles are matched by their order.
    pub fn restart<N: States>(self, declare: impl FnOnce() -> N, journal: &[Vec<u8>]) -> Result<Sandbox<N>> {
        let Self { times, states, store, disk } = self;
        drop((states, store));
        disk.open(declare(), journal, times)
    }

    /// How each handle's working table has fared.
    pub fn stats(&mut self) -> Vec<CacheStats> {
        let mut all = Vec::new();
        let _ = self.each(|state, _| {
            all.push(state.stats());
            Ok(())
        });
        all
    }
}

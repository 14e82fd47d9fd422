//! Runs state handles with no job around them.

use std::path::Path;
use std::sync::{Arc, mpsc};

use tempfile::TempDir;

use super::{CacheStats, Managed, Scope, StateSettings, States, Storage, Store, Times};
use crate::memory::{Budget, MIB};
use crate::{Error, Result};

const SNAPSHOT: &str = "snapshot";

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

fn temporary_dir(parent: &Path) -> Result<TempDir> {
    let dir = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
    dir.map_err(|cause| Error::storage(format_args!("write to {}", parent.display()), cause))
}

/// What outlives a restart.
pub(super) struct Disk {
    storage: Storage,
    dir: TempDir,
    /// What a restart begins from.
    pub snapshot: Option<TempDir>,
}

impl Disk {
    fn open<S: States>(self, mut states: S, journal: &[Vec<u8>], times: Times) -> Result<Sandbox<S>> {
        let snapshot = self.snapshot.as_ref().map(|parent| parent.path().join(SNAPSHOT));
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
        let dir = temporary_dir(&settings.dir)?;
        Disk { storage: Storage::new(settings, budget, inline)?, dir, snapshot: None }.open(
            states,
            &[],
            Times::default(),
        )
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

    /// Roughly what the next checkpoint would add to the journal.
    pub fn unjournaled_bytes(&mut self) -> usize {
        let mut bytes = self.store.journal_bytes();
        let _ = self.each(|state, _| {
            bytes += state.unjournaled_bytes();
            Ok(())
        });
        bytes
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
        let parent = temporary_dir(self.disk.dir.path())?;
        let (sender, result) = mpsc::channel();
        self.store.snapshot(parent.path().join(SNAPSHOT), Box::new(move |written| drop(sender.send(written))));
        result.recv().map_err(|cause| Error::storage("write a snapshot", cause))??;
        self.disk.snapshot = Some(parent);
        Ok(())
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

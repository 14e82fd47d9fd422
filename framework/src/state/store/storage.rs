//! Makes a task's store from a snapshot and a journal.

use std::path::Path;
use std::sync::Arc;

use super::buffer::{Buffer, Lookup};
use super::dirty::DirtyRows;
use super::flusher::{Flusher, Writer};
use super::record::{self, Record};
use super::row_cache::RowCache;
use super::scan::{prefix_end, successor};
use super::{Journal, Store};
use crate::Result;
use crate::memory::{Budget, MIB, Share};
use crate::state::StateSettings;
use crate::state::backend::{Backend, BackendOptions, Change, Direction};

/// The most that a rebuild gathers before it writes.
const REBUILD_BYTES: usize = 64 * MIB;

/// What all stores of one worker share.
#[derive(Clone)]
pub(crate) struct Storage {
    settings: StateSettings,
    budget: Arc<Budget>,
    flusher: Flusher,
}

impl Storage {
    /// With `inline`, writes happen on the caller's thread, so that a test repeats exactly.
    pub fn new(settings: &StateSettings, budget: Arc<Budget>, inline: bool) -> Result<Self> {
        Ok(Self { settings: settings.clone(), budget, flusher: Flusher::new(inline)? })
    }

    /// Discards what `live_dir` holds, and starts from the snapshot or from nothing. An earlier store in that
    /// directory must have been dropped.
    pub fn rebuild(&self, live_dir: &Path, snapshot_dir: Option<&Path>) -> Result<Rebuild> {
        let backend = self.settings.backend.open(BackendOptions {
            dir: live_dir,
            snapshot: snapshot_dir,
            write_memory: self.budget.memtable(),
            direct_reads: self.settings.direct_reads,
        })?;
        let (buffer, share) = (Buffer::default(), self.budget.buffers_share());
        Ok(Rebuild { storage: self.clone(), backend, buffer, share, is_loading: false })
    }
}

/// A store that is catching up with its journal.
pub(crate) struct Rebuild {
    storage: Storage,
    backend: Box<dyn Backend>,
    /// Spares the backend rows that the journal goes on to replace, and sorts the rest.
    buffer: Buffer,
    share: Share,
    /// Whether the buffer has overflowed since the last rest.
    is_loading: bool,
}

impl Rebuild {
    /// Applies one chunk of the journal.
    pub fn apply(&mut self, mut rows: &[u8]) -> Result<()> {
        // The memtable that the buffer is written to takes as much again.
        let limit = self.share.ask((2 * (self.buffer.bytes() + rows.len())).min(2 * REBUILD_BYTES)) / 2;
        while !rows.is_empty() {
            match record::read(&mut rows).ok_or_else(record::damaged)? {
                Record::Row(change) => self.buffer.put(change, Lookup::Point),
                Record::DeletePrefix(prefix) => self.delete_prefix(prefix)?,
            }
            if self.buffer.bytes() > limit.min(REBUILD_BYTES) {
                self.overflow()?;
            }
        }
        Ok(())
    }

    fn overflow(&mut self) -> Result<()> {
        self.set_loading(true)?;
        self.write()?;
        // This only reserves addresses, and spares the copies that growing would take.
        self.buffer = Buffer::with_capacity(REBUILD_BYTES);
        Ok(())
    }

    fn set_loading(&mut self, is_loading: bool) -> Result<()> {
        let was_loading = std::mem::replace(&mut self.is_loading, is_loading);
        if was_loading == is_loading { Ok(()) } else { self.backend.set_loading(is_loading) }
    }

    /// Gives back the memory that it has been lent, since little more is coming for a while.
    pub fn rest(&mut self) -> Result<()> {
        if 2 * self.buffer.bytes() > self.share.ask(0) {
            self.write()?;
        }
        self.set_loading(false)
    }

    /// Creates `dir` with the rows as they are now.
    pub fn snapshot(&mut self, dir: &Path) -> Result<()> {
        self.write()?;
        self.backend.snapshot(dir)
    }

    fn write(&mut self) -> Result<()> {
        std::mem::take(&mut self.buffer).write_to(&*self.backend)
    }

    fn delete_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        self.write()?;
        let (mut start, end) = (prefix.to_vec(), prefix_end(prefix));
        loop {
            let mut keys = Vec::new();
            self.backend.scan(&start, &end, Direction::Forward, &mut |key, _| {
                keys.push(key.to_vec());
                keys.len() < 4096
            })?;
            self.backend.write(&keys.iter().map(|key| (&key[..], None)).collect::<Vec<Change<'_>>>())?;
            let Some(last) = keys.pop() else { return Ok(()) };
            start = successor(last);
        }
    }

    pub fn finish(mut self) -> Result<Store> {
        self.write()?;
        self.set_loading(false)?;
        let Storage { settings, budget, flusher } = self.storage;
        let backend = Arc::<dyn Backend>::from(self.backend);
        self.share.ask(0);
        Ok(Store {
            journal: Journal::default(),
            dirty: DirtyRows::new(Writer::new(flusher, Arc::clone(&backend)), self.share),
            row_cache: settings.row_cache.then(|| RowCache::new(budget.row_cache_share())),
            backend,
            budget,
            writes: 0,
            fault: Default::default(),
        })
    }
}

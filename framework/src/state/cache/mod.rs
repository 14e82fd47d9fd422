//! The working table of one handle: its decoded entries, what they owe to the journal and the store, and their upkeep.
//!
//! Entries leave only between batches, so a reference into the table needs no guard.

mod eviction;
mod expiry;
mod kind;
mod loading;
mod managed;
mod rows;
mod small_key;
mod table;
mod weight;

pub use kind::{Kind, Sample};
pub use rows::{Goal, Marks, Rows};
pub use small_key::SmallKey;
pub use table::Table;

use self::eviction::Margin;
use self::expiry::Cleaner;
use self::loading::Prefetcher;
use self::weight::Scales;
use super::options::Options;
use super::ttl::Moment;
use super::{EntryId, Scope, Store};
use crate::Result;
use crate::memory::Share;

/// How one state's working table has fared since its task started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Times that an entry was asked for.
    pub accesses: u64,
    /// Entries that had to be looked for in the store.
    pub loads: u64,
    /// Those of them that had to be read from the backend.
    pub backend_reads: u64,
    /// Entries that had to make room.
    pub evictions: u64,
    /// Entries in the table now.
    pub entries: usize,
    /// Their estimated size.
    pub bytes: usize,
    /// What the cache manager allows the table.
    pub allowance: usize,
}

/// A working table for cells of one kind.
pub struct Cache<K: Kind> {
    pub(super) kind: K,
    pub(super) table: Table<K::Cell>,
    pub(super) rows: Rows,
    pub(super) options: Options,
    /// Whether the table has all of the state, so that a miss need not ask the store.
    pub(super) complete: bool,
    share: Option<Share>,
    stats: CacheStats,
    margin: Margin,
    scales: Scales,
    prefetcher: Prefetcher,
    cleaner: Cleaner,
}

impl<K: Kind> Cache<K> {
    pub(super) fn of_kind(name: String, kind: K) -> Self {
        let (table, options, stats, margin, scales, prefetcher, cleaner) = Default::default();
        let rows = Rows { name, ..Rows::default() };
        Self { kind, table, rows, options, complete: true, share: None, stats, margin, scales, prefetcher, cleaner }
    }

    #[inline]
    pub(super) fn moment(&self, scope: &Scope<'_>) -> Moment {
        Moment::of(self.options.ttl, scope.times)
    }

    #[inline]
    pub(super) fn key_in<'a>(&self, scope: &Scope<'a>) -> &'a [u8] {
        if self.options.per_task { &[] } else { scope.key }
    }

    /// The key's entry, loaded if need be. `None` means that there is no such state.
    #[inline]
    pub(super) fn find(&mut self, key: &[u8], store: &mut Store) -> Result<Option<EntryId>> {
        match self.look_up(key) {
            Ok(id) => Ok(Some(id)),
            Err(_) if self.complete => self.check_key(key).map(|()| None),
            Err(hash) => self.load(hash, key, store).map(Some),
        }
    }

    /// The key's entry, loaded or made if need be.
    #[inline]
    pub(super) fn entry(&mut self, key: &[u8], store: &mut Store) -> Result<EntryId> {
        self.look_up(key).or_else(|hash| self.load(hash, key, store))
    }

    /// The key's entry, for a write that does not care what is stored. `unknown` stands in for a cell not loaded.
    #[inline]
    pub(super) fn entry_unread(&mut self, key: &[u8], unknown: impl FnOnce() -> K::Cell) -> Result<EntryId> {
        self.look_up(key).or_else(|hash| {
            self.check_key(key)?;
            let cell = if self.complete { K::Cell::default() } else { unknown() };
            Ok(self.admit_used(hash, key, cell, Share::CODEC_WORK))
        })
    }

    #[inline]
    fn look_up(&mut self, key: &[u8]) -> Result<EntryId, super::store::ShortHash> {
        self.stats.accesses += 1;
        let hash = self.table.hash(key);
        let id = self.table.find(hash, key).ok_or(hash)?;
        self.table.note_use(id);
        Ok(id)
    }

    #[inline]
    pub(super) fn cell(&self, id: EntryId) -> &K::Cell {
        &self.table.slot(id).cell
    }

    /// A cell that a callback is about to change.
    #[inline]
    pub(super) fn change(&mut self, id: EntryId, store: &mut Store) -> (&mut K::Cell, &mut Rows) {
        store.writes += 1;
        (&mut self.table.change(id).cell, &mut self.rows)
    }

    /// Frees the entry if nothing is left of it.
    #[inline]
    pub(super) fn release(&mut self, id: EntryId) {
        if K::is_void(self.cell(id)) {
            self.table.remove(id);
        }
    }

    fn write(&mut self, id: EntryId, goal: Goal, store: &mut Store) -> Result<()> {
        let slot = self.table.slot_mut(id);
        self.kind.write(&slot.key, &mut slot.cell, goal, &mut self.rows, store)
    }
}

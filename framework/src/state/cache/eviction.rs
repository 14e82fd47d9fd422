//! Keeps a table within its allowance, and tells the cache manager what more room would be worth.

use super::{Cache, Goal, Kind};
use crate::memory::{self, MIB, Share};
use crate::state::eviction::Ghost;
use crate::state::store::ShortHash;
use crate::state::{S3Fifo, Store};
use crate::{Error, ErrorKind, Result};

/// What happens just outside the table.
#[derive(Default)]
pub struct Margin {
    evicted: Ghost,
    /// The work of loads since the last report, and of those whose key was evicted not long before.
    work: usize,
    avoidable_work: usize,
    /// Rises with each eviction of an unchanged entry, and falls faster with each of a changed one.
    cleanliness: u8,
}

impl Margin {
    /// Returns whether the key was evicted not long ago.
    #[inline]
    pub fn note_load(&mut self, hash: ShortHash, work: usize) -> bool {
        let returning = self.evicted.take(hash);
        self.work += work;
        self.avoidable_work += if returning { work } else { 0 };
        returning
    }

    /// Whether rows usually leave as they came, so that a copy in the row cache would stay good.
    pub fn is_mostly_read(&self) -> bool {
        self.cleanliness > 128
    }
}

impl<K: Kind> Cache<K> {
    pub(super) fn allowance(&self) -> usize {
        self.share.as_ref().map_or(usize::MAX, Share::allowance)
    }

    pub(super) fn fit(&mut self, store: &mut Store) -> Result<()> {
        let Some(share) = &self.share else { return Ok(()) };
        let bytes = self.bytes();
        let allowance = share.ask(bytes + self.table.wasted_bytes());
        let ghost_bytes = self.margin.evicted.capacity() * (bytes / self.table.len().max(1));
        share.report(std::mem::take(&mut self.margin.avoidable_work), ghost_bytes.max(allowance / 4));
        // Keys may come back too late for the ghost to remember. So any load counts a little, most in a small table.
        share.report(std::mem::take(&mut self.margin.work), 256 * allowance);

        while self.bytes() > allowance && self.evict(store)? {}
        let freed = bytes - self.bytes();
        let wasted = self.table.wasted_bytes();
        if wasted > MIB / 4 && (wasted > 4 * self.table.bytes() || self.bytes() + wasted > allowance + allowance / 8) {
            self.table.compact();
            self.cleaner.restart_table();
        }
        // Whoever gets this room will ask for other sizes, and could not use the pages that it leaves.
        if freed > (allowance / 16).max(2 * MIB) {
            memory::return_free_pages();
        }
        Ok(())
    }

    fn evict(&mut self, store: &mut Store) -> Result<bool> {
        let policy = || self.options.eviction.as_ref().map_or_else(|| Box::new(S3Fifo::default()) as _, |make| make());
        let id = match self.table.victim(policy) {
            Some(id) if self.table.is_in_use(id) => id,
            None if self.table.len() == 0 => return Ok(false),
            _ => return Err(bad_policy(&self.rows.name)),
        };
        let unstored = self.rows.unstored;
        self.write(id, Goal::Store, store)?;
        let cleanliness = &mut self.margin.cleanliness;
        *cleanliness = cleanliness.saturating_add_signed(if unstored == self.rows.unstored { 1 } else { -3 });

        let slot = self.table.remove_victim(id);
        self.complete &= K::is_void(&slot.cell);
        self.margin.evicted.insert(slot.hash, self.table.len());
        self.kind.forget(&slot.key, slot.cell, &mut self.rows);
        self.stats.evictions += 1;
        Ok(true)
    }
}

#[cold]
fn bad_policy(name: &str) -> Error {
    Error::new(
        ErrorKind::Callback,
        format_args!("the eviction policy of state `{name}` did not name an entry it holds"),
    )
    .with_remedy("make `evict` return an entry that was admitted and has not left since")
}

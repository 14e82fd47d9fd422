//! Brings missing entries in from the store, one at a time or for a whole batch.

use super::{Cache, Kind};
use crate::memory::Share;
use crate::state::store::{ShortHash, Tier};
use crate::state::{EntryId, MAX_KEY_BYTES, Store};
use crate::{Error, ErrorKind, Result};

/// How many batches go without a prefetch after one that did not pay.
const REST: u32 = 16;
/// A table this small stays in the CPU's cache without help.
const CACHE_RESIDENT_ENTRIES: usize = 4096;

#[derive(Default)]
pub struct Prefetcher {
    /// What was loaded for the batch under way.
    loaded: Vec<EntryId>,
    /// The count of accesses that the batch must reach to have been worth the work.
    expected_accesses: u64,
    batches_to_skip: u32,
}

fn work_of(tier: Tier) -> usize {
    if tier == Tier::Backend { Share::BACKEND_WORK } else { Share::CODEC_WORK }
}

impl<K: Kind> Cache<K> {
    #[inline]
    pub(in crate::state) fn check_key(&self, key: &[u8]) -> Result<()> {
        if key.len() <= K::MAX_KEY_BYTES { Ok(()) } else { Err(key_too_long(&self.rows.name, key.len())) }
    }

    pub(super) fn load(&mut self, hash: ShortHash, key: &[u8], store: &mut Store) -> Result<EntryId> {
        self.check_key(key)?;
        if self.complete {
            return Ok(self.admit_used(hash, key, K::Cell::default(), 0));
        }
        self.stats.loads += 1;
        if let Some(cell) = K::unread() {
            return Ok(self.admit_used(hash, key, cell, 2 * Share::BACKEND_WORK));
        }
        let row_key = std::mem::take(self.rows.start_key(key));
        let (mut cell, mut work) = (Ok(K::Cell::default()), Share::CODEC_WORK);
        let read = store.get(&[&row_key], self.margin.is_mostly_read(), &mut |_, row, tier| {
            (cell, work) = (self.kind.read(key, row, &mut self.rows), work_of(tier));
        });
        self.rows.key = row_key;
        Ok(self.admit_used(hash, key, store.noting_fault(read.and(cell))?, work))
    }

    /// Adds an entry that took `work` to get.
    pub(in crate::state) fn admit(&mut self, hash: ShortHash, key: &[u8], cell: K::Cell, work: usize) -> EntryId {
        self.stats.backend_reads += u64::from(work >= Share::BACKEND_WORK);
        let returning = !self.complete && self.margin.note_load(hash, work);
        self.table.insert(hash, key, cell, returning)
    }

    pub(super) fn admit_used(&mut self, hash: ShortHash, key: &[u8], cell: K::Cell, work: usize) -> EntryId {
        let id = self.admit(hash, key, cell, work);
        self.table.note_use(id);
        id
    }

    /// Gets ready for a batch: its entries come into the CPU's cache, and the missing ones into the table.
    pub(super) fn prepare(&mut self, keys: &mut dyn Iterator<Item = &[u8]>, store: &mut Store) -> Result<()> {
        let loads = !self.complete && K::unread().is_none();
        let warms = self.table.len() > CACHE_RESIDENT_ENTRIES;
        if self.options.per_task || !(loads || warms) {
            return Ok(());
        }
        if let Some(left) = self.prefetcher.batches_to_skip.checked_sub(1) {
            self.prefetcher.batches_to_skip = left;
            return Ok(());
        }
        if self.kind.likely_key(&[]).is_some() {
            // A guess is not worth a read of the store.
            let hashes: Vec<_> =
                keys.filter_map(|key| self.kind.likely_key(key)).map(|key| self.table.hash(&key)).collect();
            self.prefetcher.expected_accesses = self.stats.accesses + hashes.len() as u64 / 4;
            self.table.warm(hashes.into_iter(), K::warm);
            return Ok(());
        }
        let mut hashed = Vec::with_capacity(keys.size_hint().1.unwrap_or_default());
        hashed.extend(keys.filter(|key| key.len() <= MAX_KEY_BYTES).map(|key| (self.table.hash(key), key)));
        self.prefetcher.expected_accesses = self.stats.accesses + hashed.len() as u64 / 4;
        if warms {
            self.table.warm(hashed.iter().map(|(hash, _)| *hash), K::warm);
        }
        if loads {
            hashed.retain(|&(hash, key)| self.table.find(hash, key).is_none());
            self.load_together(hashed, store)?;
        }
        Ok(())
    }

    fn load_together(&mut self, mut missing: Vec<(ShortHash, &[u8])>, store: &mut Store) -> Result<()> {
        missing.sort_unstable_by_key(|&(hash, key)| (hash.0, key));
        missing.dedup();
        self.stats.loads += missing.len() as u64;

        self.rows.key.clear();
        missing.iter().for_each(|(_, key)| self.rows.append_key(key));
        let joined = std::mem::take(&mut self.rows.key);
        let mut rest = &joined[..];
        let row_keys: Vec<_> = missing.iter().filter_map(|(_, key)| rest.split_off(..key.len() + 6)).collect();

        let mut absent = vec![true; missing.len()];
        // A batch of large values must not take the table far past its allowance.
        let mut room = self.allowance();
        store.get(&row_keys, self.margin.is_mostly_read(), &mut |position, row, tier| {
            let (hash, key) = missing[position];
            absent[position] = false;
            room = room.saturating_sub(row.len());
            // A row that cannot be read is left for the record that needs it, so that the error names that record.
            if let Some(Ok(cell)) = (room > 0).then(|| self.kind.read(key, row, &mut self.rows)) {
                let id = self.admit(hash, key, cell, work_of(tier));
                self.prefetcher.loaded.push(id);
            }
        })?;
        for (&(hash, key), _) in missing.iter().zip(absent).filter(|(_, absent)| *absent) {
            let id = self.admit(hash, key, K::Cell::default(), Share::CODEC_WORK);
            self.prefetcher.loaded.push(id);
        }
        self.rows.key = joined;
        Ok(())
    }

    /// Rests the prefetcher if the batch did not use what was made ready for it.
    pub(super) fn review_prefetch(&mut self) {
        let Prefetcher { loaded, expected_accesses, batches_to_skip } = &mut self.prefetcher;
        let used = loaded.iter().filter(|&&id| self.table.was_used(id)).count();
        if self.stats.accesses < std::mem::take(expected_accesses) || used < loaded.len() / 4 * 3 {
            *batches_to_skip = REST;
        }
        loaded.clear();
    }
}

#[cold]
fn key_too_long(name: &str, bytes: usize) -> Error {
    let cause = format_args!("a key of state `{name}` has {bytes} bytes, and the limit is {MAX_KEY_BYTES}");
    Error::new(ErrorKind::BadRecord, cause).with_remedy("use a shorter key, such as a hash of this one")
}

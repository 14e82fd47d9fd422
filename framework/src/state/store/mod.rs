//! A task's state outside its working tables, as encoded rows: write buffers, then the row cache, then the backend.
//!
//! The store also gathers the journal. It is written only between callbacks.

mod buffer;
mod dirty;
mod flusher;
mod journal;
pub(super) mod record;
mod row_cache;
mod scan;
mod storage;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use buffer::ShortHash;
pub use scan::Swept;
pub(super) use scan::{prefix_end, successor};
pub(crate) use storage::{Rebuild, Storage};

use self::buffer::Lookup;
use self::dirty::DirtyRows;
use self::journal::Journal;
use self::record::Record;
use self::row_cache::RowCache;
use super::backend::{Backend, Change, Direction};
use crate::memory::Budget;
use crate::{Error, Result};

/// Stands for the length of the user's key in rows that belong to no key.
pub(super) const NO_KEY: [u8; 2] = [0xFF; 2];

/// The state that a row belongs to.
#[inline]
pub(crate) fn state_id_of(row_key: &[u8]) -> u32 {
    row_key.first_chunk().map_or(u32::MAX, |id| u32::from_be_bytes(*id))
}

/// The user's key in a row's key, and the suffix after it.
#[inline]
pub(super) fn split_row_key(row_key: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = row_key.get(4..)?.split_first_chunk()?;
    if *length == NO_KEY { Some((&[], rest)) } else { rest.split_at_checked(u16::from_be_bytes(*length).into()) }
}

/// Rows with a suffix are parts of something ordered.
#[inline]
fn lookup_of(row_key: &[u8]) -> Lookup {
    if split_row_key(row_key).is_some_and(|(_, suffix)| suffix.is_empty()) { Lookup::Point } else { Lookup::Ordered }
}

/// Which tier answered a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tier {
    Memory,
    Backend,
}

/// The rows of one task.
#[doc(hidden)]
pub struct Store {
    journal: Journal,
    dirty: DirtyRows,
    row_cache: Option<RowCache>,
    backend: Arc<dyn Backend>,
    pub(super) budget: Arc<Budget>,
    pub(super) writes: u64,
    fault: OnceCell<Error>,
}

impl Store {
    pub(crate) fn journal_bytes(&self) -> usize {
        self.journal.bytes()
    }

    /// Chunks of idempotent puts and deletes, to be applied in order.
    pub(crate) fn take_journal(&mut self) -> Vec<Vec<u8>> {
        self.journal.take()
    }

    /// Roughly the encoded size of the state outside the working tables.
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.dirty.backend_bytes() + self.dirty.bytes() as u64
    }

    /// The bytes in the write buffers, and their ceiling.
    #[cfg(test)]
    pub(crate) fn dirty_bytes(&self) -> (usize, usize) {
        (self.dirty.bytes(), self.dirty.ceiling())
    }

    /// Moves whenever a callback takes mutable access to a state or a timer.
    #[inline]
    pub(crate) fn writes(&self) -> u64 {
        self.writes
    }

    /// The first failure to read state for a callback. The callback may have wrapped it, unwrapped it or ignored it.
    #[inline]
    pub(crate) fn fault(&self) -> Option<&Error> {
        self.fault.get()
    }

    /// Passes on the outcome of a read for a callback, and keeps its failure.
    #[inline]
    pub(super) fn noting_fault<T>(&self, read: Result<T>) -> Result<T> {
        read.inspect_err(|error| drop(self.fault.set(error.clone())))
    }

    /// Creates `dir` in the background, with the rows as they are now. Every handle must have been drained.
    pub(crate) fn snapshot(&mut self, dir: PathBuf, done: Box<dyn FnOnce(Result<()>) + Send>) {
        self.dirty.snapshot(dir, done);
    }

    #[inline]
    pub(super) fn log(&mut self, change: Change<'_>) {
        self.journal.append(Record::Row(change));
    }

    /// Waits for the flusher if the write buffers are at their ceiling.
    #[inline]
    pub(super) fn put(&mut self, change: Change<'_>) -> Result<()> {
        if let Some(cache) = &self.row_cache {
            cache.remove(change.0);
        }
        self.dirty.put(change, lookup_of(change.0))
    }

    /// Calls `found` with the position and value of each key that has a row. With `cache`, rows may enter the row cache.
    pub(super) fn get(&mut self, keys: &[&[u8]], cache: bool, found: &mut dyn FnMut(usize, &[u8], Tier)) -> Result<()> {
        let mut cold = smallvec::SmallVec::<[&[u8]; 1]>::new();
        let mut positions = smallvec::SmallVec::<[usize; 1]>::new();
        for (position, &key) in keys.iter().enumerate() {
            if let Some((_, value)) = self.dirty.get(key, lookup_of(key)) {
                value.into_iter().for_each(|value| found(position, value, Tier::Memory));
            } else if let Some(value) = self.row_cache.as_ref().and_then(|cache| cache.get(key)) {
                found(position, &value, Tier::Memory);
            } else {
                cold.push(key);
                positions.push(position);
            }
        }
        if cold.is_empty() {
            return Ok(());
        }
        let mut cache = self.row_cache.as_mut().filter(|_| cache);
        self.backend.get(&cold, &mut |at, value| {
            if let Some(cache) = &mut cache {
                cache.offer(cold[at], value);
            }
            found(positions[at], value, Tier::Backend);
        })
    }

    /// Whether the backend holds a row of this state.
    pub(super) fn has_rows_of(&self, id: u32) -> Result<bool> {
        let (prefix, mut any) = (id.to_be_bytes(), false);
        self.backend.scan(&prefix, &prefix_end(&prefix), Direction::Forward, &mut |_, _| {
            any = true;
            false
        })?;
        Ok(any)
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        if let Some(cache) = &mut self.row_cache {
            cache.settle();
        }
        self.dirty.settle()
    }
}

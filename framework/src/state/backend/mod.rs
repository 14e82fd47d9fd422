//! Where cold state lives: an ordered map of bytes. The caches above it do not know which one it is.

#[cfg(test)]
mod contract;
mod memory;
mod rocks;

use std::path::Path;

pub use memory::MemoryBackend;
pub use rocks::RocksBackend;

use crate::Result;

/// A row's key with its new value, or with `None` to delete it.
pub type Change<'a> = (&'a [u8], Option<&'a [u8]>);

/// The order in which a scan meets rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Least key first.
    Forward,
    /// Greatest key first.
    Backward,
}

impl Direction {
    /// The next item from this direction's end.
    #[inline]
    pub(crate) fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }
}

/// What a backend is opened with.
#[derive(Clone, Copy, Debug)]
pub struct BackendOptions<'a> {
    /// A directory of the task's own. Whatever it holds is left from an earlier run and must be discarded.
    pub dir: &'a Path,
    /// What [`Backend::snapshot`] wrote, to start from. It must be left as it is.
    pub snapshot: Option<&'a Path>,
    /// The bytes that may be held in memory between a write and a flush.
    pub write_memory: usize,
    /// Whether reads should bypass the operating system's page cache.
    pub direct_reads: bool,
}

/// The stored rows of one task. One thread writes while another reads.
///
/// Nothing but a snapshot has to survive a crash: the journal holds the rest.
pub trait Backend: Send + Sync + 'static {
    /// Opens an empty backend, or one that holds a snapshot's rows.
    fn open(options: BackendOptions<'_>) -> Result<Self>
    where
        Self: Sized;

    /// Calls `found` with the position and the value of each key that has a row.
    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()>;

    /// Calls `visit` with each row from `start` up to but not including `end`, until it returns false.
    fn scan(
        &self,
        start: &[u8],
        end: &[u8],
        direction: Direction,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()>;

    /// Applies changes, which come in key order with no key twice. They need not be atomic.
    fn write(&self, changes: &[Change<'_>]) -> Result<()>;

    /// Says that a restore has begun to write far more than it reads, or has stopped. Meanwhile it keeps memory
    /// free for all that it writes between two flushes.
    fn set_loading(&self, _is_loading: bool) -> Result<()> {
        Ok(())
    }

    /// Frees the memory that writes have taken.
    fn flush(&self) -> Result<()>;

    /// Creates `dir`, whose parent exists, with a durable copy of all rows.
    fn snapshot(&self, dir: &Path) -> Result<()>;

    /// Roughly how many bytes the rows take.
    fn bytes(&self) -> u64;
}

use super::{Goal, Rows, SmallKey};
use crate::Result;
use crate::state::store::{Store, split_row_key};
use crate::state::ttl::Moment;

/// The weight of one value.
pub struct Sample {
    /// What it holds on the heap.
    pub heap: usize,
    pub encoded: usize,
}

/// What sets values, collections and timers apart in a working table.
pub trait Kind: 'static {
    /// All that the table holds for one key. The default is known to be empty, here and in the store.
    type Cell: Default;

    /// The longest key of a cell.
    const MAX_KEY_BYTES: usize = crate::state::MAX_KEY_BYTES;

    /// The bytes that each item takes outside its cell and its own allocations.
    const ITEM_BYTES: usize;

    /// The kind, the codec and the version, for the manifest.
    fn describe(&self) -> (String, &str, u32);

    /// Tells whether bytes are one of its values, if it has a codec.
    fn check(&self) -> Option<crate::state::portable::CheckValue> {
        None
    }

    /// The store was found to have rows.
    fn inherit(&mut self) {}

    /// A cell that reads its rows later, if cells of this kind do. Otherwise a cell is one row.
    fn unread() -> Option<Self::Cell> {
        None
    }

    /// The key of the cell that a record with this key will probably ask for, if that is not the key itself.
    fn likely_key(&self, _: &[u8]) -> Option<SmallKey> {
        None
    }

    /// Reads what an access to the cell will read, to bring it into the CPU's cache.
    fn warm(_: &Self::Cell) {}

    /// The cell of one stored row.
    fn read(&mut self, key: &[u8], row: &[u8], rows: &mut Rows) -> Result<Self::Cell>;

    /// Writes what the cell owes to `goal`.
    fn write(&self, key: &[u8], cell: &mut Self::Cell, goal: Goal, rows: &mut Rows, store: &mut Store) -> Result<()>;

    /// Whether the cell says no more than the default does.
    fn is_void(cell: &Self::Cell) -> bool;

    /// The cell has left the table, with any changes that it had not written.
    fn forget(&mut self, key: &[u8], cell: Self::Cell, rows: &mut Rows);

    /// Calls `judge` with the key of the cell that a row belongs to, and the row's suffix.
    fn with_owner<R>(row_key: &[u8], judge: impl FnOnce(&[u8], &[u8]) -> R) -> Option<R> {
        split_row_key(row_key).map(|(key, suffix)| judge(key, suffix))
    }

    /// Whether the cell has a change that makes the stored row with this suffix stale.
    fn shadows(cell: &Self::Cell, suffix: &[u8]) -> bool;

    /// Weighs one of the cell's values.
    fn sample(&self, key: &[u8], cell: &Self::Cell, scratch: &mut Vec<u8>) -> Option<Sample>;

    /// Deletes what has expired, and gives an expiry to what has none: in one stored row, given by its suffix and
    /// value, or else in all that the cell holds. Returns whether anything changed.
    fn expire(&self, _: &mut Self::Cell, _row: Option<(&[u8], &[u8])>, _: Moment, _: &mut Rows) -> Result<bool> {
        Ok(false)
    }
}

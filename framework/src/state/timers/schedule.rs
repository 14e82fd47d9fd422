use std::collections::BTreeSet;

use super::MAX_NAME_BYTES;
use super::position::{Position, TimerId, write_index_key};
use crate::state::cache::{Goal, Kind, Marks, Rows, Sample, SmallKey};
use crate::state::store::{record, split_row_key};
use crate::state::{MAX_KEY_BYTES, OrderedKey, Store};
use crate::{Result, Timestamp};

#[derive(Default)]
pub struct Cell {
    pub at: Option<Timestamp>,
    /// The times of its index rows in the journal and in the store, where the marks say that it has them.
    journaled: Timestamp,
    stored: Timestamp,
    marks: Marks,
}

impl Cell {
    pub fn stored(at: Timestamp) -> Self {
        Self { at: Some(at), journaled: at, stored: at, marks: Marks::STORED }
    }

    pub fn unset(&mut self, rows: &mut Rows) {
        self.at = None;
        rows.items -= 1;
        rows.deleted(&mut self.marks);
    }
}

/// The order in which timers fire.
pub struct Schedule {
    /// Every timer in the working table.
    pub queue: BTreeSet<Position>,
    /// No other timer comes before this. `None` if there is no other.
    pub horizon: Option<Position>,
    /// No timer is earlier than this.
    pub earliest: Timestamp,
    /// The name of the timer that was set last. Most steps use only one.
    pub last_name: Vec<u8>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { queue: BTreeSet::new(), horizon: None, earliest: Timestamp::MAX, last_name: Vec::new() }
    }
}

impl Schedule {
    #[inline]
    pub fn set(&mut self, timer: TimerId, at: Timestamp, cell: &mut Cell, rows: &mut Rows) {
        let mut position = Position { at, timer };
        match cell.at.replace(at) {
            Some(old) => {
                position.at = old;
                self.queue.remove(&position);
                position.at = at;
            }
            None => rows.items += 1,
        }
        self.queue.insert(position);
        self.earliest = self.earliest.min(at);
        rows.changed(&mut cell.marks);
    }

    fn lower_horizon(&mut self, position: Position) {
        self.earliest = self.earliest.min(position.at);
        if self.horizon.as_ref().is_none_or(|horizon| position < *horizon) {
            self.horizon = Some(position);
        }
    }
}

impl Kind for Schedule {
    type Cell = Cell;
    const MAX_KEY_BYTES: usize = MAX_KEY_BYTES + MAX_NAME_BYTES + 1;
    /// A tree that grows at one end has half-full nodes.
    const ITEM_BYTES: usize = 2 * size_of::<Position>();

    fn describe(&self) -> (String, &str, u32) {
        ("timers".into(), "timers", 1)
    }

    fn likely_key(&self, key: &[u8]) -> Option<SmallKey> {
        Some(TimerId::new(key, &self.last_name).0)
    }

    fn inherit(&mut self) {
        self.lower_horizon(Position { at: Timestamp::MIN, timer: TimerId::new(&[], &[]) });
    }

    fn read(&mut self, timer: &[u8], mut row: &[u8], rows: &mut Rows) -> Result<Cell> {
        let at = Timestamp::read(&mut row).ok_or_else(record::damaged)?;
        self.queue.insert(Position { at, timer: TimerId::from_bytes(timer) });
        rows.items += 1;
        Ok(Cell::stored(at))
    }

    fn write(&self, timer: &[u8], cell: &mut Cell, goal: Goal, rows: &mut Rows, store: &mut Store) -> Result<()> {
        if !cell.marks.is_owed_to(goal) {
            return Ok(());
        }
        let Cell { at, marks, .. } = *cell;
        let mut reindex = |old: &mut Timestamp, had_row: bool, send: &mut dyn FnMut(&[u8], bool) -> Result<()>| {
            if had_row && at != Some(*old) {
                write_index_key(rows.id, *old, timer, &mut rows.key);
                send(&rows.key, false)?;
            }
            let Some(at) = at else { return Ok(()) };
            *old = at;
            write_index_key(rows.id, at, timer, &mut rows.key);
            send(&rows.key, true)
        };
        if marks.has(Marks::UNJOURNALED) {
            reindex(&mut cell.journaled, marks.has(Marks::IN_JOURNAL), &mut |key, present| {
                store.log((key, present.then_some(&[])));
                Ok(())
            })?;
        }
        if goal == Goal::Store && marks.has(Marks::UNSTORED) {
            let had_row = marks.has(Marks::IN_STORE);
            reindex(&mut cell.stored, had_row, &mut |key, present| store.put((key, present.then_some(&[]))))?;
        }
        rows.start_key(timer);
        rows.value.clear();
        at.inspect(|at| at.write(&mut rows.value));
        rows.write(&mut cell.marks, at.is_some(), goal, store)
    }

    #[inline]
    fn is_void(cell: &Cell) -> bool {
        cell.at.is_none() && cell.marks == Marks::default()
    }

    fn forget(&mut self, timer: &[u8], cell: Cell, rows: &mut Rows) {
        let position = |at| Position { at, timer: TimerId::from_bytes(timer) };
        if let Some(at) = cell.at {
            self.queue.remove(&position(at));
            rows.items -= 1;
        }
        if cell.marks.has(Marks::IN_STORE) {
            self.lower_horizon(position(cell.stored));
        }
        rows.abandoned(cell.marks);
    }

    fn with_owner<R>(row_key: &[u8], judge: impl FnOnce(&[u8], &[u8]) -> R) -> Option<R> {
        match Position::of_row_key(row_key) {
            Some(position) => Some(judge(position.timer.bytes(), &[])),
            None => split_row_key(row_key).map(|(timer, suffix)| judge(timer, suffix)),
        }
    }

    fn shadows(cell: &Cell, _: &[u8]) -> bool {
        cell.marks.has(Marks::UNSTORED)
    }

    fn sample(&self, timer: &[u8], cell: &Cell, _: &mut Vec<u8>) -> Option<Sample> {
        // The queue has its own copy of the id, and so has the index row.
        cell.at.map(|_| Sample { heap: SmallKey::heap_bytes(timer.len()), encoded: timer.len() + 26 })
    }
}

//! Named timers for each key, which spill to the store like other state.
//!
//! A timer is two rows: one by key and name that holds its time, and one in an index by time. The timers in the
//! working table are also in a queue. All others are in the index at or after the horizon, and are paged in when time
//! gets there.

mod position;
mod schedule;

pub(super) use self::position::{Position, TimerId};
use self::schedule::{Cell, Schedule};
use super::cache::Cache;
use super::store::{prefix_end, record};
use super::{Direction, EntryId, Managed, Scope, States, Store};
use crate::{Error, ErrorKind, Result, Timestamp};

const PAGE_ROWS: usize = 512;
const MAX_NAME_BYTES: usize = u8::MAX as usize;

/// A timer that has come due.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Fired {
    pub at: Timestamp,
    pub key: Vec<u8>,
    pub name: Vec<u8>,
}

/// The timers of one step on one clock.
pub type Timers = Cache<Schedule>;

impl States for Timers {
    fn visit(&mut self, f: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        f(self)
    }
}

impl Timers {
    pub fn new(name: impl Into<String>) -> Self {
        Self::of_kind(name.into(), Schedule::default())
    }

    #[inline]
    fn id_of(key: &[u8], name: &[u8]) -> Result<TimerId> {
        if name.len() > MAX_NAME_BYTES {
            let cause = format_args!("a timer's name has {} bytes, and the limit is {MAX_NAME_BYTES}", name.len());
            return Err(Error::new(ErrorKind::Callback, cause).with_remedy("use a shorter name"));
        }
        Ok(TimerId::new(key, name))
    }

    /// Sets the current key's timer of this name, or moves it.
    pub fn set(&mut self, scope: &mut Scope<'_>, name: &[u8], at: Timestamp) -> Result<()> {
        let timer = Self::id_of(scope.key, name)?;
        let id = self.entry(timer.bytes(), scope.store)?;
        if self.kind.last_name != name {
            name.clone_into(&mut self.kind.last_name);
        }
        if self.cell(id).at != Some(at) {
            scope.store.writes += 1;
            self.kind.set(timer, at, &mut self.table.change(id).cell, &mut self.rows);
        }
        Ok(())
    }

    pub fn cancel(&mut self, scope: &mut Scope<'_>, name: &[u8]) -> Result<()> {
        let timer = Self::id_of(scope.key, name)?;
        if let Some(id) = self.find(timer.bytes(), scope.store)?
            && let Some(at) = self.cell(id).at
        {
            scope.store.writes += 1;
            self.kind.queue.remove(&Position { at, timer });
            self.delete(id);
        }
        Ok(())
    }

    fn delete(&mut self, id: EntryId) {
        self.table.change(id).cell.unset(&mut self.rows);
        self.release(id);
    }

    /// No timer is earlier than this.
    #[inline]
    pub fn earliest(&self) -> Timestamp {
        self.kind.earliest
    }

    /// True only if there is no timer.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.kind.queue.is_empty() && self.kind.horizon.is_none()
    }

    /// Gets the next `count` timers in memory ready to fire.
    pub fn warm_next(&self, count: usize) {
        let hashes: Vec<_> =
            self.kind.queue.iter().take(count).map(|next| self.table.hash(next.timer.bytes())).collect();
        self.table.warm(hashes.into_iter(), |_| ());
    }

    /// The keys of the timers in memory, in the order in which they will fire.
    pub fn next_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.kind.queue.iter().map(|next| next.timer.parts().0)
    }

    /// Takes the first timer, by time, key and name, if it is set for `up_to` or earlier.
    pub fn pop(&mut self, up_to: Timestamp, store: &mut Store, fired: &mut Fired) -> Result<bool> {
        while let Some(horizon) = &self.kind.horizon
            && horizon.at <= up_to
            && self.kind.queue.first().is_none_or(|first| horizon <= first)
        {
            self.page_in(store)?;
        }
        let first = self.kind.queue.first().map(|first| first.at);
        let horizon = self.kind.horizon.as_ref().map_or(Timestamp::MAX, |horizon| horizon.at);
        self.kind.earliest = first.map_or(horizon, |at| at.min(horizon));
        let due = first.filter(|&at| at <= up_to).and_then(|_| self.kind.queue.pop_first());
        let Some(Position { at, timer }) = due else { return Ok(false) };

        let id = self.table.find(self.table.hash(timer.bytes()), timer.bytes());
        self.delete(id.expect("a queued timer is in the table"));
        let (key, name) = timer.parts();
        fired.at = at;
        key.clone_into(&mut fired.key);
        name.clone_into(&mut fired.name);
        Ok(true)
    }

    /// Moves the horizon on by a page.
    fn page_in(&mut self, store: &Store) -> Result<()> {
        let Some(horizon) = &self.kind.horizon else { return Ok(()) };
        let (mut start, end) = (Vec::new(), prefix_end(&self.rows.id.to_be_bytes()));
        horizon.write_row_key(self.rows.id, &mut start);
        let page = store.page(&start, &end, Direction::Forward, PAGE_ROWS)?;
        let read = |row_key: &[u8]| Position::of_row_key(row_key).ok_or_else(record::damaged);
        for (row_key, _) in &page.rows {
            let position = read(row_key)?;
            let (key, hash) = (position.timer.bytes(), self.table.hash(position.timer.bytes()));
            // The table knows better than the index.
            if self.table.find(hash, key).is_none() {
                self.admit(hash, key, Cell::stored(position.at), 1);
                self.rows.items += 1;
                self.kind.queue.insert(position);
            }
        }
        self.kind.horizon = page.reached.as_deref().map(read).transpose()?;
        self.complete = self.kind.horizon.is_none();
        Ok(())
    }
}

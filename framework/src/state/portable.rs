//! Stored rows as savepoints and exports see them: without their types.

use std::sync::Arc;

use super::format::Header;
use super::store::record::{self, Record};
use super::store::{prefix_end, split_row_key, successor};
use super::timers::{Position, TimerId};
use super::ttl::NEVER;
use super::{Direction, OrderedKey, Store};
use crate::{BoxError, Result, Timestamp};

/// Takes a row's key and value.
pub(crate) type VisitRow<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// Fails unless a state's codec can read these bytes.
pub type CheckValue = Arc<dyn Fn(&[u8]) -> Result<(), BoxError> + Send + Sync>;

/// What it takes to bring a state's rows in from elsewhere.
#[derive(Clone, Default)]
pub struct Portability {
    pub(crate) spread: Spread,
    pub(crate) check: Option<CheckValue>,
}

impl std::fmt::Debug for Portability {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.spread.fmt(f)
    }
}

/// What becomes of a state that is kept for each task when the tasks change.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Spread {
    /// Its rows mean nothing in another task.
    #[default]
    Fixed,
    /// Every task has the same rows.
    Copied,
    /// It is a counter in protobuf, and every task goes on from the greatest.
    Greatest,
    /// Each row belongs to the key that this finds in its encoded value.
    ByKey(fn(&[u8]) -> Option<Vec<u8>>),
}

impl Store {
    /// Visits all rows of a store that was just rebuilt, in order.
    pub(crate) fn each_row(&self, visit: VisitRow<'_>) -> Result<()> {
        let (mut next, end) = (Some(Vec::new()), prefix_end(&[]));
        while let Some(start) = next {
            let page = self.page(&start, &end, Direction::Forward, 4096)?;
            page.rows.iter().try_for_each(|(key, value)| visit(key, value))?;
            next = page.reached.map(successor);
        }
        Ok(())
    }
}

/// Appends a row to a chunk, as a journal holds it.
pub(crate) fn write_row(key: &[u8], value: &[u8], chunk: &mut Vec<u8>) {
    record::write(Record::Row((key, Some(value))), chunk);
}

/// Visits the rows of a chunk that [`write_row`] made.
pub(crate) fn read_rows(mut chunk: &[u8], visit: VisitRow<'_>) -> Result<()> {
    while !chunk.is_empty() {
        let Some(Record::Row((key, Some(value)))) = record::read(&mut chunk) else { return Err(record::damaged()) };
        visit(key, value)?;
    }
    Ok(())
}

/// A row of a value, a list or a map.
pub(crate) struct ValueRow<'a> {
    pub key: &'a [u8],
    /// A list's index or a map's key, as an [`OrderedKey`].
    pub place: &'a [u8],
    pub version: u32,
    pub expiry: Option<Timestamp>,
    pub encoded: &'a [u8],
}

impl<'a> ValueRow<'a> {
    pub fn read(row_key: &'a [u8], mut value: &'a [u8]) -> Result<Self> {
        let ((key, place), Header { version, expiry }) =
            split_row_key(row_key).zip(Header::read(&mut value)).ok_or_else(record::damaged)?;
        Ok(Self { key, place, version, expiry: (expiry != NEVER).then_some(expiry), encoded: value })
    }

    pub fn write(&self, state: u32, visit: VisitRow<'_>) -> Result<()> {
        let mut value = Vec::new();
        Header { version: self.version, expiry: self.expiry.unwrap_or(NEVER) }.write(&mut value);
        value.extend_from_slice(self.encoded);
        visit(&row_key(state, self.key, self.place), &value)
    }
}

/// One of a timer's two rows.
pub(crate) struct TimerRow {
    pub key: Vec<u8>,
    pub name: Vec<u8>,
    pub at: Timestamp,
    pub is_index: bool,
}

impl TimerRow {
    pub fn read(row_key: &[u8], mut value: &[u8]) -> Result<Self> {
        let mut by_name = || {
            let (&length, rest) = split_row_key(row_key)?.0.split_last()?;
            let (key, name) = rest.split_at_checked(rest.len().checked_sub(length.into())?)?;
            Some(Self { key: key.into(), name: name.into(), at: Timestamp::read(&mut value)?, is_index: false })
        };
        let indexed = Position::of_row_key(row_key).map(|Position { at, timer }| {
            let (key, name) = timer.parts();
            Self { key: key.into(), name: name.into(), at, is_index: true }
        });
        indexed.or_else(&mut by_name).ok_or_else(record::damaged)
    }

    /// Writes both of its rows.
    pub fn write(&self, state: u32, visit: VisitRow<'_>) -> Result<()> {
        let (timer, mut time, mut index) = (TimerId::new(&self.key, &self.name), Vec::new(), Vec::new());
        self.at.write(&mut time);
        visit(&row_key(state, timer.bytes(), &[]), &time)?;
        Position { at: self.at, timer }.write_row_key(state, &mut index);
        visit(&index, &[])
    }
}

fn row_key(state: u32, key: &[u8], place: &[u8]) -> Vec<u8> {
    [&state.to_be_bytes()[..], &(key.len() as u16).to_be_bytes(), key, place].concat()
}

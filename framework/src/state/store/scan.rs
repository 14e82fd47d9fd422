//! Reads ranges of rows: merged over all tiers for collections, and from the backend alone for housekeeping.

use std::collections::BTreeMap;

use super::Store;
use super::record::Record;
use crate::Result;
use crate::memory::KIB;
use crate::state::backend::Direction;

/// A page ends at this size, however few rows it has.
const PAGE_BYTES: usize = 256 * KIB;

/// The rows at one end of a range.
#[derive(Default)]
pub struct Page {
    /// Keys and values, in key order.
    pub rows: Vec<(Vec<u8>, Vec<u8>)>,
    /// The last key that the page speaks for, unless it covers the whole range. That key need not have a row.
    pub reached: Option<Vec<u8>>,
}

/// What a sweep does with a stored row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swept {
    /// Journals it again.
    Live,
    /// Skips it: a working table holds a newer value.
    Shadowed,
    /// Deletes it: it has expired, or its state is retired.
    Dropped,
}

/// The least key after all that start with `prefix`.
pub fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    let Some(last) = prefix.iter().rposition(|&byte| byte != 0xFF) else { return vec![0xFF; 8] };
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end
}

/// The least key after `key`.
pub fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}

impl Store {
    /// About `rows` ordered rows from one end of `start..end`, as the write buffers and the backend hold them together.
    pub(in crate::state) fn page(&self, start: &[u8], end: &[u8], direction: Direction, rows: usize) -> Result<Page> {
        let mut merged = BTreeMap::<Vec<u8>, Option<Vec<u8>>>::new();
        let mut reached: Option<Vec<u8>> = None;
        let beyond = |key: &[u8], reached: &Option<Vec<u8>>| {
            reached.as_deref().is_some_and(|last| if direction == Direction::Forward { key > last } else { key < last })
        };
        // Each tier gives its first rows, the newest tier first. The page ends where the first of them was cut short.
        let mut take = |(count, bytes): &mut (usize, usize), key: &[u8], value: Option<&[u8]>| {
            if beyond(key, &reached) {
                return false;
            }
            merged.entry(key.to_vec()).or_insert_with(|| value.map(<[u8]>::to_vec));
            *count += 1;
            *bytes += key.len() + value.map_or(0, <[u8]>::len);
            let more = *count < rows && *bytes < PAGE_BYTES;
            if !more {
                reached = Some(key.to_vec());
            }
            more
        };
        for buffer in self.dirty.newest_first() {
            let (mut changes, mut taken) = (buffer.range(start, end), (0, 0));
            while direction.next(&mut changes).is_some_and(|(key, value)| take(&mut taken, key, value)) {}
        }
        let mut taken = (0, 0);
        self.backend.scan(start, end, direction, &mut |key, value| take(&mut taken, key, Some(value)))?;
        let covered = merged.into_iter().filter(|(key, _)| !beyond(key, &reached));
        Ok(Page { rows: covered.filter_map(|(key, value)| Some((key, value?))).collect(), reached })
    }

    /// Deletes all ordered rows that start with `prefix`, with one record in the journal.
    pub(in crate::state) fn delete_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        self.journal.append(Record::DeletePrefix(prefix));
        let (mut next, end) = (Some(prefix.to_vec()), prefix_end(prefix));
        while let Some(start) = next {
            let page = self.page(&start, &end, Direction::Forward, 4096)?;
            page.rows.iter().try_for_each(|(key, _)| self.put((key, None)))?;
            next = page.reached.map(successor);
        }
        Ok(())
    }

    /// The rows that `wanted` picks from about `bytes` of the backend's, without those that a write buffer replaces.
    pub(in crate::state) fn cold_page(
        &self,
        start: &[u8],
        end: &[u8],
        bytes: usize,
        wanted: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<Page> {
        let (mut page, mut seen) = (Page::default(), 0);
        self.backend.scan(start, end, Direction::Forward, &mut |key, value| {
            if wanted(value) && !self.dirty.contains(key) {
                page.rows.push((key.to_vec(), value.to_vec()));
            }
            seen += key.len() + value.len();
            page.reached = (seen >= bytes).then(|| key.to_vec());
            page.reached.is_none()
        })?;
        Ok(page)
    }

    /// Journals about `bytes` of stored rows again, from `cursor` on, and returns the next cursor unless that was all.
    ///
    /// A sweep starts at a snapshot. Rows that changed since then are in the journal anyway, and may be skipped.
    pub(crate) fn sweep(
        &mut self,
        cursor: &[u8],
        bytes: usize,
        judge: &mut dyn FnMut(&[u8], &[u8]) -> Swept,
    ) -> Result<Option<Vec<u8>>> {
        if !self.dirty.snapshot_is_written()? {
            return Ok(Some(cursor.to_vec()));
        }
        let (mut dropped, mut reached, mut seen) = (Vec::new(), None, 0);
        self.backend.scan(cursor, &prefix_end(&[]), Direction::Forward, &mut |key, value| {
            match if self.dirty.contains(key) { Swept::Shadowed } else { judge(key, value) } {
                Swept::Live => self.journal.append(Record::Row((key, Some(value)))),
                Swept::Shadowed => {}
                Swept::Dropped => dropped.push(key.to_vec()),
            }
            seen += key.len() + value.len();
            reached = (seen >= bytes).then(|| key.to_vec());
            reached.is_none()
        })?;
        for key in &dropped {
            self.log((key, None));
            self.put((key, None))?;
        }
        Ok(reached.map(successor))
    }
}

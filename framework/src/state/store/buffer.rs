use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Included};
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::record::{self, Record};
use crate::Result;
use crate::state::backend::{Backend, Change};
use crate::state::cache::SmallKey;

/// An ordered row's share of tree nodes that are a little over half full.
const ORDERED_OVERHEAD: usize = 72;

/// How a row will be looked for. A row is always written and read with the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Only by its key.
    Point,
    /// Also by scans.
    Ordered,
}

/// A key's hash, kept short so that indexes can hold it and grow without reading keys again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ShortHash(pub u32);

impl ShortHash {
    #[inline]
    pub fn with(hasher: &RandomState, key: &[u8]) -> Self {
        let mut hasher = hasher.build_hasher();
        std::hash::Hasher::write(&mut hasher, key);
        let hash = std::hash::Hasher::finish(&hasher);
        Self((hash ^ (hash >> 32)) as u32)
    }

    #[inline]
    pub fn of(key: &[u8]) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self::with(&HASHER, key)
    }

    /// Spread over 64 bits, since hashbrown uses both ends.
    #[inline]
    pub fn wide(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

/// Encoded changes, appended to one allocation and indexed by their offsets. The last change to a row wins.
#[derive(Default)]
pub struct Buffer {
    arena: Vec<u8>,
    points: HashTable<(ShortHash, u32)>,
    ordered: BTreeMap<SmallKey, u32>,
    ordered_bytes: usize,
}

#[inline]
fn change_at(arena: &[u8], offset: u32) -> Change<'_> {
    match record::read(&mut &arena[offset as usize..]) {
        Some(Record::Row(change)) => change,
        _ => unreachable!("the indexes point at rows"),
    }
}

impl Buffer {
    /// Reserves address space, so that the arena is never copied. Pages cost nothing until they are written.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { arena: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Empties a buffer that was about `bytes` large, so that its pages and its index serve again.
    pub fn recycled(mut self, bytes: usize) -> Option<Self> {
        let fits = self.ordered.is_empty() && self.arena.capacity().abs_diff(bytes) <= bytes / 8;
        self.arena.clear();
        self.points.clear();
        fits.then_some(self)
    }

    pub fn is_empty(&self) -> bool {
        self.arena.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.arena.len() + self.points.allocation_size() + self.ordered_bytes
    }

    /// The most that `put` would add to `bytes`.
    #[inline]
    pub fn cost(&self, (key, value): Change<'_>, lookup: Lookup) -> usize {
        let index = match lookup {
            Lookup::Point if self.points.len() < self.points.capacity() => 0,
            Lookup::Point => self.points.allocation_size().max(64),
            Lookup::Ordered => SmallKey::heap_bytes(key.len()) + ORDERED_OVERHEAD,
        };
        key.len() + value.map_or(0, <[u8]>::len) + record::OVERHEAD + index
    }

    pub fn put(&mut self, change @ (key, _): Change<'_>, lookup: Lookup) {
        let offset = u32::try_from(self.arena.len()).expect("buffers are sealed long before 4 GiB");
        record::write(Record::Row(change), &mut self.arena);
        if lookup == Lookup::Ordered {
            if self.ordered.insert(SmallKey::join([key]), offset).is_none() {
                self.ordered_bytes += SmallKey::heap_bytes(key.len()) + ORDERED_OVERHEAD;
            }
            return;
        }
        let hash = ShortHash::of(key);
        let same = |&(other, at): &(ShortHash, u32)| other == hash && change_at(&self.arena, at).0 == key;
        match self.points.entry(hash.wide(), same, |(hash, _)| hash.wide()) {
            Entry::Occupied(mut entry) => entry.get_mut().1 = offset,
            Entry::Vacant(entry) => drop(entry.insert((hash, offset))),
        }
    }

    /// The row's last change here, if it has one.
    #[inline]
    pub fn get(&self, key: &[u8], hash: ShortHash, lookup: Lookup) -> Option<Change<'_>> {
        let same = |&(other, at): &(ShortHash, u32)| other == hash && change_at(&self.arena, at).0 == key;
        let offset = match lookup {
            Lookup::Point => self.points.find(hash.wide(), same)?.1,
            Lookup::Ordered => *self.ordered.get(key)?,
        };
        Some(change_at(&self.arena, offset))
    }

    /// The changes to ordered rows from `start` up to but not including `end`.
    pub fn range(&self, start: &[u8], end: &[u8]) -> impl DoubleEndedIterator<Item = Change<'_>> {
        let offsets = self.ordered.range::<[u8], _>((Included(start), Excluded(end.max(start))));
        offsets.map(|(_, &offset)| change_at(&self.arena, offset))
    }

    /// Writes every row's last change, in key order.
    pub fn write_to(&self, backend: &dyn Backend) -> Result<()> {
        let mut offsets: Vec<_> = self.points.iter().map(|&(_, offset)| offset).collect();
        // Heads are copied in the arena's order, and sorting on them spares most later visits to it.
        offsets.sort_unstable();
        let mut order: Vec<_> =
            offsets.into_iter().map(|offset| (head(change_at(&self.arena, offset).0), offset)).collect();
        let key = |offset| change_at(&self.arena, offset).0;
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        // The two kinds of row have no key in common, so each can be written in its own order.
        let mut points = order.into_iter().map(|(_, offset)| offset);
        for offsets in [&mut points as &mut dyn Iterator<Item = u32>, &mut self.ordered.values().copied()] {
            let mut changes = offsets.map(|offset| change_at(&self.arena, offset)).peekable();
            while changes.peek().is_some() {
                backend.write(&changes.by_ref().take(1024).collect::<Vec<_>>())?;
            }
        }
        backend.flush()
    }
}

fn head(key: &[u8]) -> [u64; 3] {
    let mut padded = [[0; 8]; 3];
    let length = key.len().min(24);
    padded.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
    padded.map(u64::from_be_bytes)
}

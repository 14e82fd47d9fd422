//! Ranges of keys that can be compared and cut.

use std::ops::{Bound, RangeBounds};

use super::OrderedKey;
use crate::state::Direction;
use crate::state::store::{prefix_end, successor};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Before,
    After,
}

/// A place between keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut<K> {
    Start,
    At(K, Side),
    End,
}

impl<K: OrderedKey> Cut<K> {
    fn of(bound: Bound<&K>, included: Side, excluded: Side, unbounded: Self) -> Self {
        match bound {
            Bound::Included(key) => Self::At(key.clone(), included),
            Bound::Excluded(key) => Self::At(key.clone(), excluded),
            Bound::Unbounded => unbounded,
        }
    }

    fn bound(&self, includes: Side) -> Bound<&K> {
        match self {
            Self::At(key, side) if *side == includes => Bound::Included(key),
            Self::At(key, _) => Bound::Excluded(key),
            Self::Start | Self::End => Bound::Unbounded,
        }
    }

    #[inline]
    pub fn is_after(&self, key: &K) -> bool {
        match self {
            Self::Start => false,
            Self::At(own, Side::Before) => own > key,
            Self::At(own, Side::After) => own >= key,
            Self::End => true,
        }
    }

    /// The least row key that is not before the cut.
    pub fn row_key(&self, prefix: &[u8]) -> Vec<u8> {
        let mut row_key = prefix.to_vec();
        match self {
            Self::Start => row_key,
            Self::At(key, side) => {
                key.write(&mut row_key);
                if *side == Side::After { successor(row_key) } else { row_key }
            }
            Self::End => prefix_end(prefix),
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Span<K> {
    pub start: Cut<K>,
    pub end: Cut<K>,
}

impl<K: OrderedKey> Span<K> {
    pub const ALL: Self = Self { start: Cut::Start, end: Cut::End };

    #[inline]
    pub fn of(range: &impl RangeBounds<K>) -> Self {
        Self {
            start: Cut::of(range.start_bound(), Side::Before, Side::After, Cut::Start),
            end: Cut::of(range.end_bound(), Side::After, Side::Before, Cut::End),
        }
    }

    /// The bounds of a span that is not empty.
    pub fn bounds(&self) -> (Bound<&K>, Bound<&K>) {
        (self.start.bound(Side::Before), self.end.bound(Side::After))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub fn contains(&self, key: &K) -> bool {
        !self.start.is_after(key) && self.end.is_after(key)
    }

    pub fn overlap(&self, other: &Self) -> Self {
        Self { start: (&self.start).max(&other.start).clone(), end: (&self.end).min(&other.end).clone() }
    }

    /// The cut that a scan starts from.
    pub fn near(&self, direction: Direction) -> &Cut<K> {
        if direction == Direction::Forward { &self.start } else { &self.end }
    }

    /// The cut that a scan ends at.
    pub fn far(&self, direction: Direction) -> &Cut<K> {
        if direction == Direction::Forward { &self.end } else { &self.start }
    }

    /// Takes off the part that a scan meets before `cut`.
    pub fn split_off(&mut self, cut: Cut<K>, direction: Direction) -> Self {
        match direction {
            Direction::Forward => Self { start: std::mem::replace(&mut self.start, cut.clone()), end: cut },
            Direction::Backward => Self { end: std::mem::replace(&mut self.end, cut.clone()), start: cut },
        }
    }
}

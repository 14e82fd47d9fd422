//! An ordered map that is one flat allocation while it is small.

use std::collections::{BTreeMap, btree_map};

use super::OrderedKey;
use super::span::Span;

/// The most entries that are kept flat.
pub const FLAT: usize = 32;

pub enum Sorted<K, V> {
    Flat(Vec<(K, V)>),
    Tree(BTreeMap<K, V>),
}

impl<K, V> Default for Sorted<K, V> {
    fn default() -> Self {
        Self::Flat(Vec::new())
    }
}

/// Where `key` is, or would go. A plain search from the front has no chain of dependent loads, unlike a binary one.
#[inline]
fn place<K: Ord, V>(entries: &[(K, V)], key: &K) -> Result<usize, usize> {
    let at = entries.iter().position(|(other, _)| other >= key).ok_or(entries.len())?;
    if entries[at].0 == *key { Ok(at) } else { Err(at) }
}

impl<K: OrderedKey, V> Sorted<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Flat(entries) => entries.len(),
            Self::Tree(tree) => tree.len(),
        }
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<(&K, &V)> {
        match self {
            Self::Flat(entries) => place(entries, key).ok().map(|at| (&entries[at].0, &entries[at].1)),
            Self::Tree(tree) => tree.get_key_value(key),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match self {
            Self::Flat(entries) => place(entries, key).ok().map(|at| &mut entries[at].1),
            Self::Tree(tree) => tree.get_mut(key),
        }
    }

    /// Adds a key that is not there.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> &mut V {
        if let Self::Flat(entries) = self
            && entries.len() == FLAT
        {
            *self = Self::Tree(std::mem::take(entries).into_iter().collect());
        }
        match self {
            Self::Flat(entries) => {
                let is_last = entries.last().is_none_or(|(last, _)| *last < key);
                let at = if is_last { entries.len() } else { place(entries, &key).unwrap_or_else(|at| at) };
                // Many collections never have a second element, and `Vec` would start with room for four.
                if entries.capacity() == 0 && size_of::<(K, V)>() > 32 {
                    entries.reserve_exact(1);
                }
                entries.insert(at, (key, value));
                &mut entries[at].1
            }
            Self::Tree(tree) => tree.entry(key).or_insert(value),
        }
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        match self {
            Self::Flat(entries) => place(entries, key).ok().map(|at| entries.remove(at).1),
            Self::Tree(tree) => tree.remove(key),
        }
    }

    #[inline]
    pub fn iter(&self) -> Entries<'_, K, V> {
        match self {
            Self::Flat(entries) => Entries::Flat(entries.iter()),
            Self::Tree(tree) => Entries::Tree(tree.range::<K, _>(..)),
        }
    }

    #[inline]
    pub fn range(&self, span: &Span<K>) -> Entries<'_, K, V> {
        match self {
            _ if span.is_empty() => Entries::Flat([].iter()),
            Self::Flat(entries) => {
                let start = entries.iter().take_while(|(key, _)| span.start.is_after(key)).count();
                let beyond = entries.iter().rev().take_while(|(key, _)| !span.end.is_after(key)).count();
                Entries::Flat(entries[start..entries.len() - beyond].iter())
            }
            Self::Tree(tree) => Entries::Tree(tree.range::<K, _>(span.bounds())),
        }
    }

    #[inline]
    pub fn try_for_each_mut<E>(&mut self, mut visit: impl FnMut(&K, &mut V) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Flat(entries) => entries.iter_mut().try_for_each(|(key, value)| visit(key, value)),
            Self::Tree(tree) => tree.iter_mut().try_for_each(|(key, value)| visit(key, value)),
        }
    }

    pub fn consume(self, mut visit: impl FnMut(K, V)) {
        match self {
            Self::Flat(entries) => entries.into_iter().for_each(|(key, value)| visit(key, value)),
            Self::Tree(tree) => tree.into_iter().for_each(|(key, value)| visit(key, value)),
        }
    }
}

pub enum Entries<'a, K, V> {
    Flat(std::slice::Iter<'a, (K, V)>),
    Tree(btree_map::Range<'a, K, V>),
}

impl<'a, K, V> Iterator for Entries<'a, K, V> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Flat(entries) => entries.next().map(|(key, value)| (key, value)),
            Self::Tree(entries) => entries.next(),
        }
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, first: B, f: F) -> B {
        match self {
            Self::Flat(entries) => entries.map(|(key, value)| (key, value)).fold(first, f),
            Self::Tree(entries) => entries.fold(first, f),
        }
    }
}

impl<K, V> DoubleEndedIterator for Entries<'_, K, V> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match self {
            Self::Flat(entries) => entries.next_back().map(|(key, value)| (key, value)),
            Self::Tree(entries) => entries.next_back(),
        }
    }
}

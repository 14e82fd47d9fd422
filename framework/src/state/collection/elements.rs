//! What a working table holds of one key's list or map.

use std::collections::BTreeMap;

use super::OrderedKey;
use super::sorted::{FLAT, Sorted};
use super::span::Span;
use crate::Timestamp;
use crate::state::cache::{Goal, Marks, Rows};
use crate::state::ttl::Moment;

pub struct Element<V> {
    pub value: V,
    pub expiry: Timestamp,
    pub marks: Marks,
}

/// Outside the gap, `live` has every element. Inside it, `live` and `removed` override the store.
pub struct Elements<K, V> {
    pub live: Sorted<K, Element<V>>,
    pub extra: Option<Box<Extra<K>>>,
}

/// What a small collection that is all in memory does without.
pub struct Extra<K> {
    /// The keys for which the store may have elements that are not here.
    pub gap: Option<Span<K>>,
    /// Deletes that the journal or the store still lacks.
    pub removed: BTreeMap<K, Marks>,
    /// Whether all stored rows are to be deleted, before any other change is written.
    pub wiped: bool,
    /// For each goal, the keys that may owe it something. A small collection has no lists, and is searched instead.
    pub changed: Option<[Vec<K>; 2]>,
}

impl<K> Default for Extra<K> {
    fn default() -> Self {
        Self { gap: None, removed: BTreeMap::new(), wiped: false, changed: None }
    }
}

impl<K, V> Default for Elements<K, V> {
    fn default() -> Self {
        Self { live: Sorted::default(), extra: None }
    }
}

impl<K: OrderedKey, V> Elements<K, V> {
    #[inline]
    pub fn gap(&self) -> Option<&Span<K>> {
        self.extra.as_ref()?.gap.as_ref()
    }

    pub fn marks(&self, key: &K) -> Option<Marks> {
        let removed = || self.extra.as_ref()?.removed.get(key).copied();
        self.live.get(key).map(|(_, element)| element.marks).or_else(removed)
    }

    /// Whether only the store can tell if the key has an element.
    #[inline]
    pub fn is_unknown(&self, key: &K) -> bool {
        self.gap().is_some_and(|gap| gap.contains(key)) && self.marks(key).is_none()
    }

    #[inline]
    pub fn get(&self, key: &K, moment: Moment) -> Option<(&K, &V)> {
        self.live.get(key).filter(|(_, element)| moment.sees(element.expiry)).map(|(key, found)| (key, &found.value))
    }

    /// Adds an element that was read from the store.
    pub fn adopt(&mut self, key: K, (value, expiry): (V, Timestamp), rows: &mut Rows) {
        self.live.insert(key, Element { value, expiry, marks: Marks::STORED });
        rows.items += 1;
        self.list_changes_if_large();
    }

    /// An element that is about to be changed, whether it has expired or not.
    #[inline]
    pub fn renew(&mut self, key: &K, moment: Moment, rows: &mut Rows) -> Option<&mut V> {
        let element = self.live.get_mut(key)?;
        note_change(&mut self.extra, key, element.marks);
        element.expiry = moment.renew(element.expiry);
        rows.changed(&mut element.marks);
        Some(&mut element.value)
    }

    /// Adds an element under a key that `live` lacks.
    #[inline]
    pub fn add(&mut self, key: K, value: V, moment: Moment, rows: &mut Rows) -> &mut V {
        self.list_changes_if_large();
        let removed = self.extra.as_mut().and_then(|extra| extra.removed.remove(&key));
        rows.items += usize::from(removed.is_none());
        let in_gap = self.gap().is_some_and(|gap| gap.contains(&key));
        let mut marks = removed.unwrap_or(if in_gap { Marks::STORED } else { Marks::default() });
        note_change(&mut self.extra, &key, marks);
        rows.changed(&mut marks);
        &mut self.live.insert(key, Element { value, expiry: moment.expiry, marks }).value
    }

    #[inline]
    pub fn remove(&mut self, key: &K, rows: &mut Rows) -> Option<Element<V>> {
        let element = self.live.remove(key)?;
        self.note_removal(key, element.marks, rows);
        Some(element)
    }

    /// Removes every element in memory, in order.
    pub fn drain(&mut self, rows: &mut Rows, mut visit: impl FnMut(K, Element<V>)) {
        std::mem::take(&mut self.live).consume(|key, element| {
            self.note_removal(&key, element.marks, rows);
            visit(key, element);
        });
    }

    #[inline]
    fn note_removal(&mut self, key: &K, mut marks: Marks, rows: &mut Rows) {
        rows.deleted(&mut marks);
        if marks == Marks::default() {
            rows.items -= 1;
            return;
        }
        // Listed whatever its marks were: `drain` may have had the lists made afresh without it.
        note_change(&mut self.extra, key, Marks::default());
        self.extra.get_or_insert_default().removed.insert(key.clone(), marks);
        self.list_changes_if_large();
    }

    /// Drops all that is in memory, with its unwritten changes.
    pub fn abandon(self, rows: &mut Rows) {
        let extra = self.extra.unwrap_or_default();
        rows.items -= self.live.len() + extra.removed.len();
        self.live.iter().for_each(|(_, element)| rows.abandoned(element.marks));
        extra.removed.into_values().for_each(|marks| rows.abandoned(marks));
    }

    /// Starts the lists of changed keys, or makes them afresh once they are mostly of keys that have gone.
    #[inline]
    fn list_changes_if_large(&mut self) {
        let count = self.live.len() + self.extra.as_ref().map_or(0, |extra| extra.removed.len());
        let stale = match self.extra.as_ref().and_then(|extra| extra.changed.as_ref()) {
            Some(lists) => lists.iter().any(|list| list.len() > 2 * count + FLAT),
            None => count >= FLAT,
        };
        if stale {
            self.list_changes();
        }
    }

    #[cold]
    fn list_changes(&mut self) {
        let extra = self.extra.get_or_insert_default();
        extra.changed = Some([Goal::Journal, Goal::Store].map(|goal| {
            let live = self.live.iter().map(|(key, element)| (key, &element.marks));
            live.chain(&extra.removed).filter(|(_, marks)| marks.is_owed_to(goal)).map(|(key, _)| key.clone()).collect()
        }));
    }
}

/// Lists a key whose marks were `before` until now.
#[inline]
fn note_change<K: Clone>(extra: &mut Option<Box<Extra<K>>>, key: &K, before: Marks) {
    let Some(lists) = extra.as_mut().and_then(|extra| extra.changed.as_mut()) else { return };
    for goal in [Goal::Journal, Goal::Store] {
        if !before.is_owed_to(goal) {
            lists[goal as usize].push(key.clone());
        }
    }
}

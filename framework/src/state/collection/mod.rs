//! What lists and maps share. Each element is a row, so a change costs its own size.
//!
//! A collection that was evicted comes back a page at a time, from whichever end is needed.

mod elements;
mod ordered_key;
mod paging;
mod removal;
mod sorted;
mod span;

use std::marker::PhantomData;

pub use ordered_key::OrderedKey;
pub(super) use ordered_key::write_terminated;
pub(super) use span::Span;

use self::elements::{Element, Elements, Extra};
use self::sorted::{FLAT, Sorted};
use super::Store;
use super::cache::{Cache, Goal, Kind, Marks, Rows, Sample};
use super::format::Format;
use super::portable::CheckValue;
use super::store::record;
use super::ttl::Moment;
use crate::codec::Codec;
use crate::{Result, Timestamp, memory};

pub struct Collections<K, V> {
    pub format: Format<V>,
    describe: fn() -> String,
    keys: PhantomData<K>,
}

impl<K: OrderedKey, V: 'static> Cache<Collections<K, V>> {
    pub(super) fn of_collections(name: String, codec: impl Codec<V>, describe: fn() -> String) -> Self {
        Self::of_kind(name, Collections { format: Format::new(codec), describe, keys: PhantomData })
    }
}

fn read_key<K: OrderedKey>(mut suffix: &[u8]) -> Result<K> {
    K::read(&mut suffix).ok_or_else(record::damaged)
}

impl<K: OrderedKey, V: 'static> Kind for Collections<K, V> {
    type Cell = Elements<K, V>;
    /// Vectors and tree nodes are a little over half full, and a key may be in two lists of changes.
    const ITEM_BYTES: usize = size_of::<(K, Element<V>)>() * 7 / 4 + 2 * size_of::<K>();

    fn describe(&self) -> (String, &str, u32) {
        ((self.describe)(), self.format.codec.name(), self.format.version)
    }

    fn check(&self) -> Option<CheckValue> {
        Some(self.format.check())
    }

    fn unread() -> Option<Self::Cell> {
        let extra = Extra { gap: Some(Span::ALL), ..Extra::default() };
        Some(Elements { extra: Some(Box::new(extra)), ..Elements::default() })
    }

    #[inline]
    fn warm(cell: &Self::Cell) {
        if let Sorted::Flat(elements) = &cell.live {
            let lines = elements.iter().step_by((64 / size_of::<(K, Element<V>)>()).max(1)).take(8);
            std::hint::black_box(lines.fold(Timestamp::MIN, |latest, (_, element)| latest.max(element.expiry)));
        }
    }

    fn read(&mut self, _: &[u8], _: &[u8], _: &mut Rows) -> Result<Self::Cell> {
        // A collection has no row of its own.
        Err(record::damaged())
    }

    fn write(&self, owner: &[u8], cell: &mut Self::Cell, goal: Goal, rows: &mut Rows, store: &mut Store) -> Result<()> {
        let prefix = rows.start_key(owner).len();
        if cell.extra.as_mut().is_some_and(|extra| std::mem::take(&mut extra.wiped)) {
            store.delete_prefix(&rows.key)?;
        }
        let mut write = |key: &K, value: Option<(&V, _)>, marks: &mut Marks| {
            if !marks.is_owed_to(goal) {
                return Ok(());
            }
            rows.key.truncate(prefix);
            key.write(&mut rows.key);
            self.format.write(value, marks, goal, rows, store)
        };
        let Some(extra) = &mut cell.extra else {
            return cell
                .live
                .try_for_each_mut(|key, live| write(key, Some((&live.value, live.expiry)), &mut live.marks));
        };
        let keys = match &mut extra.changed {
            Some([unjournaled, _]) if goal == Goal::Journal => std::mem::take(unjournaled),
            Some(lists) => std::mem::take(lists).into_iter().next_back().unwrap_or_default(),
            None => {
                cell.live
                    .try_for_each_mut(|key, live| write(key, Some((&live.value, live.expiry)), &mut live.marks))?;
                extra.removed.keys().cloned().collect()
            }
        };
        let removed_before = extra.removed.len();
        for key in &keys {
            if let Some(live) = cell.live.get_mut(key) {
                write(key, Some((&live.value, live.expiry)), &mut live.marks)?;
            } else if let Some(marks) = extra.removed.get_mut(key) {
                write(key, None, marks)?;
                if *marks == Marks::default() {
                    extra.removed.remove(key);
                }
            }
        }
        rows.items -= removed_before - extra.removed.len();
        if extra.gap.is_none() && extra.removed.is_empty() && cell.live.len() < FLAT {
            cell.extra = None;
        }
        Ok(())
    }

    #[inline]
    fn is_void(cell: &Self::Cell) -> bool {
        let says_nothing = |extra: &Extra<K>| extra.gap.is_none() && extra.removed.is_empty() && !extra.wiped;
        cell.live.len() == 0 && cell.extra.as_deref().is_none_or(says_nothing)
    }

    fn forget(&mut self, _: &[u8], cell: Self::Cell, rows: &mut Rows) {
        cell.abandon(rows);
    }

    fn shadows(cell: &Self::Cell, suffix: &[u8]) -> bool {
        let marks = read_key(suffix).ok().and_then(|key| cell.marks(&key));
        cell.extra.as_ref().is_some_and(|extra| extra.wiped) || marks.is_some_and(|marks| marks.has(Marks::UNSTORED))
    }

    fn sample(&self, _: &[u8], cell: &Self::Cell, scratch: &mut Vec<u8>) -> Option<Sample> {
        let (key, element) = cell.live.iter().next_back()?;
        let value = self.format.sample(&element.value, scratch)?;
        key.write(scratch);
        let key_heap = memory::retained_by(|| key.clone()).unwrap_or(scratch.len() - value.encoded);
        Some(Sample { heap: value.heap + key_heap, encoded: scratch.len() })
    }

    fn expire(&self, cell: &mut Self::Cell, row: Option<(&[u8], &[u8])>, at: Moment, rows: &mut Rows) -> Result<bool> {
        let mut span = Span::ALL;
        if let Some((suffix, row)) = row {
            let key = read_key::<K>(suffix)?;
            span = Span::of(&(&key..=&key));
            if cell.is_unknown(&key) {
                cell.adopt(key, self.format.read(row, rows)?, rows);
            }
        }
        let due = cell.live.range(&span).filter(|(_, element)| at.is_due(element.expiry));
        let due: Vec<_> = due.map(|(key, element)| (key.clone(), at.sees(element.expiry))).collect();
        for (key, lives) in &due {
            if *lives {
                cell.renew(key, at, rows);
            } else {
                cell.remove(key, rows);
            }
        }
        Ok(!due.is_empty())
    }
}

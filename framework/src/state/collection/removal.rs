//! Removes elements from collections that may be partly in the store.

use super::paging::PAGE_ROWS;
use super::{Collections, OrderedKey, Span};
use crate::Result;
use crate::state::cache::Cache;
use crate::state::{Direction, EntryId, Scope, Store};

impl<K: OrderedKey, V: 'static> Cache<Collections<K, V>> {
    /// Removes an element that is in memory.
    #[inline]
    pub fn remove(&mut self, id: EntryId, key: &K, store: &mut Store) -> Option<V> {
        let (cell, rows) = self.change(id, store);
        let element = cell.remove(key, rows);
        self.release(id);
        element.map(|element| element.value)
    }

    /// Removes the element at one end.
    pub fn pop(&mut self, scope: &mut Scope<'_>, from: Direction) -> Result<Option<(K, V)>> {
        let (Some(id), moment) = (self.locate(scope)?, self.moment(scope)) else { return Ok(None) };
        let Some(key) = self.edge(id, Span::ALL, from, moment, scope.store)? else { return Ok(None) };
        Ok(self.remove(id, &key, scope.store).map(|value| (key, value)))
    }

    /// Removes all elements, and hands over those that have not expired.
    pub fn take_all(&mut self, scope: &mut Scope<'_>, mut visit: impl FnMut(K, V)) -> Result<()> {
        let (Some(id), moment) = (self.locate(scope)?, self.moment(scope)) else { return Ok(()) };
        self.load_all(id, &Span::ALL, scope.store)?;
        let (cell, rows) = self.change(id, scope.store);
        cell.drain(rows, |key, element| {
            if moment.sees(element.expiry) {
                visit(key, element.value);
            }
        });
        self.release(id);
        Ok(())
    }

    /// Removes all elements. Those of a large collection are not read.
    pub fn clear(&mut self, scope: &mut Scope<'_>) -> Result<()> {
        let Some(id) = self.locate(scope)? else { return Ok(()) };
        // Deleting a prefix is slow to replay, so it is kept for collections of more than a page.
        if let Some(mut gap) = self.cell(id).gap().cloned() {
            self.next_part(id, &mut gap, Direction::Forward, PAGE_ROWS, true, scope.store)?;
        }
        let (cell, rows) = self.change(id, scope.store);
        if cell.gap().is_some() {
            std::mem::take(cell).abandon(rows);
            cell.extra.get_or_insert_default().wiped = true;
        }
        cell.drain(rows, |_, _| {});
        self.release(id);
        Ok(())
    }
}

//! Reads of collections that may be partly in the store.

use super::elements::{Elements, Extra};
use super::span::{Cut, Side, Span};
use super::{Collections, OrderedKey, read_key};
use crate::state::cache::Cache;
use crate::state::ttl::Moment;
use crate::state::{Access, Direction, EntryId, Scope, Store};
use crate::{Error, Result};

pub(super) const PAGE_ROWS: usize = 512;
/// What a point read brings in of a collection not yet seen, in the hope that this is all of it.
const FIRST_PAGE_ROWS: usize = 32;
/// A scan leaves what it read in memory only while the collection is smaller than this.
const RESIDENT_ROWS: usize = 2048;

impl<K: OrderedKey, V: 'static> Cache<Collections<K, V>> {
    /// The current key's collection, if it may have one.
    #[inline]
    pub fn locate(&mut self, scope: &mut Scope<'_>) -> Result<Option<EntryId>> {
        self.find(self.key_in(scope), scope.store)
    }

    /// Makes sure that the collection in memory speaks for `key`.
    #[inline]
    pub fn fetch(&mut self, id: EntryId, key: &K, store: &mut Store) -> Result<()> {
        if self.cell(id).is_unknown(key) { self.fetch_row(id, key, store) } else { Ok(()) }
    }

    fn fetch_row(&mut self, id: EntryId, key: &K, store: &mut Store) -> Result<()> {
        if self.cell(id).gap() == Some(&Span::ALL) {
            self.next_part(id, &mut Span::ALL.clone(), Direction::Forward, FIRST_PAGE_ROWS, true, store)?;
            return self.fetch(id, key, store);
        }
        let slot = self.table.slot_mut(id);
        key.write(self.rows.start_key(&slot.key));
        let mut found = None;
        let read =
            store.get(&[&self.rows.key], false, &mut |_, row, _| found = Some(self.kind.format.read(row, &self.rows)));
        if let Some(element) = store.noting_fault(read.and(found.transpose()))? {
            slot.cell.adopt(key.clone(), element, &mut self.rows);
        }
        Ok(())
    }

    /// Takes a part off the near end of `left`, all of whose elements are then in memory. With `keep`, they will stay.
    pub(super) fn next_part(
        &mut self,
        id: EntryId,
        left: &mut Span<K>,
        direction: Direction,
        rows: usize,
        keep: bool,
        store: &Store,
    ) -> Result<Span<K>> {
        let slot = self.table.slot_mut(id);
        let Some(unknown) = slot.cell.gap().map(|gap| gap.overlap(left)).filter(|unknown| !unknown.is_empty()) else {
            return Ok(left.split_off(left.far(direction).clone(), direction));
        };
        if unknown.near(direction) != left.near(direction) {
            return Ok(left.split_off(unknown.near(direction).clone(), direction));
        }
        let prefix = self.rows.start_key(&slot.key).clone();
        let page = store.page(&unknown.start.row_key(&prefix), &unknown.end.row_key(&prefix), direction, rows);
        let page = store.noting_fault(page)?;
        for (row_key, row) in &page.rows {
            let key = read_key(&row_key[prefix.len()..])?;
            if slot.cell.marks(&key).is_none() {
                slot.cell.adopt(key, store.noting_fault(self.kind.format.read(row, &self.rows))?, &mut self.rows);
            }
        }
        let side = if direction == Direction::Forward { Side::After } else { Side::Before };
        let reached = page.reached.map(|row_key| read_key(&row_key[prefix.len()..])).transpose()?;
        let part = left.split_off(reached.map_or(unknown.far(direction).clone(), |key| Cut::At(key, side)), direction);
        if keep && let Some(extra) = &mut slot.cell.extra {
            extra.narrow_gap(&part);
        }
        Ok(part)
    }

    /// Brings all of `span` into memory.
    pub(super) fn load_all(&mut self, id: EntryId, span: &Span<K>, store: &Store) -> Result<()> {
        let mut left = span.clone();
        while !left.is_empty() {
            self.next_part(id, &mut left, Direction::Forward, PAGE_ROWS, true, store)?;
        }
        Ok(())
    }

    /// The key nearest to one end of `span`, of those whose elements `moment` sees.
    #[inline]
    pub fn edge(
        &mut self,
        id: EntryId,
        span: Span<K>,
        from: Direction,
        moment: Moment,
        store: &Store,
    ) -> Result<Option<K>> {
        let nearest = |cell: &Elements<K, V>, part: &Span<K>| {
            let mut seen = cell.live.range(part).filter(|(_, element)| moment.sees(element.expiry));
            from.next(&mut seen).map(|(key, _)| key.clone())
        };
        if self.cell(id).gap().is_none() {
            return Ok(nearest(self.cell(id), &span));
        }
        // An append to a cold list needs one row, and a queue that is being emptied needs them all.
        let emptied = self.cell(id).extra.as_ref().map_or(0, |extra| extra.removed.len());
        let (mut left, mut rows) = (span, emptied.clamp(2, PAGE_ROWS));
        while !left.is_empty() {
            let part = self.next_part(id, &mut left, from, rows, true, store)?;
            if let Some(key) = nearest(self.cell(id), &part) {
                return Ok(Some(key));
            }
            rows = (rows * 4).min(PAGE_ROWS);
        }
        Ok(None)
    }

    /// The elements in `span`, all in memory at once.
    #[inline]
    pub fn elements<'s>(
        &'s mut self,
        scope: &mut Scope<'_>,
        span: &Span<K>,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s K, &'s V)> + use<'s, K, V>> {
        let (id, moment) = (self.locate(scope)?, self.moment(scope));
        let mut entries = super::sorted::Entries::Flat([].iter());
        if let Some(id) = id {
            if self.cell(id).gap().is_some() {
                self.load_all(id, span, scope.store)?;
            }
            if moment.reads_refresh {
                self.refresh(id, span, moment, scope.store);
            }
            entries = self.cell(id).live.range(span);
        }
        Ok(entries.filter(move |(_, element)| moment.sees(element.expiry)).map(|(key, element)| (key, &element.value)))
    }

    /// Starts the lifetime of the elements in `span` again.
    pub fn refresh(&mut self, id: EntryId, span: &Span<K>, moment: Moment, store: &mut Store) {
        let (cell, rows) = self.change(id, store);
        let seen = cell.live.range(span).filter(|(_, element)| moment.sees(element.expiry));
        for key in seen.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            cell.renew(&key, moment, rows);
        }
    }

    /// Visits the elements in `span` until `visit` returns false, holding only a page more than before in memory.
    pub fn scan<'a, A: Access<'a>, E: From<Error>>(
        &mut self,
        ctx: &mut A,
        mut left: Span<K>,
        direction: Direction,
        moment: Moment,
        mut visit: impl FnMut(&K, &V, &mut A) -> Result<bool, E>,
    ) -> Result<(), E> {
        let Some(id) = self.locate(ctx.scope())? else { return Ok(()) };
        let mut rows = FIRST_PAGE_ROWS;
        while !left.is_empty() {
            let keep = self.cell(id).live.len() < RESIDENT_ROWS;
            let mut part = self.next_part(id, &mut left, direction, rows, keep, ctx.scope().store)?;
            let mut seen = self.cell(id).live.range(&part).filter(|(_, element)| moment.sees(element.expiry));
            while let Some((key, element)) = direction.next(&mut seen) {
                if !visit(key, &element.value, ctx)? {
                    let side = if direction == Direction::Forward { Side::After } else { Side::Before };
                    part = part.split_off(Cut::At(key.clone(), side), direction);
                    left.end = Cut::Start;
                    break;
                }
            }
            if moment.reads_refresh {
                self.refresh(id, &part, moment, ctx.scope().store);
            } else if !keep {
                self.unload(id, &part);
            }
            rows = PAGE_ROWS;
        }
        Ok(())
    }

    /// Drops the unchanged elements in `span` that are also in the gap.
    fn unload(&mut self, id: EntryId, span: &Span<K>) {
        let cell = &mut self.table.slot_mut(id).cell;
        let Some(span) = cell.gap().map(|gap| gap.overlap(span)) else { return };
        let clean = cell.live.range(&span).filter(|(_, element)| !element.marks.is_owed_to(super::Goal::Store));
        for key in clean.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            cell.live.remove(&key);
            self.rows.items -= 1;
        }
    }

    /// The number of elements. Counting them does not refresh them.
    pub fn count(&mut self, scope: &mut Scope<'_>) -> Result<usize> {
        let (Some(id), moment) = (self.locate(scope)?, self.moment(scope)) else { return Ok(0) };
        if self.options.ttl.is_none() && self.cell(id).gap().is_none() {
            return Ok(self.cell(id).live.len());
        }
        let mut count = 0;
        self.scan(scope, Span::ALL, Direction::Forward, Moment { reads_refresh: false, ..moment }, |_, _, _| {
            count += 1;
            Ok::<_, Error>(true)
        })?;
        Ok(count)
    }

    pub fn is_empty(&mut self, scope: &mut Scope<'_>) -> Result<bool> {
        let (Some(id), moment) = (self.locate(scope)?, self.moment(scope)) else { return Ok(true) };
        Ok(self.edge(id, Span::ALL, Direction::Forward, moment, scope.store)?.is_none())
    }
}

impl<K: OrderedKey> Extra<K> {
    /// A gap is one range, so only a part at either end of it makes it smaller.
    fn narrow_gap(&mut self, loaded: &Span<K>) {
        let Some(gap) = &mut self.gap else { return };
        if gap.start == loaded.start {
            gap.start = loaded.end.clone();
        } else if gap.end == loaded.end {
            gap.end = loaded.start.clone();
        }
        self.gap.take_if(|gap| gap.is_empty());
    }
}

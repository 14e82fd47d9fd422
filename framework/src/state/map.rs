use std::ops::RangeBounds;

use super::cache::Cache;
use super::collection::{Collections, Span};
use super::options::handle_options;
use super::ttl::{Moment, NEVER};
use super::{Access, Direction, EntryId, OrderedKey, Scope};
use crate::codec::Codec;
use crate::{Error, Result};

/// An ordered map for each key. It may be larger than memory.
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{MapState, Sandbox};
///
/// let mut sandbox = Sandbox::new(|| MapState::<i64, u32>::new("by-day", Json))?;
/// let (by_day, ctx) = &mut sandbox.key(b"ana");
/// for day in [3, -1, 3, 8] {
///     *by_day.or_default(ctx, day)? += 1;
/// }
/// assert!(by_day.range(ctx, ..5)?.eq([(&-1, &1), (&3, &2)]));
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct MapState<K: OrderedKey, V: 'static>(Cache<Collections<K, V>>);

handle_options!(impl[K: OrderedKey, V: 'static] MapState<K, V>, V, 0);

impl<K: OrderedKey, V: 'static> MapState<K, V> {
    /// Declares a state. The name, which must be unique in its step, is what the state is stored under.
    pub fn new(name: impl Into<String>, codec: impl Codec<V>) -> Self {
        Self(Cache::of_collections(name.into(), codec, || format!("map by {}", K::name())))
    }

    /// The current key's map, if it may have one, with `key` in memory if it is there.
    #[inline]
    fn locate(&mut self, scope: &mut Scope<'_>, key: &K) -> Result<(Option<EntryId>, Moment)> {
        let id = self.0.locate(scope)?;
        if let Some(id) = id {
            self.0.fetch(id, key, scope.store)?;
        }
        Ok((id, self.0.moment(scope)))
    }

    /// The value under `key`.
    #[inline]
    pub fn get<'a>(&mut self, ctx: &mut impl Access<'a>, key: &K) -> Result<Option<&V>> {
        if self.0.moment(ctx.scope()).reads_refresh {
            return Ok(self.get_mut(ctx, key)?.map(|value| &*value));
        }
        let (id, moment) = self.locate(ctx.scope(), key)?;
        Ok(id.and_then(|id| self.0.cell(id).get(key, moment)).map(|(_, value)| value))
    }

    /// Whether there is a value under `key`.
    #[inline]
    pub fn contains_key<'a>(&mut self, ctx: &mut impl Access<'a>, key: &K) -> Result<bool> {
        Ok(self.get(ctx, key)?.is_some())
    }

    /// The value under `key`, to be changed in place.
    #[inline]
    pub fn get_mut<'a>(&mut self, ctx: &mut impl Access<'a>, key: &K) -> Result<Option<&mut V>> {
        let (id, moment) = self.locate(ctx.scope(), key)?;
        let Some(id) = id.filter(|&id| self.0.cell(id).get(key, moment).is_some()) else { return Ok(None) };
        let (cell, rows) = self.0.change(id, ctx.scope().store);
        Ok(cell.renew(key, moment, rows))
    }

    /// The value under `key`, to be changed in place. If there is none, `make` gives the first.
    #[inline]
    pub fn or_insert_with<'a>(
        &mut self,
        ctx: &mut impl Access<'a>,
        key: K,
        make: impl FnOnce() -> V,
    ) -> Result<&mut V> {
        let scope = ctx.scope();
        let (id, moment) = (self.0.entry(self.0.key_in(scope), scope.store)?, self.0.moment(scope));
        self.0.fetch(id, &key, scope.store)?;
        if self.0.cell(id).get(&key, moment).is_none() {
            return self.put(id, scope, key, make());
        }
        let (cell, rows) = self.0.change(id, scope.store);
        Ok(cell.renew(&key, moment, rows).expect("it was just seen"))
    }

    /// The value under `key`, to be changed in place. If there is none, it starts as the default.
    #[inline]
    pub fn or_default<'a>(&mut self, ctx: &mut impl Access<'a>, key: K) -> Result<&mut V>
    where
        V: Default,
    {
        self.or_insert_with(ctx, key, V::default)
    }

    /// Sets the value under `key`. Without a TTL, the old one is not read.
    #[inline]
    pub fn insert<'a>(&mut self, ctx: &mut impl Access<'a>, key: K, value: V) -> Result<()> {
        let scope = ctx.scope();
        let id = self.0.entry(self.0.key_in(scope), scope.store)?;
        // The new expiry depends on the old one, and must not depend on whether that was cached.
        if self.0.moment(scope).expiry != NEVER {
            self.0.fetch(id, &key, scope.store)?;
        }
        self.put(id, scope, key, value).map(drop)
    }

    #[inline]
    fn put(&mut self, id: EntryId, scope: &mut Scope<'_>, key: K, value: V) -> Result<&mut V> {
        let (moment, is_new) = (self.0.moment(scope), self.0.cell(id).live.get(&key).is_none());
        if is_new {
            self.0.rows.key.clear();
            key.write(&mut self.0.rows.key);
            self.0.check_key(&self.0.rows.key)?;
        }
        let (cell, rows) = self.0.change(id, scope.store);
        if is_new {
            return Ok(cell.add(key, value, moment, rows));
        }
        let held = cell.renew(&key, moment, rows).expect("it was just found");
        *held = value;
        Ok(held)
    }

    /// Removes the value under `key` and returns it.
    #[inline]
    pub fn remove<'a>(&mut self, ctx: &mut impl Access<'a>, key: &K) -> Result<Option<V>> {
        let (id, moment) = self.locate(ctx.scope(), key)?;
        let id = id.filter(|&id| self.0.cell(id).get(key, moment).is_some());
        Ok(id.and_then(|id| self.0.remove(id, key, ctx.scope().store)))
    }

    /// The entry with the least key.
    pub fn first<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<(&K, &V)>> {
        self.first_in(ctx, ..)
    }

    /// The entry with the greatest key.
    pub fn last<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<(&K, &V)>> {
        self.last_in(ctx, ..)
    }

    /// The entry with the least key in `range`.
    pub fn first_in<'a>(&mut self, ctx: &mut impl Access<'a>, range: impl RangeBounds<K>) -> Result<Option<(&K, &V)>> {
        self.nearest(ctx.scope(), Span::of(&range), Direction::Forward)
    }

    /// The entry with the greatest key in `range`.
    pub fn last_in<'a>(&mut self, ctx: &mut impl Access<'a>, range: impl RangeBounds<K>) -> Result<Option<(&K, &V)>> {
        self.nearest(ctx.scope(), Span::of(&range), Direction::Backward)
    }

    fn nearest(&mut self, scope: &mut Scope<'_>, span: Span<K>, from: Direction) -> Result<Option<(&K, &V)>> {
        let (Some(id), moment) = (self.0.locate(scope)?, self.0.moment(scope)) else { return Ok(None) };
        let Some(key) = self.0.edge(id, span, from, moment, scope.store)? else { return Ok(None) };
        if moment.reads_refresh {
            let (cell, rows) = self.0.change(id, scope.store);
            cell.renew(&key, moment, rows);
        }
        Ok(self.0.cell(id).get(&key, moment))
    }

    /// Removes the entry with the least key and returns it.
    pub fn pop_first<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<(K, V)>> {
        self.0.pop(ctx.scope(), Direction::Forward)
    }

    /// Removes the entry with the greatest key and returns it.
    pub fn pop_last<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<(K, V)>> {
        self.0.pop(ctx.scope(), Direction::Backward)
    }

    /// The entries in order, all in memory at once. For a map that may be large, use [`scan`](Self::scan).
    #[inline]
    pub fn iter<'s, 'a, A: Access<'a>>(
        &'s mut self,
        ctx: &mut A,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s K, &'s V)> + use<'s, A, K, V>> {
        self.0.elements(ctx.scope(), &Span::ALL)
    }

    /// The entries in `range`, in order, all in memory at once. A range that ends before it starts is empty.
    #[inline]
    pub fn range<'s, 'a, A: Access<'a>, R: RangeBounds<K>>(
        &'s mut self,
        ctx: &mut A,
        range: R,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s K, &'s V)> + use<'s, A, R, K, V>> {
        self.0.elements(ctx.scope(), &Span::of(&range))
    }

    /// Visits the entries in `range` until `visit` returns false or fails, reading a page at a time. `visit` is lent
    /// the context, so that it can emit.
    pub fn scan<'a, A: Access<'a>, E: From<Error>>(
        &mut self,
        ctx: &mut A,
        range: impl RangeBounds<K>,
        direction: Direction,
        visit: impl FnMut(&K, &V, &mut A) -> Result<bool, E>,
    ) -> Result<(), E> {
        let moment = self.0.moment(ctx.scope());
        self.0.scan(ctx, Span::of(&range), direction, moment, visit)
    }

    /// The number of entries. They have to be counted if the map has a TTL or is not all in memory.
    pub fn len<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<usize> {
        self.0.count(ctx.scope())
    }

    /// Whether the current key's map has no entries.
    pub fn is_empty<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<bool> {
        self.0.is_empty(ctx.scope())
    }

    /// Removes all entries and returns them in order.
    pub fn take<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Vec<(K, V)>> {
        let mut entries = Vec::new();
        self.0.take_all(ctx.scope(), |key, value| entries.push((key, value)))?;
        Ok(entries)
    }

    /// Removes all entries.
    pub fn clear<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<()> {
        self.0.clear(ctx.scope())
    }
}

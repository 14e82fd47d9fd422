use super::cache::Cache;
use super::collection::{Collections, Span};
use super::options::handle_options;
use super::ttl::{Moment, NEVER};
use super::{Access, Direction};
use crate::codec::Codec;
use crate::{Error, Result, Timestamp};

/// A list for each key, in the order of appending. It may be larger than memory.
///
/// ```
/// use tidegate::codec::Text;
/// use tidegate::state::{ListState, Sandbox};
///
/// let mut sandbox = Sandbox::new(|| ListState::new("pages", Text))?;
/// let (pages, ctx) = &mut sandbox.key(b"ana");
/// pages.push(ctx, "/".to_owned())?;
/// pages.push(ctx, "/cart".to_owned())?;
/// assert!(pages.iter(ctx)?.eq(["/", "/cart"]));
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct ListState<T: 'static>(Cache<Collections<u64, T>>);

handle_options!(impl[T: 'static] ListState<T>, T, 0);

impl<T: 'static> ListState<T> {
    /// Declares a state. The name, which must be unique in its step, is what the state is stored under.
    pub fn new(name: impl Into<String>, codec: impl Codec<T>) -> Self {
        Self(Cache::of_collections(name.into(), codec, || "list".into()))
    }

    /// Appends an item to the current key's list.
    #[inline]
    pub fn push<'a>(&mut self, ctx: &mut impl Access<'a>, item: T) -> Result<()> {
        self.extend(ctx, [item])
    }

    /// Appends items to the current key's list.
    #[inline]
    pub fn extend<'a>(&mut self, ctx: &mut impl Access<'a>, items: impl IntoIterator<Item = T>) -> Result<()> {
        let scope = ctx.scope();
        let (id, moment) = (self.0.entry(self.0.key_in(scope), scope.store)?, self.0.moment(scope));
        let even_expired = Moment { now: Timestamp::MIN, ..moment };
        let last = self.0.edge(id, Span::ALL, Direction::Backward, even_expired, scope.store)?;
        let (cell, rows) = self.0.change(id, scope.store);
        for (index, item) in (last.map_or(0, |last| last + 1)..).zip(items) {
            cell.add(index, item, moment, rows);
        }
        Ok(())
    }

    /// The items, all in memory at once. For a list that may be large, use [`for_each`](Self::for_each).
    #[inline]
    pub fn iter<'s, 'a, A: Access<'a>>(
        &'s mut self,
        ctx: &mut A,
    ) -> Result<impl DoubleEndedIterator<Item = &'s T> + use<'s, A, T>> {
        Ok(self.0.elements(ctx.scope(), &Span::ALL)?.map(|(_, item)| item))
    }

    /// Visits the items in order, reading a page at a time. `visit` is lent the context, so that it can emit.
    pub fn for_each<'a, A: Access<'a>>(&mut self, ctx: &mut A, mut visit: impl FnMut(&T, &mut A)) -> Result<()> {
        self.scan(ctx, |item, ctx| {
            visit(item, ctx);
            Ok(true)
        })
    }

    /// Like [`for_each`](Self::for_each), but stops when `visit` returns false or fails.
    pub fn scan<'a, A: Access<'a>, E: From<Error>>(
        &mut self,
        ctx: &mut A,
        mut visit: impl FnMut(&T, &mut A) -> Result<bool, E>,
    ) -> Result<(), E> {
        let moment = self.0.moment(ctx.scope());
        self.0.scan(ctx, Span::ALL, Direction::Forward, moment, |_, item, ctx| visit(item, ctx))
    }

    /// The number of items. With a TTL they have to be counted.
    pub fn len<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<usize> {
        let scope = ctx.scope();
        let (Some(id), moment) = (self.0.locate(scope)?, self.0.moment(scope)) else { return Ok(0) };
        let Some(first) = self.0.edge(id, Span::ALL, Direction::Forward, moment, scope.store)? else { return Ok(0) };
        // Only expiry leaves holes among the indexes.
        if moment.expiry == NEVER && self.0.cell(id).live.get(&first).is_some_and(|(_, item)| item.expiry == NEVER) {
            let last = self.0.edge(id, Span::ALL, Direction::Backward, moment, scope.store)?;
            return Ok((last.unwrap_or(first) - first + 1) as usize);
        }
        self.0.count(scope)
    }

    /// Whether the current key's list has no items.
    pub fn is_empty<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<bool> {
        self.0.is_empty(ctx.scope())
    }

    /// Removes the oldest item and returns it.
    pub fn pop_front<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<T>> {
        Ok(self.0.pop(ctx.scope(), Direction::Forward)?.map(|(_, item)| item))
    }

    /// Removes all items and returns them.
    pub fn take<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.0.take_all(ctx.scope(), |_, item| items.push(item))?;
        Ok(items)
    }

    /// Removes all items.
    pub fn clear<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<()> {
        self.0.clear(ctx.scope())
    }
}

use super::cache::{Cache, Goal, Kind, Marks, Rows, Sample};
use super::format::Format;
use super::options::handle_options;
use super::portable::CheckValue;
use super::ttl::{Moment, NEVER};
use super::{Access, Store};
use crate::codec::Codec;
use crate::{Result, Timestamp};

/// One value for each key.
///
/// Reading changes nothing. A changed value is encoded whole, so keep large collections in a
/// [`ListState`](super::ListState) or a [`MapState`](super::MapState).
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{Sandbox, ValueState};
///
/// let mut sandbox = Sandbox::new(|| ValueState::<u64>::new("visits", Json))?;
/// let (visits, ctx) = &mut sandbox.key(b"ana");
/// *visits.or_default(ctx)? += 1;
/// assert_eq!(visits.get(ctx)?, Some(&1));
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct ValueState<T: 'static>(pub(super) Cache<Values<T>>);

handle_options!(impl[T: 'static] ValueState<T>, T, 0);

impl<T: 'static> ValueState<T> {
    /// Declares a state. The name, which must be unique in its step, is what the state is stored under.
    pub fn new(name: impl Into<String>, codec: impl Codec<T>) -> Self {
        Self(Cache::of_kind(name.into(), Values { format: Format::new(codec) }))
    }

    /// The current key's value.
    #[inline]
    pub fn get<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<&T>> {
        let scope = ctx.scope();
        let moment = self.0.moment(scope);
        if moment.reads_refresh {
            return Ok(self.get_mut(scope)?.map(|value| &*value));
        }
        let id = self.0.find(self.0.key_in(scope), scope.store)?;
        Ok(id.and_then(|id| self.0.cell(id).seen_at(moment)))
    }

    /// The current key's value, to be changed in place.
    #[inline]
    pub fn get_mut<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<&mut T>> {
        let scope = ctx.scope();
        let moment = self.0.moment(scope);
        let id = self.0.find(self.0.key_in(scope), scope.store)?;
        let Some(id) = id.filter(|&id| self.0.cell(id).seen_at(moment).is_some()) else { return Ok(None) };
        let (cell, rows) = self.0.change(id, scope.store);
        cell.renew(moment, rows);
        Ok(cell.value.as_mut())
    }

    /// The current key's value, to be changed in place. If there is none, `make` gives the first.
    #[inline]
    pub fn or_insert_with<'a>(&mut self, ctx: &mut impl Access<'a>, make: impl FnOnce() -> T) -> Result<&mut T> {
        let scope = ctx.scope();
        let moment = self.0.moment(scope);
        let id = self.0.entry(self.0.key_in(scope), scope.store)?;
        let (cell, rows) = self.0.change(id, scope.store);
        if cell.seen_at(moment).is_none() {
            return Ok(cell.put(make(), moment, rows));
        }
        cell.renew(moment, rows);
        Ok(cell.value.as_mut().expect("it was just seen"))
    }

    /// The current key's value, to be changed in place. If there is none, it starts as the default.
    #[inline]
    pub fn or_default<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<&mut T>
    where
        T: Default,
    {
        self.or_insert_with(ctx, T::default)
    }

    /// Replaces the current key's value. Without a TTL, the old one is not read.
    #[inline]
    pub fn set<'a>(&mut self, ctx: &mut impl Access<'a>, value: T) -> Result<()> {
        let scope = ctx.scope();
        let (key, moment) = (self.0.key_in(scope), self.0.moment(scope));
        // The new expiry depends on the old one, and must not depend on whether that was cached.
        let id = match moment.expiry {
            NEVER => self.0.entry_unread(key, Cell::unknown)?,
            _ => self.0.entry(key, scope.store)?,
        };
        let (cell, rows) = self.0.change(id, scope.store);
        cell.put(value, moment, rows);
        Ok(())
    }

    /// Removes the current key's value and returns it.
    #[inline]
    pub fn take<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<T>> {
        let scope = ctx.scope();
        let moment = self.0.moment(scope);
        let id = self.0.find(self.0.key_in(scope), scope.store)?;
        let Some(id) = id.filter(|&id| self.0.cell(id).seen_at(moment).is_some()) else { return Ok(None) };
        let (cell, rows) = self.0.change(id, scope.store);
        let value = cell.take(rows);
        self.0.release(id);
        Ok(value)
    }

    /// Removes the current key's value, without reading it.
    #[inline]
    pub fn clear<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<()> {
        let scope = ctx.scope();
        let id = self.0.entry_unread(self.0.key_in(scope), Cell::unknown)?;
        let (cell, rows) = self.0.change(id, scope.store);
        cell.take(rows);
        self.0.release(id);
        Ok(())
    }
}

pub struct Cell<T> {
    value: Option<T>,
    expiry: Timestamp,
    marks: Marks,
}

impl<T> Default for Cell<T> {
    fn default() -> Self {
        Self { value: None, expiry: NEVER, marks: Marks::default() }
    }
}

impl<T> Cell<T> {
    fn unknown() -> Self {
        Self { marks: Marks::STORED, ..Self::default() }
    }

    #[inline]
    fn seen_at(&self, moment: Moment) -> Option<&T> {
        self.value.as_ref().filter(|_| moment.sees(self.expiry))
    }

    #[inline]
    fn renew(&mut self, moment: Moment, rows: &mut Rows) {
        self.expiry = moment.renew(self.expiry);
        rows.changed(&mut self.marks);
    }

    #[inline]
    fn put(&mut self, value: T, moment: Moment, rows: &mut Rows) -> &mut T {
        rows.items += usize::from(self.value.is_none());
        self.renew(moment, rows);
        self.value.insert(value)
    }

    #[inline]
    fn take(&mut self, rows: &mut Rows) -> Option<T> {
        rows.items -= usize::from(self.value.is_some());
        rows.deleted(&mut self.marks);
        self.expiry = NEVER;
        self.value.take()
    }
}

pub struct Values<T> {
    pub format: Format<T>,
}

impl<T: 'static> Kind for Values<T> {
    type Cell = Cell<T>;
    const ITEM_BYTES: usize = 0;

    fn describe(&self) -> (String, &str, u32) {
        ("value".into(), self.format.codec.name(), self.format.version)
    }

    #[inline]
    fn warm(cell: &Cell<T>) {
        std::hint::black_box((cell.value.is_some(), cell.expiry));
    }

    fn check(&self) -> Option<CheckValue> {
        Some(self.format.check())
    }

    fn read(&mut self, _: &[u8], row: &[u8], rows: &mut Rows) -> Result<Cell<T>> {
        let (value, expiry) = self.format.read(row, rows)?;
        rows.items += 1;
        Ok(Cell { value: Some(value), expiry, marks: Marks::STORED })
    }

    #[inline]
    fn write(&self, key: &[u8], cell: &mut Cell<T>, goal: Goal, rows: &mut Rows, store: &mut Store) -> Result<()> {
        if !cell.marks.is_owed_to(goal) {
            return Ok(());
        }
        rows.start_key(key);
        self.format.write(cell.value.as_ref().map(|value| (value, cell.expiry)), &mut cell.marks, goal, rows, store)
    }

    #[inline]
    fn is_void(cell: &Cell<T>) -> bool {
        cell.value.is_none() && cell.marks == Marks::default()
    }

    fn forget(&mut self, _: &[u8], cell: Cell<T>, rows: &mut Rows) {
        rows.items -= usize::from(cell.value.is_some());
        rows.abandoned(cell.marks);
    }

    fn shadows(cell: &Cell<T>, _: &[u8]) -> bool {
        cell.marks.has(Marks::UNSTORED)
    }

    fn sample(&self, _: &[u8], cell: &Cell<T>, scratch: &mut Vec<u8>) -> Option<Sample> {
        self.format.sample(cell.value.as_ref()?, scratch)
    }

    fn expire(&self, cell: &mut Cell<T>, _: Option<(&[u8], &[u8])>, moment: Moment, rows: &mut Rows) -> Result<bool> {
        let is_due = cell.value.is_some() && moment.is_due(cell.expiry);
        if is_due && moment.sees(cell.expiry) {
            cell.renew(moment, rows);
        } else if is_due {
            cell.take(rows);
        }
        Ok(is_due)
    }
}

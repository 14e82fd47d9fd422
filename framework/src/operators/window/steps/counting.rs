//! Runs windows of a number of records. A window's id is the number of the record that completes it.

use std::marker::PhantomData;

use super::keeper::{Ctx, Id, Keeper, Rows};
use super::shelf::{Shelf, Spot};
use crate::codec::Json;
use crate::operators::aggregate::Input;
use crate::state::ValueState;
use crate::window::{Counted, Firing, Window, Windowed};
use crate::{Aggregate, BoxError, Key, Process, Timestamp};

const TIMEOUT: &str = "timeout";

pub(crate) struct Counting<K, T, A: Aggregate<T>, S> {
    pub counted: Counted,
    pub keeper: Keeper<T, A, S>,
    pub key: PhantomData<fn(K)>,
}

/// How many records a key has had, and the latest of their timestamps.
type Seen = ValueState<(u64, Timestamp)>;

impl<K: Key, T: 'static, A: Aggregate<T>, S: Shelf<T, A::Total>> Process for Counting<K, T, A, S> {
    type Key = K;
    type In = T;
    type Out = Windowed<S::Out>;
    type State = (Seen, Rows<A::Total>, S::State);

    fn state(&self) -> Self::State {
        (ValueState::new("seen", Json), self.keeper.rows(), self.keeper.shelf.state())
    }

    fn on_record(
        &self,
        record: T,
        (seen, rows, shelf): &mut Self::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let (Counted { size, slide, timeout }, at) = (self.counted, ctx.timestamp());
        let so_far = seen.or_insert_with(ctx, || (0, at))?;
        *so_far = (so_far.0 + 1, so_far.1.max(at));
        let ((number, latest), input) = (*so_far, Input::Record(record));
        for last in (number.next_multiple_of(slide)..number + size).step_by(slide as usize) {
            let place = (id_of(last), id_of(last), Window { start: at, end: at.next() });
            self.keeper.add(&input, place, (rows, shelf), ctx, |_, _| Ok(()))?;
        }
        if number.is_multiple_of(slide) {
            self.close(id_of(number), true, rows, shelf, ctx)?;
            if size <= slide {
                seen.clear(ctx)?;
                return Ok(ctx.cancel_timer(TIMEOUT)?);
            }
        }
        Ok(timeout.map_or(Ok(()), |timeout| ctx.set_timer(TIMEOUT, latest + timeout))?)
    }

    fn on_timer(
        &self,
        _: &str,
        (seen, rows, shelf): &mut Self::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let mut has_news = seen.take(ctx)?.is_some_and(|(number, _)| !number.is_multiple_of(self.counted.slide));
        while let Some((&id, _)) = rows.first(ctx)? {
            self.close(id, std::mem::take(&mut has_news), rows, shelf, ctx)?;
        }
        Ok(())
    }

    fn after_failed_timer(
        &self,
        timer: &str,
        state: &mut Self::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        // Without its count, the key has no news to report.
        state.0.clear(ctx)?;
        self.on_timer(timer, state, ctx)
    }
}

impl<K: Key, T: 'static, A: Aggregate<T>, S: Shelf<T, A::Total>> Counting<K, T, A, S> {
    fn close(
        &self,
        id: Id,
        reports: bool,
        rows: &mut Rows<A::Total>,
        shelf: &mut S::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let spot = Spot { id, within: Window::ALL_TIME };
        if let Some(row) = rows.remove(ctx, &id)?.filter(|_| reports) {
            self.keeper.emit(row.into_result(Firing::Final), (ctx.timestamp(), spot), shelf, ctx)?;
        }
        self.keeper.shelf.clear(spot, shelf, ctx)
    }
}

fn id_of(last: u64) -> Id {
    (last.cast_signed(), 0)
}

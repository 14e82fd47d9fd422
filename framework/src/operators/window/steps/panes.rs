//! Runs tumbling and sliding windows that give only final results, at one update for each record.
//!
//! A pane is the total of the records that count for the same run of windows. A record that is late for only some of its
//! windows has a shorter run, and so a pane of its own. A window's result is the merger of the panes that reach it.
//! A key has one timer, for its next window, however many are open.

use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

use super::set_aside;
use crate::operators::Late;
use crate::operators::aggregate::Input;
use crate::state::{Direction, MapState};
use crate::window::kinds::{Grid, Span};
use crate::window::{Firing, Windowed};
use crate::{Aggregate, BoxError, Codec, Context, Error, Key, Process, Result, Timestamp};

pub(crate) struct Panes<K, T, A: Aggregate<T>> {
    pub grid: Grid,
    pub aggregate: Arc<A>,
    pub codec: Arc<dyn Codec<A::Total>>,
    pub late: Late<T>,
    pub key: PhantomData<fn(K)>,
}

impl<K: Key, T: 'static, A: Aggregate<T>> Process for Panes<K, T, A> {
    type Key = K;
    type In = Input<T, A::Total>;
    type Out = Windowed<A::Total>;
    /// By the ends of their first and last windows.
    type State = MapState<(i64, i64), A::Total>;

    fn state(&self) -> Self::State {
        MapState::new("panes", self.codec.clone())
    }

    fn on_record(
        &self,
        input: Self::In,
        panes: &mut Self::State,
        ctx: &mut Context<'_, K, Self::Out>,
    ) -> Result<(), BoxError> {
        let pane = match self.grid.span(ctx.timestamp(), ctx.source_watermark())? {
            Span::Ends { first, last } => (first, last),
            Span::Late => return set_aside(input, &self.late, ctx),
            Span::Between => return Ok(()),
        };
        if let Some(total) = panes.get_mut(ctx, &pane)? {
            return input.add_to(total, &*self.aggregate);
        }
        let is_earliest = panes.first(ctx)?.is_none_or(|(earliest, _)| pane.0 < earliest.0);
        panes.insert(ctx, pane, input.total(&*self.aggregate)?)?;
        Ok(if is_earliest { close_at(pane.0, ctx) } else { Ok(()) }?)
    }

    fn on_timer(&self, _: &str, panes: &mut Self::State, ctx: &mut Context<'_, K, Self::Out>) -> Result<(), BoxError> {
        let end = ctx.timestamp().next().as_millis();
        let mut sum = None;
        for (_, total) in panes.range(ctx, ..=(end, i64::MAX))? {
            match &mut sum {
                Some(sum) => self.aggregate.merge(sum, total)?,
                None => sum = Some(total.clone()),
            }
        }
        if let Some(value) = sum {
            ctx.emit(Windowed { window: self.grid.ending_at(end), firing: Firing::Final, value });
        }
        Ok(self.move_on(panes, ctx)?)
    }

    fn after_failed_timer(
        &self,
        _: &str,
        panes: &mut Self::State,
        ctx: &mut Context<'_, K, Self::Out>,
    ) -> Result<(), BoxError> {
        Ok(self.move_on(panes, ctx)?)
    }
}

impl<K: Key, T: 'static, A: Aggregate<T>> Panes<K, T, A> {
    /// Removes the panes that end with the window just closed, and sets the timer for the next that has any.
    fn move_on(
        &self,
        panes: &mut <Self as Process>::State,
        ctx: &mut Context<'_, K, Windowed<A::Total>>,
    ) -> Result<()> {
        let end = ctx.timestamp().next().as_millis();
        let (mut spent, mut next) = (SmallVec::<[_; 2]>::new(), None);
        panes.scan(ctx, .., Direction::Forward, |&(first, last), _, _| {
            if last == end {
                spent.push((first, last));
            } else {
                next.get_or_insert(first.max(end + self.grid.slide));
            }
            Ok::<_, Error>(first <= end)
        })?;
        spent.iter().try_for_each(|pane| panes.remove(ctx, pane).map(drop))?;
        next.map_or(Ok(()), |next| close_at(next, ctx))
    }
}

#[inline]
fn close_at<K: Key, Out>(end: i64, ctx: &mut Context<'_, K, Out>) -> Result<()> {
    ctx.set_timer("close", Timestamp::from_millis(end - 1))
}

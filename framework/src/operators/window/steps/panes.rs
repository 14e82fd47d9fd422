//! Runs sliding windows at one update for each record.
//!
//! A pane is the total of the records that count for the same run of windows. A record that is late for only some of its
//! windows has a shorter run, and so a pane of its own. A window's result is the merger of the panes that reach it.

use std::marker::PhantomData;
use std::sync::Arc;

use super::set_aside;
use crate::operators::Late;
use crate::operators::aggregate::Input;
use crate::state::MapState;
use crate::window::kinds::{Grid, Span};
use crate::window::{Firing, Windowed};
use crate::{Aggregate, BoxError, Codec, Context, Key, Process, Result, Timestamp};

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
        panes.insert(ctx, pane, input.total(&*self.aggregate)?)?;
        Ok(close_at(pane.0, ctx)?)
    }

    fn on_timer(&self, _: &str, panes: &mut Self::State, ctx: &mut Context<'_, K, Self::Out>) -> Result<(), BoxError> {
        let end = ctx.timestamp().as_millis() + 1;
        let (mut sum, mut spent, mut goes_on) = (None, Vec::new(), false);
        for (&pane, total) in panes.range(ctx, ..=(end, i64::MAX))? {
            if pane.1 > end {
                goes_on = true;
            } else {
                spent.push(pane);
            }
            match &mut sum {
                // It outlives its last window only if that window's timer failed.
                _ if pane.1 < end => {}
                Some(sum) => self.aggregate.merge(sum, total)?,
                None => sum = Some(total.clone()),
            }
        }
        spent.iter().try_for_each(|pane| panes.remove(ctx, pane).map(drop))?;
        if let Some(value) = sum {
            ctx.emit(Windowed { window: self.grid.ending_at(end), firing: Firing::Final, value });
        }
        if goes_on {
            close_at(end + self.grid.slide, ctx)?;
        }
        Ok(())
    }
}

fn close_at<K: Key, Out>(end: i64, ctx: &mut Context<'_, K, Out>) -> Result<()> {
    ctx.set_timer(format!("close {end}"), Timestamp::from_millis(end - 1))
}

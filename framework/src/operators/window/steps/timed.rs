//! Runs windows in event time, with a total for each.
//!
//! Each window has a timer for its closing, which moves on to the end of its allowed lateness, and may have one for
//! its trigger. No record is taken while a timer is due, so a window has given its on-time result exactly if the
//! step's watermark has closed it.

use std::marker::PhantomData;
use std::time::Duration;

use super::keeper::{Ctx, Id, Keeper, Row, Rows};
use super::shelf::{Shelf, Spot};
use super::{sessions, set_aside};
use crate::operators::Late;
use crate::operators::aggregate::Input;
use crate::window::kinds::{Layout, Span, in_range};
use crate::window::trigger::Alarm;
use crate::window::{Action, Firing, Trigger, TriggerContext, Window, Windowed};
use crate::{Aggregate, BoxError, Key, Process, Timestamp};

pub(crate) struct Timed<K, T, A: Aggregate<T>, S> {
    pub(in crate::operators::window) layout: Layout<T>,
    pub lateness: Duration,
    pub trigger: Option<Box<dyn Trigger<T>>>,
    pub late: Late<T>,
    pub keeper: Keeper<T, A, S>,
    pub key: PhantomData<fn(K)>,
}

type State<T, A, S> = (Rows<<A as Aggregate<T>>::Total>, <S as Shelf<T, <A as Aggregate<T>>::Total>>::State);

const CLOSE: &str = "close";
const TRIGGER: &str = "trigger";

fn timer(kind: &str, id: Id) -> String {
    format!("{kind} {} {}", id.0, id.1)
}

fn parse_timer(name: &str) -> Result<(&str, Id), BoxError> {
    let mut parts = name.split(' ');
    let mut part = || parts.next().ok_or("the timer is not a window's");
    Ok((part()?, (part()?.parse()?, part()?.parse()?)))
}

impl<K: Key, T: 'static, A: Aggregate<T>, S: Shelf<T, A::Total>> Process for Timed<K, T, A, S> {
    type Key = K;
    type In = Input<T, A::Total>;
    type Out = Windowed<S::Out>;
    type State = State<T, A, S>;

    fn state(&self) -> Self::State {
        (self.keeper.rows(), self.keeper.shelf.state())
    }

    #[inline]
    fn on_record(
        &self,
        input: Self::In,
        state: &mut Self::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let (at, expired) = (ctx.timestamp(), ctx.source_watermark() - self.lateness);
        let is_late = match &self.layout {
            Layout::Grid(grid) => match grid.span(at, expired)? {
                Span::Ends { first, last } => {
                    let ends = std::iter::successors(Some(first), |end| (*end < last).then_some(end + grid.slide));
                    self.add_to_each(&input, ends.map(|end| grid.ending_at(end)), state, ctx)?
                }
                Span::Late => true,
                Span::Between => false,
            },
            Layout::Calendar(periods) => self.add_to_each(&input, [periods.window(at)?], state, ctx)?,
            Layout::Assigned(assigner) => {
                let mut windows = assigner.assign(input.record().ok_or("combined records cannot be assigned")?, at)?;
                if let Some(Window { start, end }) = windows.iter().find(|window| window.start >= window.end) {
                    return Err(format!("a window from {start} to {end} is empty").into());
                }
                windows.sort_unstable();
                windows.dedup();
                !windows.is_empty() && self.add_to_each(&input, windows, state, ctx)?
            }
            Layout::Sessions(_) if at <= expired => true,
            Layout::Sessions(gap) => {
                let (earliest, latest) = input.reach(Timestamp::from_millis(in_range(at)?));
                let window = Window { start: earliest, end: latest + gap.after(input.record())? };
                let id = sessions::join(window, &mut state.0, &*self.keeper.aggregate, ctx, cancel_timers)?;
                self.add(&input, id, window, state, ctx).map(|()| false)?
            }
        };
        if is_late { set_aside(input, &self.late, ctx) } else { Ok(()) }
    }

    fn on_timer(&self, name: &str, state: &mut Self::State, ctx: &mut Ctx<'_, K, T, A, S>) -> Result<(), BoxError> {
        let (kind, id) = parse_timer(name)?;
        if kind == TRIGGER {
            let Some(row) = state.0.get_mut(ctx, &id)? else { return Ok(()) };
            row.progress.has_timer = false;
            let action = self.consult(id, row, ctx, |trigger, window| trigger.on_timer(window))?;
            // Timers fire in order, so this one may come before a closing that the watermark has also passed.
            let is_closed = ctx.watermark().min(ctx.timestamp()) >= self.layout.closes(row.window);
            return self.act(action, if is_closed { Firing::Update } else { Firing::Early }, id, state, ctx);
        }
        self.close(id, true, state, ctx)
    }

    fn after_failed_timer(
        &self,
        name: &str,
        state: &mut Self::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let (kind, id) = parse_timer(name)?;
        if kind == CLOSE {
            return self.close(id, false, state, ctx);
        }
        if let Some(row) = state.0.get_mut(ctx, &id)? {
            row.progress.has_timer = false;
        }
        Ok(())
    }
}

impl<K: Key, T: 'static, A: Aggregate<T>, S: Shelf<T, A::Total>> Timed<K, T, A, S> {
    fn close(
        &self,
        id: Id,
        reports: bool,
        state: &mut State<T, A, S>,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let Some(row) = state.0.get(ctx, &id)? else { return Ok(()) };
        let closes = self.layout.closes(row.window);
        if ctx.timestamp() < closes {
            Ok(ctx.set_timer(timer(CLOSE, id), closes)?)
        } else if ctx.timestamp() < closes + self.lateness {
            ctx.set_timer(timer(CLOSE, id), closes + self.lateness)?;
            self.act(if reports { Action::Fire } else { Action::Wait }, Firing::OnTime, id, state, ctx)
        } else {
            self.act(if reports { Action::FireAndPurge } else { Action::Purge }, Firing::Final, id, state, ctx)
        }
    }

    /// Returns whether the record was late for all of them.
    #[inline]
    fn add_to_each(
        &self,
        input: &Input<T, A::Total>,
        windows: impl IntoIterator<Item = Window>,
        state: &mut State<T, A, S>,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<bool, BoxError> {
        let (expired, mut is_late) = (ctx.source_watermark() - self.lateness, true);
        for window in windows.into_iter().filter(|window| window.end.previous() > expired) {
            is_late = false;
            let (start, end) = (window.start.as_millis(), window.end.as_millis());
            self.add(input, (start, end.wrapping_sub(start)), window, state, ctx)?;
        }
        Ok(is_late)
    }

    #[inline]
    fn add(
        &self,
        input: &Input<T, A::Total>,
        id: Id,
        window: Window,
        state: &mut State<T, A, S>,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let place = (id, self.spot(id, window).id, window);
        let (action, is_closed) = self.keeper.add(input, place, (&mut state.0, &mut state.1), ctx, |row, ctx| {
            let closes = self.layout.closes(row.window);
            let is_closed = closes <= ctx.watermark();
            // A session that has grown finds out when its timer fires, unless that is set for the end of its lateness.
            if row.progress.records == 1 || !self.lateness.is_zero() {
                ctx.set_timer(timer(CLOSE, id), if is_closed { closes + self.lateness } else { closes })?;
            }
            let action = match input.record() {
                Some(record) => self.consult(id, row, ctx, |trigger, window| trigger.on_record(record, window))?,
                None => Action::Wait,
            };
            Ok((action, is_closed))
        })?;
        match (action, is_closed) {
            (Action::Wait, false) => Ok(()),
            (Action::Wait, true) => self.act(Action::Fire, Firing::Update, id, state, ctx),
            (_, true) => self.act(action, Firing::Update, id, state, ctx),
            (_, false) => self.act(action, Firing::Early, id, state, ctx),
        }
    }

    #[inline]
    fn consult(
        &self,
        id: Id,
        row: &mut Row<A::Total>,
        ctx: &mut Ctx<'_, K, T, A, S>,
        ask: impl FnOnce(&dyn Trigger<T>, &mut TriggerContext<'_>) -> Result<Action, BoxError>,
    ) -> Result<Action, BoxError> {
        let Some(trigger) = &self.trigger else { return Ok(Action::Wait) };
        let (timestamp, watermark) = (ctx.timestamp(), ctx.watermark());
        let mut window =
            TriggerContext { window: row.window, timestamp, watermark, progress: &mut row.progress, alarm: None };
        let action = ask(&**trigger, &mut window)?;
        match window.alarm {
            Some(Alarm::At(at)) => ctx.set_timer(timer(TRIGGER, id), at)?,
            Some(Alarm::After(wait)) => ctx.set_wall_timer(timer(TRIGGER, id), wait)?,
            None => {}
        }
        Ok(action)
    }

    fn act(
        &self,
        action: Action,
        firing: Firing,
        id: Id,
        (rows, shelf): &mut State<T, A, S>,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let row = match action {
            Action::Wait => None,
            Action::Fire => rows.get_mut(ctx, &id)?.map(|row| {
                row.progress.unreported = 0;
                row.clone()
            }),
            Action::Purge | Action::FireAndPurge => rows.remove(ctx, &id)?,
        };
        let Some(row) = row else { return Ok(()) };
        let (spot, has_timer) = (self.spot(id, row.window), row.progress.has_timer);
        if action != Action::Purge {
            let is_dated_now = firing == Firing::Final || row.window.end == Timestamp::MAX;
            let at = if is_dated_now { ctx.timestamp() } else { self.layout.closes(row.window) };
            self.keeper.emit(row.into_result(firing), (at, spot), shelf, ctx)?;
        }
        if action != Action::Fire {
            self.keeper.shelf.clear(spot, shelf, ctx)?;
            if has_timer || firing != Firing::Final {
                cancel_timers(id, ctx)?;
            }
        }
        Ok(())
    }

    /// A key's sessions never overlap, so they share a shelf, and no record moves when they merge.
    #[inline]
    fn spot(&self, id: Id, window: Window) -> Spot {
        match self.layout {
            Layout::Sessions(_) => Spot { id: (0, 0), within: window },
            _ => Spot { id, within: Window::ALL_TIME },
        }
    }
}

fn cancel_timers<K: Key, Out>(id: Id, ctx: &mut crate::Context<'_, K, Out>) -> crate::Result<()> {
    ctx.cancel_timer(timer(CLOSE, id))?;
    ctx.cancel_timer(timer(TRIGGER, id))
}

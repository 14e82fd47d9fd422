//! Runs a process function in one task.

use std::cell::OnceCell;
use std::sync::Arc;

use super::context::{MAX_EMITTED, Parts};
use super::side_output::Sides;
use super::{Context, Process};
use crate::graph::Wiring;
use crate::log::Message;
use crate::operators::{Downstream, Meta, Push, Step, guard};
use crate::runtime::Effects;
use crate::state::{Declaration, Fired, Managed, Scope, States, Store, Timers, Times};
use crate::{BoxError, Error, ErrorKind, Result, Timestamp};

/// The state of this many timers is looked up together, as that of a batch of records is.
const TIMER_BATCH: usize = 128;

pub(super) struct ProcessStep<P: Process> {
    name: Arc<str>,
    function: Arc<P>,
    state: P::State,
    parts: Parts<P::Out>,
    next: Downstream<P::Out>,
    sides: Sides,
    /// The watermark of its inputs.
    incoming: Timestamp,
    /// The watermark that later steps have been given.
    passed_on: Timestamp,
    /// The timer that was taken, with the event time that its callback sees.
    due: Fired,
    /// How many of the next event-time timers have had their state prefetched.
    prefetched: usize,
}

fn parts<Out>() -> Parts<Out> {
    Parts {
        event_timers: Timers::new("(event-time timers)"),
        wall_timers: Timers::new("(wall-clock timers)"),
        emitted: Vec::new(),
        asides: Vec::new(),
        is_late: false,
        hides_origin: false,
    }
}

fn visit<Out>(
    state: &mut impl States,
    parts: &mut Parts<Out>,
    visit: &mut dyn FnMut(&mut dyn Managed) -> Result<()>,
) -> Result<()> {
    state.visit(visit)?;
    visit(&mut parts.event_timers)?;
    visit(&mut parts.wall_timers)
}

pub(super) fn declarations(function: &impl Process) -> Vec<Declaration> {
    let mut all = Vec::new();
    let _ = visit::<()>(&mut function.state(), &mut parts(), &mut |state| {
        all.push(state.declaration());
        Ok(())
    });
    all
}

impl<P: Process> ProcessStep<P> {
    pub fn new(function: Arc<P>, wiring: &mut Wiring<'_>) -> Self {
        let sides = wiring.node().side_outputs.iter().zip(1..).map(|(name, port)| (*name, wiring.untyped_output(port)));
        Self {
            sides: Sides(sides.collect()),
            name: wiring.name(),
            state: function.state(),
            function,
            parts: parts(),
            next: wiring.output(0),
            incoming: Timestamp::MIN,
            passed_on: Timestamp::MIN,
            due: Fired::default(),
            prefetched: 0,
        }
    }

    fn call_for_timer(
        &mut self,
        effects: &mut Effects,
        callback: impl FnOnce(&P, &str, &mut P::State, &mut Context<'_, P::Key, P::Out>) -> Result<(), BoxError>,
    ) -> Result<()> {
        let due = std::mem::take(&mut self.due);
        let key = Some(&due.key[..]);
        let meta = Meta { key, timestamp: due.at, watermark: self.passed_on.max(due.at.previous()), origin: None };
        let name = String::from_utf8_lossy(&due.name);
        // It sees state as of its own time, however far past that the watermark has leapt.
        let event = if self.incoming == Timestamp::MAX { self.incoming } else { self.passed_on.max(due.at) };
        let result = self.call(&meta, event.min(self.incoming), effects, |function, state, context| {
            callback(function, &name, state, context)
        });
        self.due = due;
        result
    }

    /// State expires by the event time `event`.
    #[inline]
    fn call(
        &mut self,
        meta: &Meta<'_>,
        event: Timestamp,
        effects: &mut Effects,
        callback: impl FnOnce(&P, &mut P::State, &mut Context<'_, P::Key, P::Out>) -> Result<(), BoxError>,
    ) -> Result<()> {
        // A failed callback may have left output behind.
        self.parts.emitted.clear();
        self.parts.asides.clear();
        (self.parts.is_late, self.parts.hides_origin) = (false, false);
        guard(&self.name, || {
            let times = Times { event, record: meta.timestamp, wall: effects.wall };
            let mut context = Context {
                scope: Scope::new(meta.key.unwrap_or_default(), &mut effects.store, times),
                meta,
                key: OnceCell::new(),
                watermark: self.incoming,
                wall: times.wall,
                parts: &mut self.parts,
            };
            callback(&self.function, &mut self.state, &mut context).map_err(Error::from_callback)?;
            if self.parts.emitted.len() + self.parts.asides.len() > MAX_EMITTED {
                let cause = format_args!("one callback emitted more than {MAX_EMITTED} records");
                return Err(Error::new(ErrorKind::Callback, cause).with_remedy("spread the output over several timers"));
            }
            if self.parts.is_late {
                effects.late.push((self.name.clone(), meta.timestamp));
            }
            effects.timer_due |= self.parts.event_timers.earliest() <= self.incoming;
            let origin = meta.origin.filter(|_| !self.parts.hides_origin);
            for (record, timestamp) in self.parts.emitted.drain(..) {
                self.next.push(record, &Meta { timestamp, origin, ..*meta }, effects)?;
            }
            let mut asides = self.parts.asides.drain(..);
            asides.try_for_each(|(send, timestamp)| send(&mut self.sides, &Meta { timestamp, ..*meta }, effects))
        })
    }
}

impl<P: Process> Push<P::In> for ProcessStep<P> {
    #[inline]
    fn push(&mut self, record: P::In, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        self.call(meta, self.incoming, effects, |function, state, context| function.on_record(record, state, context))
    }
}

impl<P: Process> Step for ProcessStep<P> {
    fn states(&mut self, visitor: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        visit(&mut self.state, &mut self.parts, visitor).map_err(|error| error.in_step(&self.name))
    }

    fn take_due(&mut self, watermark: Timestamp, wall: Timestamp, store: &mut Store) -> Result<bool> {
        self.incoming = watermark;
        let Parts { event_timers, wall_timers, .. } = &mut self.parts;
        if event_timers.earliest() <= watermark && event_timers.pop(watermark, store, &mut self.due)? {
            if self.prefetched == 0 {
                self.prefetched = TIMER_BATCH;
                event_timers.warm_next(TIMER_BATCH);
                self.state
                    .visit(&mut |state| state.prefetch(&mut event_timers.next_keys().take(TIMER_BATCH), store))?;
            }
            self.prefetched -= 1;
            return Ok(true);
        }
        self.passed_on = watermark;
        let fired = wall_timers.earliest() <= wall && wall_timers.pop(wall, store, &mut self.due)?;
        if fired {
            // What a wall-clock timer emits is dated as early as it can be without being late.
            let known = watermark != Timestamp::MIN && watermark != Timestamp::MAX;
            self.due.at = if known { watermark.next() } else { wall };
        }
        Ok(fired)
    }

    fn fire(&mut self, effects: &mut Effects) -> Result<()> {
        self.call_for_timer(effects, P::on_timer)
    }

    fn go_on(&mut self, effects: &mut Effects) -> Result<()> {
        self.call_for_timer(effects, P::after_failed_timer)
    }

    fn due(&self) -> Message<'_> {
        let Fired { at, key, name } = &self.due;
        Message { key: Some(key), value: Some(name), timestamp: Some(*at), ..Message::default() }
    }

    fn watermark(&self) -> Timestamp {
        self.passed_on
    }

    fn next_timer(&self) -> Timestamp {
        self.parts.event_timers.earliest()
    }

    fn next_wake(&self) -> Timestamp {
        self.parts.wall_timers.earliest()
    }
}

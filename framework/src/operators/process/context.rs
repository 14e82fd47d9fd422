use std::cell::OnceCell;
use std::time::Duration;

use super::side_output::{Aside, SideOutput, aside};
use crate::operators::Meta;
use crate::state::{Access, Scope, Timers};
use crate::{Key, Origin, Result, Timestamp};

/// The most records that one callback may emit.
pub(super) const MAX_EMITTED: usize = 1_000_000;

/// What a callback can see and do: the current key and times, output, and timers. State handles take it too.
pub struct Context<'a, K, Out> {
    pub(super) scope: Scope<'a>,
    pub(super) meta: &'a Meta<'a>,
    pub(super) key: OnceCell<K>,
    pub(super) watermark: Timestamp,
    pub(super) wall: Timestamp,
    pub(super) parts: &'a mut Parts<Out>,
}

/// What a step lends to each of its callbacks.
pub(super) struct Parts<Out> {
    pub event_timers: Timers,
    pub wall_timers: Timers,
    /// Output waits here until the callback has returned, so that `emit` can neither fail nor block.
    pub emitted: Vec<(Out, Timestamp)>,
    pub asides: Vec<(Aside, Timestamp)>,
    pub is_late: bool,
    pub hides_origin: bool,
}

impl<K: Key, Out> Context<'_, K, Out> {
    /// The current key.
    pub fn key(&self) -> &K {
        self.key.get_or_init(|| K::decode(self.scope.key()).expect("keys are checked where they enter a task"))
    }

    /// The record's event time, or the time that an event-time timer was set for.
    pub fn timestamp(&self) -> Timestamp {
        self.meta.timestamp
    }

    /// The step's event time: no record dated this or earlier is expected any more.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Whether the watermark of the record's own source partition had already passed it. The answer is the same on
    /// every replay.
    pub fn is_late(&self) -> bool {
        self.meta.timestamp <= self.meta.watermark
    }

    /// The watermark of the record's own source partition just before it. The step's is never past it.
    pub(crate) fn source_watermark(&self) -> Timestamp {
        self.meta.watermark
    }

    pub(crate) fn set_aside_as_late(&mut self) {
        self.parts.is_late = true;
    }

    /// Sends this callback's output on as if it stemmed from no record.
    pub(crate) fn emit_without_origin(&mut self) {
        self.parts.hides_origin = true;
    }

    /// The wall clock, read once for each batch of records. It does not go back, even across a restart, unless it
    /// is more than `records.time_margin` ahead of the worker's.
    pub fn wall_clock(&self) -> Timestamp {
        self.wall
    }

    /// Where the record was read; `None` in a timer.
    pub fn origin(&self) -> Option<Origin> {
        self.meta.origin.map(Origin::from)
    }

    /// Sends a record on, with the current key and timestamp. One callback may emit up to 1,000,000 records and 64 MiB.
    #[inline]
    pub fn emit(&mut self, record: Out) {
        self.emit_at(self.meta.timestamp, record);
    }

    /// Sends a record on with another event time. One before the current timestamp may be late for later steps.
    #[inline]
    pub fn emit_at(&mut self, timestamp: Timestamp, record: Out) {
        // One over the limit is kept, as the sign that it was passed.
        if self.parts.emitted.len() <= MAX_EMITTED {
            self.parts.emitted.push((record, timestamp));
        }
    }

    /// Sends a record to a side output.
    pub fn emit_to<T: 'static>(&mut self, output: SideOutput<T>, record: T) {
        if self.parts.asides.len() <= MAX_EMITTED {
            self.parts.asides.push((aside(output, record), self.meta.timestamp));
        }
    }

    /// Sets the current key's timer of this name to fire once the watermark reaches `at`. If it is set already, it moves.
    pub fn set_timer(&mut self, name: impl AsRef<str>, at: Timestamp) -> Result<()> {
        let name = name.as_ref().as_bytes();
        cancel_in(&mut self.parts.wall_timers, &mut self.scope, name)?;
        self.parts.event_timers.set(&mut self.scope, name, at)
    }

    /// Sets the current key's timer of this name to fire `after` this long on the wall clock. If it is set already, it
    /// moves.
    pub fn set_wall_timer(&mut self, name: impl AsRef<str>, after: Duration) -> Result<()> {
        let name = name.as_ref().as_bytes();
        cancel_in(&mut self.parts.event_timers, &mut self.scope, name)?;
        self.parts.wall_timers.set(&mut self.scope, name, self.wall + after)
    }

    /// Cancels the current key's timer of this name, if it is set.
    pub fn cancel_timer(&mut self, name: impl AsRef<str>) -> Result<()> {
        let name = name.as_ref().as_bytes();
        cancel_in(&mut self.parts.event_timers, &mut self.scope, name)?;
        cancel_in(&mut self.parts.wall_timers, &mut self.scope, name)
    }
}

/// Most steps use one kind of timer, and should not pay for a look-up in the other.
#[inline]
fn cancel_in(timers: &mut Timers, scope: &mut Scope<'_>, name: &[u8]) -> Result<()> {
    if timers.is_empty() { Ok(()) } else { timers.cancel(scope, name) }
}

impl<'a, K, Out> Access<'a> for Context<'a, K, Out> {
    #[inline]
    fn scope(&mut self) -> &mut Scope<'a> {
        &mut self.scope
    }
}

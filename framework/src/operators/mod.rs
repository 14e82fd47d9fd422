//! The steps that a job is made of. Each file adds its methods to [`Stream`](crate::Stream) or [`Job`](crate::Job).
//!
//! A record enters a task through an [`Intake`] and is pushed from operator to operator by direct calls. An operator
//! that keeps state or time is also a [`Step`], which the task drives between records.

pub(crate) mod aggregate;
pub(crate) mod broadcast;
pub(crate) mod call;
mod exchange;
mod fork;
mod in_order;
pub mod join;
mod late;
mod merge;
mod numbers;
mod on_time;
pub(crate) mod pattern;
pub(crate) mod process;
mod running;
mod sink;
mod source;
mod transform;
pub mod window;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

pub(crate) use exchange::Exchange;
pub use in_order::InOrder;
pub(crate) use late::Late;
use numbers::Numbers;
use on_time::OnTime;
pub use running::Running;

use crate::log::{Message, Messages};
use crate::runtime::{Effects, Place};
use crate::state::{Managed, Store};
use crate::{Error, Origin, Result, Timestamp};

/// What travels with a record.
#[derive(Clone, Copy)]
pub(crate) struct Meta<'a> {
    pub key: Option<&'a [u8]>,
    pub timestamp: Timestamp,
    /// The watermark of the record's own source partition just before it. Lateness is judged by this alone, which makes
    /// it repeatable. No step's watermark is ever past it when the record arrives there.
    pub watermark: Timestamp,
    /// The input record that this one stems from; none if it stems from a timer.
    pub origin: Option<Place<'a>>,
}

/// Takes records.
pub(crate) trait Push<T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()>;
}

pub(crate) type Downstream<T> = Box<dyn Push<T>>;

impl<T, P: Push<T> + ?Sized> Push<T> for Rc<RefCell<P>> {
    #[inline]
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        self.borrow_mut().push(record, meta, effects)
    }
}

pub(crate) type ShowKeys<'a> = &'a mut dyn FnMut(&mut dyn Iterator<Item = &[u8]>) -> Result<()>;

/// Turns the messages of one input partition into records, and keeps that partition's watermark.
pub(crate) trait Intake {
    /// Passes on the records of one message, each within [`Effects::attempt`], and returns the watermark after them.
    fn receive(&mut self, message: &Message<'_>, effects: &mut Effects) -> Result<Timestamp>;

    /// Shows the keys of a batch's records, if they have any that state is kept by.
    fn keys(&self, batch: &Messages, show: ShowKeys<'_>) -> Result<()>;

    fn watermark(&self) -> Timestamp;

    /// Whether the task must read no other input yet.
    fn is_loading(&self) -> bool {
        false
    }

    /// Moves a source's watermark without a record.
    fn raise_watermark(&mut self, _to: Timestamp) {}

    /// What a checkpoint must hold for [`load`](Self::load) to bring the watermark back.
    fn save(&self) -> Vec<i64>;

    fn load(&mut self, saved: &[i64]);
}

/// An operator with state or a watermark of its own.
pub(crate) trait Step {
    /// Visits its states and timers.
    fn states(&mut self, _visit: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        Ok(())
    }

    /// Learns its inputs' watermark and takes the next timer that is due, if any, for [`fire`](Self::fire).
    fn take_due(&mut self, watermark: Timestamp, wall: Timestamp, store: &mut Store) -> Result<bool>;

    /// Whether, with nothing due, it has more to do once later steps have reached its watermark.
    fn holds_back(&self) -> bool {
        false
    }

    /// Runs the timer just taken.
    fn fire(&mut self, _effects: &mut Effects) -> Result<()> {
        Ok(())
    }

    /// Learns that the timer has failed, and has been undone and set aside.
    fn go_on(&mut self, _effects: &mut Effects) -> Result<()> {
        Ok(())
    }

    /// That timer as a dead letter: its key, and its name as the value.
    fn due(&self) -> Message<'_> {
        Message::default()
    }

    /// Where it was read, if what is due is a record that has waited.
    fn due_origin(&self) -> Option<Origin> {
        None
    }

    /// The watermark that it passes on, asked once nothing is due.
    fn watermark(&self) -> Timestamp;

    /// The least watermark that gives it something to do. Idle sources move theirs only while a step waits for that.
    fn next_timer(&self) -> Timestamp;

    /// When the wall clock next gives it something to do.
    fn next_wake(&self) -> Timestamp {
        Timestamp::MAX
    }

    /// Whether it waits for replies from outside. A drain waits for them too.
    fn is_calling(&self) -> bool {
        false
    }

    /// Whether the task must take no input for now.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether it has something to send at a barrier, even if no record has come.
    fn wants_barrier(&self, _uptime: std::time::Duration) -> bool {
        false
    }

    /// Learns that the task has read all of its inputs to their ends.
    fn caught_up(&mut self) {}

    /// Sends on whatever it has gathered since the last barrier.
    fn seal(&mut self, _effects: &mut Effects) -> Result<()> {
        Ok(())
    }
}

/// Runs user code, and blames its error or panic on `step`.
#[inline]
pub(crate) fn guard<T>(step: &str, user_code: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(user_code)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(error.in_step(step)),
        Err(panic) => Err(Error::from_panic(&*panic).in_step(step)),
    }
}

//! Runs a call step in one task.

use std::sync::Arc;

use super::attempts::{Attempt, Attempts, Outcome};
use super::pending::{Pending, PendingCalls};
use super::turns::Turns;
use super::{CallError, CallOptions};
use crate::error::with_sources;
use crate::graph::Wiring;
use crate::log::Message;
use crate::operators::{Downstream, Meta, Push, Step, guard};
use crate::runtime::Effects;
use crate::state::{Managed, Store};
use crate::{Codec, Error, ErrorKind, Origin, Result, Timestamp};

pub(super) type Call<T, R> = dyn Fn(T) -> Attempt<R> + Send + Sync;

pub(super) struct CallStep<T, R> {
    name: Arc<str>,
    codec: Arc<dyn Codec<T>>,
    call: Arc<Call<T, R>>,
    most_unanswered: usize,
    pending: PendingCalls,
    /// Holds only the oldest pending records, so that a burst from timers waits in state, which can spill.
    turns: Turns,
    attempts: Attempts<R>,
    next: Downstream<(T, Result<R, CallError>)>,
    /// The watermark of its inputs.
    incoming: Timestamp,
    passed_on: Timestamp,
    /// The record whose call was taken as ended, and how it ended.
    due: Pending,
    outcome: Option<Outcome<R>>,
}

impl<T: 'static, R: 'static> CallStep<T, R> {
    pub fn new(codec: Arc<dyn Codec<T>>, call: Arc<Call<T, R>>, options: CallOptions, wiring: &mut Wiring<'_>) -> Self {
        Self {
            name: wiring.name(),
            codec,
            call,
            most_unanswered: options.most_unanswered(),
            pending: PendingCalls::default(),
            turns: Turns::default(),
            attempts: Attempts::new(wiring.name(), options, wiring.waker.clone()),
            next: wiring.output(0),
            incoming: Timestamp::MIN,
            passed_on: Timestamp::MIN,
            due: Pending::default(),
            outcome: None,
        }
    }

    /// Takes each call as far as it can go just now.
    fn drive(&mut self, wall: Timestamp, store: &mut Store) -> Result<()> {
        while !self.is_full()
            && let Some((number, record)) = self.pending.admit(store)?
        {
            self.turns.join(number, record.key.as_deref(), record.holds());
        }
        // First, so that a reply which came while the task was busy is not taken for a timeout.
        self.attempts.poll_woken(wall);
        while let Some(number) = self.next_to_begin(wall) {
            let value = &self.pending.get(number, store)?.value;
            let attempt = guard(&self.name, || Ok((self.call)(decode(&*self.codec, value)?)));
            self.attempts.begin(number, attempt, wall);
        }
        Ok(())
    }

    fn next_to_begin(&mut self, wall: Timestamp) -> Option<u64> {
        self.attempts.next_retry(wall).or_else(|| self.attempts.has_room().then(|| self.turns.take_next())?)
    }
}

impl<T: 'static, R> Push<T> for CallStep<T, R> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        guard(&self.name, || {
            let mut value = Vec::new();
            self.codec.encode(&record, &mut value).map_err(Error::unencodable)?;
            self.pending.add(Pending::new(value, meta, self.incoming), &mut effects.store)
        })
    }
}

impl<T: 'static, R: 'static> Step for CallStep<T, R> {
    fn states(&mut self, visitor: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        self.pending.visit(visitor).map_err(|error| error.in_step(&self.name))
    }

    fn take_due(&mut self, watermark: Timestamp, wall: Timestamp, store: &mut Store) -> Result<bool> {
        self.incoming = watermark;
        if !self.attempts.has_ended() {
            self.drive(wall, store)?;
        }
        let Some((number, outcome)) = self.attempts.take_ended() else {
            self.passed_on = self.passed_on.max(watermark.min(self.turns.holds()));
            return Ok(false);
        };
        // Here and not in `fire`, whose changes are undone if a later step fails on the reply.
        (self.due, self.outcome) = (self.pending.remove(number, store)?, Some(outcome));
        self.turns.leave(number, self.due.key.as_deref());
        Ok(true)
    }

    fn fire(&mut self, effects: &mut Effects) -> Result<()> {
        let Some(outcome) = self.outcome.take() else { return Ok(()) };
        guard(&self.name, || {
            self.next.push((decode(&*self.codec, &self.due.value)?, outcome?), &self.due.meta(), effects)
        })
    }

    fn due(&self) -> Message<'_> {
        let Meta { key, timestamp, .. } = self.due.meta();
        Message { key, value: Some(&self.due.value), timestamp: Some(timestamp), ..Message::default() }
    }

    fn due_origin(&self) -> Option<Origin> {
        self.due.origin()
    }

    fn watermark(&self) -> Timestamp {
        self.passed_on
    }

    fn next_timer(&self) -> Timestamp {
        Timestamp::MAX
    }

    fn next_wake(&self) -> Timestamp {
        if self.pending.has_more_to_admit() && !self.is_full() { Timestamp::MIN } else { self.attempts.next_wake() }
    }

    fn is_calling(&self) -> bool {
        self.turns.unanswered() > 0 || self.pending.has_more_to_admit()
    }

    fn is_full(&self) -> bool {
        self.turns.unanswered() >= self.most_unanswered
    }
}

fn decode<T: 'static>(codec: &dyn Codec<T>, value: &[u8]) -> Result<T> {
    codec.decode(value).map_err(|error| {
        let cause = format_args!("a record that waited for a call cannot be decoded: {}", with_sources(&*error));
        Error::new(ErrorKind::BadRecord, cause).with_remedy("let the record's type read what the last build wrote")
    })
}

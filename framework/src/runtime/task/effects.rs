//! What operators act on, and the rule that a record or timer that fails leaves no trace.
//!
//! Output is simply taken back. State is changed in place, so it can be put back only while the task is *careful* and
//! writes it out before each record. Otherwise the task is *tainted*: it drops its unsealed work and is restored as a careful one.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::dead_letters::{self, with_skip, with_ways_out};
use super::{Lane, Outbox};
use crate::log::Message;
use crate::operators::Step;
use crate::runtime::Deployment;
use crate::state::{Managed, Store, Times};
use crate::{Error, ErrorKind, Origin, Result, Timestamp};

/// How long a task stays careful after a failure, so that a run of bad records costs one restore.
const CAREFUL_FOR: Duration = Duration::from_secs(30);

/// An [`Origin`] that borrows its topic.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub offset: u64,
}

impl From<Place<'_>> for Origin {
    fn from(Place { topic, partition, offset }: Place<'_>) -> Self {
        Self { topic: topic.to_owned(), partition, offset }
    }
}

impl<'a> From<&'a Origin> for Place<'a> {
    fn from(Origin { topic, partition, offset }: &'a Origin) -> Self {
        Self { topic, partition: *partition, offset: *offset }
    }
}

pub(crate) struct Effects {
    steps: Vec<Rc<RefCell<dyn Step>>>,
    pub store: Store,
    pub outbox: Outbox,
    /// The task's wall clock.
    pub wall: Timestamp,
    /// The worker's [uptime](crate::time::Clock::uptime) when the wall clock was read.
    pub uptime: Duration,
    /// Set by a step whose callback has set a timer that is due already.
    pub timer_due: bool,
    /// Set by a step that has gathered the current record in its own fields, which nothing can undo.
    pub gathered: bool,
    /// The steps that the current record was late for, each with its event time there.
    pub late: Vec<(Arc<str>, Timestamp)>,
    pub(super) tainted: bool,
    careful_until: Option<Duration>,
    /// The record whose changes are not written out yet, while the task is careful.
    last_origin: Option<Origin>,
    dead_letters: Option<Lane>,
    late_topic: Option<Lane>,
    late_records: u64,
    skip: Vec<Origin>,
    deployment: Arc<Deployment>,
}

impl Effects {
    pub(super) fn new(
        deployment: Arc<Deployment>,
        store: Store,
        mut outbox: Outbox,
        steps: Vec<Rc<RefCell<dyn Step>>>,
        wall: Timestamp,
    ) -> Self {
        let dead_letters = deployment.plan.graph.dead_letters.as_ref();
        Self {
            dead_letters: dead_letters.map(|(_, topic)| outbox.lane(deployment.topic(topic))),
            skip: deployment.settings.records.skip.clone(),
            uptime: deployment.home.clock.uptime(),
            timer_due: false,
            gathered: false,
            late: Vec::new(),
            late_topic: deployment.late.clone().map(|topic| outbox.lane(topic)),
            late_records: 0,
            tainted: false,
            careful_until: None,
            last_origin: None,
            steps,
            store,
            outbox,
            wall,
            deployment,
        }
    }

    /// Passes one record through the stage. If that fails it is set aside as `message`, or else the task stops.
    #[inline]
    pub fn attempt(
        &mut self,
        message: &Message<'_>,
        origin: Option<Place<'_>>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.skips(origin) {
            return Ok(());
        }
        let failure = self.try_out(origin, work)?;
        self.conclude(message, origin, failure)
    }

    /// Whether the settings say to pass over this record.
    #[inline]
    pub(super) fn skips(&self, origin: Option<Place<'_>>) -> bool {
        !self.skip.is_empty() && origin.is_some_and(|origin| self.is_listed(origin))
    }

    #[cold]
    fn is_listed(&self, place: Place<'_>) -> bool {
        let is_named =
            |it: &&Origin| (it.offset, it.partition, &*it.topic) == (place.offset, place.partition, place.topic);
        self.skip.iter().find(is_named).inspect(|origin| tracing::warn!("skipping the record at {origin}")).is_some()
    }

    /// Returns the failure of `work` once it has been undone, if the job can go on without it.
    #[inline]
    pub(super) fn try_out(
        &mut self,
        origin: Option<Place<'_>>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Option<Error>> {
        self.outbox.keep();
        self.gathered = false;
        if self.careful_until.is_some() {
            self.each_state(&mut |state, store, _| state.keep(store))?;
            self.last_origin = origin.map(Origin::from);
        }
        let writes = self.store.writes();
        let mut outcome = work(self);
        // State that cannot be read is not the record's fault, whatever the callback has made of the error.
        if let Some(fault) = self.store.fault() {
            let step = outcome.as_ref().err().and_then(Error::step);
            outcome = Err(step.into_iter().fold(fault.clone(), Error::in_step));
        }
        match outcome {
            Ok(()) => Ok(None),
            Err(error) => self.undo(error, origin, writes).map(Some),
        }
    }

    #[cold]
    fn undo(&mut self, error: Error, origin: Option<Place<'_>>, writes: u64) -> Result<Error> {
        let error = origin.into_iter().fold(error, |error, place| error.at(place.into()));
        if !error.is_about_a_record() {
            return Err(error);
        }
        if self.dead_letters.is_none() {
            return Err(with_ways_out(error));
        }
        self.outbox.undo();
        self.late.clear();
        if self.careful_until.is_some() {
            self.each_state(&mut |state, _, _| {
                state.undo();
                Ok(())
            })?;
            self.be_careful();
        } else if self.store.writes() != writes || self.gathered {
            self.tainted = true;
            return Err(error);
        }
        Ok(error)
    }

    /// Sets `message` aside if it has failed or was late.
    #[inline]
    pub(super) fn conclude(
        &mut self,
        message: &Message<'_>,
        origin: Option<Place<'_>>,
        failure: Option<Error>,
    ) -> Result<()> {
        match failure {
            Some(failure) => self.set_aside(message, &failure),
            None if self.late.is_empty() => Ok(()),
            None => self.set_aside_as_late(message, origin),
        }
    }

    #[cold]
    fn set_aside_as_late(&mut self, message: &Message<'_>, origin: Option<Place<'_>>) -> Result<()> {
        let lane = self.late_topic.expect("a step that can find records late has asked for the topic");
        for (step, time) in std::mem::take(&mut self.late) {
            let cause =
                Error::new(ErrorKind::BadRecord, format_args!("the record, dated {time}, is late")).in_step(&step);
            let cause = origin.into_iter().fold(cause, |cause, place| cause.at(place.into()));
            self.late_records += 1;
            if self.late_records.is_power_of_two() {
                let (count, job) = (self.late_records, self.deployment.job());
                tracing::warn!(count, "{cause}, so it goes to topic `{job}-late`; see the source's `out_of_order`");
            }
            self.send_letter(lane, message, &cause)?;
        }
        Ok(())
    }

    #[cold]
    fn set_aside(&mut self, message: &Message<'_>, failure: &Error) -> Result<()> {
        let limit = self.deployment.settings.records.max_dead_letters_per_minute;
        self.deployment.dead_letter_rate.count(self.uptime, limit, failure)?;
        let lane = self.dead_letters.expect("a failure is undone only where it can be set aside");
        self.send_letter(lane, message, failure)
    }

    fn send_letter(&mut self, lane: Lane, message: &Message<'_>, failure: &Error) -> Result<()> {
        let mut headers = Vec::new();
        self.outbox.send(lane, dead_letters::letter(message, failure, &mut headers)).map_err(|error| {
            let error = failure.origin().into_iter().cloned().fold(error, Error::at);
            with_ways_out(error.in_step(failure.step().unwrap_or("dead letters")))
        })
    }

    pub(super) fn be_careful(&mut self) {
        self.careful_until = Some(self.uptime + CAREFUL_FOR);
    }

    /// Makes the error that is about to be returned restore the task as a careful one, instead of stopping the job.
    pub fn taint(&mut self) {
        self.tainted = true;
    }

    /// Reads the clocks.
    pub(super) fn tick(&mut self) {
        let clock = &self.deployment.home.clock;
        let now = clock.now();
        // Otherwise one worker with a wrong date would stop the task's wall-clock timers for good.
        if self.wall > now + self.deployment.settings.records.time_margin {
            tracing::warn!("setting a task's wall clock back from {} to {now}; check the workers' clocks", self.wall);
            self.wall = now;
        }
        (self.wall, self.uptime) = (self.wall.max(now), clock.uptime());
        self.careful_until.take_if(|until| *until <= self.uptime);
    }

    /// Whether a step that gathers records in its own fields must pass them on one by one, so that they can be undone.
    pub fn is_careful(&self) -> bool {
        self.careful_until.is_some()
    }

    pub(super) fn steps(&self) -> &[Rc<RefCell<dyn Step>>] {
        &self.steps
    }

    /// Visits every state of the stage, with the store and its step's clocks.
    pub(super) fn each_state(
        &mut self,
        visit: &mut dyn FnMut(&mut dyn Managed, &mut Store, Times) -> Result<()>,
    ) -> Result<()> {
        let visited = self.steps.iter().try_for_each(|step| {
            let mut step = step.borrow_mut();
            let times = times_of(&*step, self.wall);
            step.states(&mut |state| visit(state, &mut self.store, times))
        });
        visited.map_err(|error| self.blame(error))
    }

    /// A value is encoded long after its callback, so only a careful task knows which record made it unwritable.
    #[cold]
    fn blame(&mut self, error: Error) -> Error {
        self.tainted |= error.is_about_a_record() && !self.is_careful();
        match self.last_origin.take() {
            Some(origin) if error.is_about_a_record() => with_skip(error.at(origin)),
            _ => error,
        }
    }

    /// A figure of each state, added up.
    pub(super) fn total(&mut self, figure: impl Fn(&dyn Managed) -> usize) -> usize {
        let mut total = 0;
        let _ = self.each_state(&mut |state, _, _| {
            total += figure(state);
            Ok(())
        });
        total
    }
}

/// The clocks that a step's state is judged by between callbacks.
pub(super) fn times_of(step: &dyn Step, wall: Timestamp) -> Times {
    Times { event: step.watermark(), record: step.watermark(), wall }
}

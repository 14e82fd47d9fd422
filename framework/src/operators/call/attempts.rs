//! The calls that are under way: it polls their futures, times them out and retries them.
//!
//! It needs no runtime and no clock of its own, so calls behave the same in a worker and in a test.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

use super::{CallError, CallOptions};
use crate::operators::guard;
use crate::{BoxError, Result, Timestamp};

pub(super) type Attempt<R> = Pin<Box<dyn Future<Output = Result<R, BoxError>>>>;

/// The outer error makes the record a bad one: it could not be decoded, or its call panicked.
pub(super) type Outcome<R> = Result<Result<R, CallError>>;

pub(super) struct Attempts<R> {
    step: Arc<str>,
    options: CallOptions,
    calls: BTreeMap<u64, UnderWay<R>>,
    deadlines: BTreeSet<(Timestamp, u64)>,
    woken: Arc<Woken>,
    ended: VecDeque<(u64, Outcome<R>)>,
}

struct UnderWay<R> {
    /// None during the pause before a retry.
    attempt: Option<Attempt<R>>,
    /// When the attempt times out, or the pause ends.
    deadline: Timestamp,
    retries: u32,
    waker: Waker,
}

/// The calls whose futures can go on.
struct Woken {
    numbers: Mutex<BTreeSet<u64>>,
    task: Waker,
}

struct WakeCall(u64, Arc<Woken>);

impl Wake for WakeCall {
    fn wake(self: Arc<Self>) {
        self.1.numbers.lock().insert(self.0);
        self.1.task.wake_by_ref();
    }
}

impl<R> Attempts<R> {
    pub fn new(step: Arc<str>, options: CallOptions, task: Waker) -> Self {
        let woken = Arc::new(Woken { numbers: Mutex::default(), task });
        Self { step, options, calls: BTreeMap::new(), deadlines: BTreeSet::new(), woken, ended: VecDeque::new() }
    }

    pub fn has_room(&self) -> bool {
        self.calls.len() + self.ended.len() < self.options.limit
    }

    /// Begins a call, or its retry. `attempt` is an error if the record is bad.
    pub fn begin(&mut self, number: u64, attempt: Result<Attempt<R>>, wall: Timestamp) {
        let waker = || Arc::new(WakeCall(number, self.woken.clone())).into();
        let new = || UnderWay { attempt: None, deadline: Timestamp::MAX, retries: 0, waker: waker() };
        let call = self.calls.entry(number).or_insert_with(new);
        match attempt {
            Ok(attempt) => call.attempt = Some(attempt),
            Err(error) => return self.end(number, Err(error)),
        }
        self.set_deadline(number, wall + self.options.timeout);
        self.poll(number, wall);
    }

    /// Polls each woken future once, so that one which keeps waking itself cannot hold the task.
    pub fn poll_woken(&mut self, wall: Timestamp) {
        let woken = std::mem::take(&mut *self.woken.numbers.lock());
        woken.into_iter().for_each(|number| self.poll(number, wall));
    }

    /// Times out what is overdue, up to the next call whose retry should [`begin`](Self::begin).
    pub fn next_retry(&mut self, wall: Timestamp) -> Option<u64> {
        loop {
            let &(_, number) = self.deadlines.first().filter(|(deadline, _)| *deadline <= wall)?;
            if self.calls[&number].attempt.is_none() {
                return Some(number);
            }
            self.fail(number, CallError::TimedOut, wall);
        }
    }

    pub fn take_ended(&mut self) -> Option<(u64, Outcome<R>)> {
        self.ended.pop_front()
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn next_wake(&self) -> Timestamp {
        match self.has_ended() || !self.woken.numbers.lock().is_empty() {
            true => Timestamp::MIN,
            false => self.deadlines.first().map_or(Timestamp::MAX, |(deadline, _)| *deadline),
        }
    }

    fn poll(&mut self, number: u64, wall: Timestamp) {
        let Some(UnderWay { attempt: Some(attempt), waker, .. }) = self.calls.get_mut(&number) else { return };
        match guard(&self.step, || Ok(attempt.as_mut().poll(&mut Context::from_waker(waker)))) {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(Ok(reply))) => self.end(number, Ok(Ok(reply))),
            Ok(Poll::Ready(Err(error))) => self.fail(number, CallError::Failed(error), wall),
            Err(panic) => self.end(number, Err(panic)),
        }
    }

    fn fail(&mut self, number: u64, error: CallError, wall: Timestamp) {
        let Some(call) = self.calls.get_mut(&number) else { return };
        let Some(pause) = self.options.pause_after(call.retries) else { return self.end(number, Ok(Err(error))) };
        (call.attempt, call.retries) = (None, call.retries + 1);
        // Even with no backoff the clock must move, or endless retries would hold the task.
        self.set_deadline(number, (wall + pause).max(wall.next()));
    }

    fn set_deadline(&mut self, number: u64, deadline: Timestamp) {
        if let Some(call) = self.calls.get_mut(&number) {
            self.deadlines.remove(&(std::mem::replace(&mut call.deadline, deadline), number));
            self.deadlines.insert((deadline, number));
        }
    }

    fn end(&mut self, number: u64, outcome: Outcome<R>) {
        if let Some(call) = self.calls.remove(&number) {
            self.deadlines.remove(&(call.deadline, number));
            self.ended.push_back((number, outcome));
        }
    }
}

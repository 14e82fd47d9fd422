//! Brings a job to rest, so that its tasks' checkpoints together hold all of it and its shuffles hold nothing.
//!
//! During a drain, sources stop and no clock moves a watermark or fires a timer, while shuffles are read as usual. A
//! task with nothing left to do says so in its pointer. Nobody trusts that alone: a [`Cut`] is proved from the log.
//!
//! A bounded run ends the same way. Its tasks come to rest by themselves, and its workers exit once there is a cut.

mod cut;
mod orders;

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

pub(super) use self::cut::Cut;
pub(super) use self::orders::{Order, Orders};
use super::Deployment;
use super::deployment::StageLayout;
use super::manifest::control_topic;
use crate::Result;
use crate::log::{Messages, Reader};
use crate::time::Clock;

/// A drain lapses this long after it was last asked for, so a requester that dies does not stall the job.
const LEASE: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 256 << 10;

/// Names one drain.
pub(super) type DrainId = u64;

/// The drain that ends a bounded run.
pub(super) const END_OF_INPUT: DrainId = 1;
/// The drain that a worker with `worker.drain_only` is in until another is asked for.
const FROM_THE_START: DrainId = 2;

pub(super) fn new_drain_id() -> DrainId {
    fastrand::u64(FROM_THE_START + 1..)
}

/// What a worker knows of drains.
pub(crate) struct Drains {
    /// Whether every source ends, so that the job does.
    pub(super) is_bounded: bool,
    is_drain_only: bool,
    /// The drain that was asked for, and the uptime at which it lapses.
    asked: Mutex<Option<(DrainId, Duration)>>,
    is_over: AtomicBool,
    /// Where in the control topic the orders go on.
    offset: u64,
}

impl Drains {
    pub(super) fn new(orders: &Orders, stages: &[StageLayout], is_drain_only: bool, clock: &Clock) -> Self {
        let sources = || stages.iter().flat_map(|stage| &stage.inputs).filter(|input| !input.is_shuffle);
        // The two wall clocks may differ. That only costs time, since an order is repeated for as long as it holds.
        let is_fresh = |order: &Order| clock.now() < order.at + LEASE;
        Self {
            is_bounded: sources().any(|it| it.end.is_some()) && sources().all(|it| it.end.is_some() || it.is_table),
            is_drain_only,
            asked: Mutex::new(orders.drain.filter(is_fresh).map(|order| (order.id, clock.uptime() + LEASE))),
            is_over: AtomicBool::new(false),
            offset: orders.offset,
        }
    }

    pub(super) fn current(&self, uptime: Duration) -> Option<DrainId> {
        let asked = self.asked.lock().filter(|(_, until)| uptime < *until);
        asked.map(|(id, _)| id).or(self.is_drain_only.then_some(FROM_THE_START))
    }

    /// Whether the whole job has stopped or ended, so that the worker must leave.
    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn end(&self, reason: &str) {
        if !self.is_over.swap(true, Ordering::Relaxed) {
            tracing::info!("stopping, as {reason}");
        }
    }
}

/// Follows the control topic, and the progress of a bounded run. It blocks.
#[derive(Default)]
pub(super) struct Listener {
    reader: Option<Box<dyn Reader>>,
    offset: u64,
}

impl Listener {
    pub fn round(&mut self, deployment: &Deployment) -> Result<()> {
        self.listen(deployment)?;
        let drains = &deployment.drains;
        if drains.is_bounded && !drains.is_over() && Cut::find(deployment, Some(END_OF_INPUT))?.is_ok() {
            drains.end("all input has been processed");
        }
        Ok(())
    }

    fn listen(&mut self, deployment: &Deployment) -> Result<()> {
        let (drains, mut messages) = (&deployment.drains, Messages::default());
        let open = || {
            let feed = deployment.log().feed(&control_topic(deployment.job()), 1, READ_BYTES)?;
            feed.open(0, self.offset.max(drains.offset), Waker::noop().clone())
        };
        let mut reader = self.reader.take().map_or_else(open, Ok)?;
        reader.read(&mut messages, usize::MAX, READ_BYTES)?;
        (self.offset, self.reader) = (reader.position(), Some(reader));

        let mut orders = Orders::default();
        if messages.iter().fold(false, |any, message| orders.hear(&message) | any) && !drains.is_over() {
            let until = deployment.home.clock.uptime() + LEASE;
            let asked = orders.stop.map(|stop| (stop.id, Duration::MAX)).or(orders.drain.map(|it| (it.id, until)));
            match (std::mem::replace(&mut *drains.asked.lock(), asked), asked) {
                (None, Some(_)) => tracing::info!("draining for a savepoint"),
                (Some(_), None) => tracing::info!("going on after a drain"),
                _ => {}
            }
        }
        if orders.stop.is_some() {
            drains.end("a savepoint has stopped the job");
        }
        Ok(())
    }
}

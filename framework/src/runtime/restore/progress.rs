use std::cell::Cell;
use std::time::Duration;

use bytesize::ByteSize;

use crate::runtime::{Deployment, TaskId};

const INTERVAL: Duration = Duration::from_secs(2);

/// Logs now and then how far a long part of a restore has come.
pub(super) struct Progress<'a> {
    deployment: &'a Deployment,
    task: TaskId,
    doing: &'static str,
    total: u64,
    /// In the units of `total`, and in bytes.
    done: Cell<(u64, u64)>,
    due: Cell<Duration>,
}

impl<'a> Progress<'a> {
    pub fn new(deployment: &'a Deployment, task: TaskId, doing: &'static str, total: u64) -> Self {
        let due = Cell::new(deployment.home.clock.uptime() + INTERVAL);
        Self { deployment, task, doing, total, done: Cell::default(), due }
    }

    pub fn add(&self, units: u64, bytes: u64) {
        self.done.update(|done| (done.0 + units, done.1 + bytes));
        let (now, (units, bytes)) = (self.deployment.home.clock.uptime(), self.done.get());
        if now >= self.due.get() {
            self.due.set(now + INTERVAL);
            let (task, percent) = (self.deployment.name_of(self.task), units * 100 / self.total.max(1));
            tracing::info!(task, percent, read = %ByteSize(bytes), "{}", self.doing);
        }
    }
}

//! Paces barriers, so that a worker's tasks share transactions and the cluster is not flooded with them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::runtime::TaskId;

/// How long a transaction waits for the other tasks that were sent the same barrier.
const GATHER: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Barriers {
    asking: BTreeSet<TaskId>,
    /// Tasks that have not yet answered the last barrier.
    sealing: BTreeSet<TaskId>,
    sent_at: Option<Duration>,
    /// How long a small transaction takes, smoothed.
    commit_time: Duration,
}

impl Barriers {
    pub fn ask(&mut self, task: TaskId) {
        self.asking.insert(task);
    }

    /// The task has sealed, or never will.
    pub fn forget(&mut self, task: TaskId) {
        self.asking.remove(&task);
        self.sealing.remove(&task);
    }

    /// When the next barrier may go out, if any task wants one.
    pub fn next(&self, interval: Duration) -> Option<Duration> {
        let gap = interval.max(self.commit_time * 2);
        (!self.asking.is_empty()).then(|| self.sent_at.map_or(Duration::ZERO, |sent| sent + gap))
    }

    /// The tasks to send it to.
    pub fn send(&mut self, now: Duration) -> BTreeSet<TaskId> {
        self.sent_at = Some(now);
        self.sealing = std::mem::take(&mut self.asking);
        self.sealing.clone()
    }

    /// When what is sealed should be committed.
    pub fn commit_due(&self) -> Duration {
        self.sent_at.filter(|_| !self.sealing.is_empty()).map_or(Duration::ZERO, |sent| sent + GATHER)
    }

    /// A rare slow commit, or a large one, counts for little: it says nothing about the next.
    pub fn committed_in(&mut self, time: Duration) {
        self.commit_time = (self.commit_time * 3 + time.min(self.commit_time * 2 + GATHER)) / 4;
    }
}

//! Where a worker's tasks stand, and what it has heard of the other workers'.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Backlog;
use crate::Timestamp;
use crate::graph::NodeId;
use crate::runtime::TaskId;

/// After a record, quiet partitions follow the clock for this long even if no timer waits, since callbacks and expiry
/// read the watermark too.
const AFTER_A_RECORD: Duration = Duration::from_secs(1);

pub(in crate::runtime) struct Board {
    /// For each running task, the earliest event-time timer of each of its steps.
    pub timers: BTreeMap<TaskId, Vec<Timestamp>>,
    /// By source and partition.
    pub standings: BTreeMap<(NodeId, u32), Standing>,
    /// How far each input that is not paused has been read, by its node and partition.
    pub offsets: BTreeMap<(NodeId, u32), u64>,
    /// By the node that writes the shuffle.
    pub(super) backlogs: BTreeMap<NodeId, Backlog>,
    /// When a source last had a record, on the wall clock.
    pub last_record: Timestamp,
    /// By worker.
    pub(super) others: BTreeMap<Vec<u8>, Heard>,
}

/// Where one source partition stands.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Standing {
    pub watermark: Timestamp,
    /// The wall clock when it last had a record, or else when its task started.
    pub silent_since: Timestamp,
    /// The uptime since which it has had unread data, or has not known.
    pub behind_since: Option<Duration>,
    /// A moment on the wall clock, and an offset that no message written by then has reached.
    pub true_end: Option<(Timestamp, u64)>,
}

/// Another worker's last note.
pub(super) struct Heard {
    pub slowest: BTreeMap<NodeId, Timestamp>,
    pub awaited: Timestamp,
    /// The uptime at which it lapses, so that a dead worker holds nothing back.
    pub until: Duration,
}

impl Board {
    pub(super) fn new(backlogs: BTreeMap<NodeId, Backlog>) -> Self {
        let (timers, standings, offsets, others) = Default::default();
        Self { timers, standings, offsets, backlogs, last_record: Timestamp::MIN, others }
    }

    pub fn enter(&mut self, task: TaskId) {
        self.timers.insert(task, Vec::new());
        self.backlogs.values_mut().for_each(|backlog| backlog.enter(task));
    }

    pub fn leave(&mut self, task: TaskId) {
        self.timers.remove(&task);
        self.backlogs.values_mut().for_each(|backlog| backlog.leave(task));
    }

    /// Whether the shuffle that this node writes is full.
    pub fn is_full(&self, writer: NodeId) -> bool {
        self.backlogs[&writer].is_full()
    }

    /// This worker's partitions of a source.
    pub(super) fn partitions_of(&self, source: NodeId) -> impl Iterator<Item = (u32, &Standing)> {
        self.standings.range((source, 0)..=(source, u32::MAX)).map(|((_, partition), standing)| (*partition, standing))
    }

    /// The least watermark among this worker's partitions of a source that have had unread data since `uptime`.
    pub(super) fn slowest_here(&self, source: NodeId, uptime: Duration) -> Option<Timestamp> {
        let behind = self.partitions_of(source).filter(|(_, it)| it.behind_since.is_some_and(|since| since <= uptime));
        behind.map(|(_, standing)| standing.watermark).min()
    }

    /// The least watermark among all partitions of a source that have unread data.
    pub fn slowest(&self, source: NodeId, uptime: Duration) -> Option<Timestamp> {
        let others = self.heard(uptime).filter_map(|heard| heard.slowest.get(&source).copied());
        others.chain(self.slowest_here(source, Duration::MAX)).min()
    }

    pub(super) fn earliest_timer(&self) -> Timestamp {
        self.timers.values().flatten().copied().min().unwrap_or(Timestamp::MAX)
    }

    pub(super) fn awaited_here(&self, wall: Timestamp) -> Timestamp {
        if wall <= self.last_record + AFTER_A_RECORD {
            return Timestamp::MAX;
        }
        self.timers.values().flatten().copied().filter(|timer| *timer <= wall).max().unwrap_or(Timestamp::MIN)
    }

    /// Moving a watermark along with the clock can make a difference only while it is below this. Each move costs a
    /// transaction, so otherwise a job with no input would never go quiet.
    pub fn awaited(&self, wall: Timestamp, uptime: Duration) -> Timestamp {
        self.heard(uptime).map(|heard| heard.awaited).fold(self.awaited_here(wall), Timestamp::max)
    }

    fn heard(&self, uptime: Duration) -> impl Iterator<Item = &Heard> {
        self.others.values().filter(move |heard| uptime < heard.until)
    }
}

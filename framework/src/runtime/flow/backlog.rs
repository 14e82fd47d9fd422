//! How many bytes of a shuffle this worker has written that are not read yet.
//!
//! Offsets count messages, so only a writer knows the bytes. Each worker keeps to its tasks' share of the limit. It counts
//! bytes as they commit, later pins them to a range of offsets, and writes them off as the reader's committed offset
//! moves through that range. So the count cannot drift: once the reader has caught up, it is zero.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::runtime::protocol::Output;
use crate::runtime::task::PACK_BYTES;
use crate::runtime::{TaskId, Topic};

/// Offsets are looked up each time that this fraction of the share has been written.
const LOOKS_PER_SHARE: u64 = 8;
const MAX_RUNS: usize = 32;

pub(super) struct Backlog {
    pub topic: Arc<Topic>,
    limit: u64,
    /// The stage that writes it, its number of tasks, and those that run here.
    stage: usize,
    writers: u32,
    own: BTreeSet<u32>,
    partitions: Vec<Partition>,
    /// The sum over the partitions.
    unread: u64,
}

#[derive(Clone, Default)]
struct Partition {
    /// Bytes that have no offsets yet.
    loose: u64,
    runs: VecDeque<(Range<u64>, u64)>,
    /// Whether a task has started here, whose earlier output nobody has counted.
    has_uncounted: bool,
}

/// A partition whose offsets are wanted, as it stood before they were asked for.
#[derive(Clone, Copy)]
pub(super) struct Question {
    pub partition: u32,
    loose: u64,
}

impl Backlog {
    pub fn new(topic: Arc<Topic>, stage: usize, writers: u32, limit: usize) -> Self {
        let partitions = vec![Partition::default(); topic.info.partitions as usize];
        Self { topic, limit: limit as u64, stage, writers, own: BTreeSet::new(), partitions, unread: 0 }
    }

    pub fn enter(&mut self, task: TaskId) {
        if task.stage == self.stage {
            self.own.insert(task.partition);
            self.partitions.iter_mut().for_each(|partition| partition.has_uncounted = true);
        }
    }

    pub fn leave(&mut self, task: TaskId) {
        if task.stage == self.stage {
            self.own.remove(&task.partition);
        }
    }

    pub fn count(&mut self, output: &Output) {
        if output.topic.name == self.topic.name {
            self.partitions[output.partition as usize].loose += output.messages.size() as u64;
            self.unread += output.messages.size() as u64;
        }
    }

    pub fn is_full(&self) -> bool {
        self.unread > self.share_of(self.limit)
    }

    fn share_of(&self, bytes: u64) -> u64 {
        scale(bytes, self.own.len() as u64, self.writers.into())
    }

    /// None while the shuffle is far from full, so that a quiet job asks nothing.
    pub fn questions(&self) -> Vec<Question> {
        let loose: u64 = self.partitions.iter().map(|partition| partition.loose).sum();
        let is_due = self.is_full() || loose > self.share_of(self.limit) / LOOKS_PER_SHARE;
        let is_open = |it: &Partition| it.has_uncounted || is_due && (it.loose > 0 || !it.runs.is_empty());
        let open = self.partitions.iter().zip(0..).filter(|(it, _)| !self.own.is_empty() && is_open(it));
        open.map(|(it, partition)| Question { partition, loose: it.loose }).collect()
    }

    /// Learns a partition's unread offsets.
    pub fn answer(&mut self, question: Question, unread: Range<u64>) {
        // The size of what others wrote is not known, so its messages are taken to be full.
        let at_most = self.share_of(unread.end.saturating_sub(unread.start).saturating_mul(PACK_BYTES as u64));
        let partition = &mut self.partitions[question.partition as usize];
        partition.loose -= question.loose;
        if std::mem::take(&mut partition.has_uncounted) {
            partition.runs = [(unread.clone(), at_most)].into();
        } else {
            partition.pin(question.loose, &unread);
        }
        partition.write_off(unread.start);
        let bytes = |it: &Partition| it.loose + it.runs.iter().map(|(_, bytes)| bytes).sum::<u64>();
        self.unread = self.partitions.iter().map(bytes).sum();
    }
}

impl Partition {
    fn pin(&mut self, bytes: u64, unread: &Range<u64>) {
        let is_long = self.runs.len() == MAX_RUNS;
        match self.runs.back_mut() {
            Some((last, held)) if is_long || last.end == unread.end => (last.end, *held) = (unread.end, *held + bytes),
            last => {
                let start = last.map_or(0, |(last, _)| last.end);
                self.runs.push_back((start..unread.end, bytes));
            }
        }
    }

    /// The last run stays, empty, to mark where the next begins.
    fn write_off(&mut self, read: u64) {
        while self.runs.len() > 1 && self.runs[0].0.end <= read {
            self.runs.pop_front();
        }
        if let Some((offsets, bytes)) = self.runs.front_mut() {
            let start = read.max(offsets.start).min(offsets.end);
            *bytes = scale(*bytes, offsets.end - start, offsets.end.saturating_sub(offsets.start));
            offsets.start = start;
        }
    }
}

fn scale(bytes: u64, part: u64, whole: u64) -> u64 {
    (u128::from(bytes) * u128::from(part) / u128::from(whole.max(1))).try_into().unwrap_or(u64::MAX)
}

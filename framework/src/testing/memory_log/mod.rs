//! A [`Log`] in memory that behaves as Kafka does, with no threads and no clock: only a call changes anything, so the
//! same calls always give the same results.

mod cluster;
mod group;
#[cfg(test)]
mod image;
mod partition;
mod reader;
mod session;

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use self::cluster::Cluster;
#[cfg(test)]
pub(crate) use self::image::{MessageImage, TopicImage};
use self::partition::Fate;
use self::reader::MemoryFeed;
use self::session::MemorySession;
use crate::log::{Bounds, Feed, Log, Membership, Message, Messages, Position, Retention, Session, TopicInfo};
use crate::{Error, ErrorKind, Result, Timestamp};

/// A way for a transaction to fail. See [`MemoryLog::fail_next`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The commit aborts, as when another member joins.
    Abort,
    /// The write aborts because the log is too slow.
    TimeOut,
    /// The commit succeeds, but its answer is lost.
    UnknownCommitted,
    /// The commit is lost, so the transaction stays open until its writer is reset or fenced.
    UnknownAborted,
}

/// Topics, groups and transactions in memory. Clones share them.
///
/// Dropping a session without closing it is a crash: it stays a member until [`expire`](Self::expire), and its
/// transaction stays open until its writer joins again or is fenced. Messages with no timestamp get the Unix epoch.
///
/// ```
/// use tidegate::log::{Log, Message};
/// use tidegate::testing::MemoryLog;
///
/// let log = MemoryLog::new();
/// log.create("clicks", 2);
/// log.append("clicks", 1, Message { value: Some(b"/cart"), ..Message::default() })?;
/// assert_eq!(log.read_committed("clicks", 1, 0).len(), 1);
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct MemoryLog(Arc<Mutex<Cluster>>);

impl MemoryLog {
    /// A log with no topics.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a topic that keeps every message, unless it exists.
    pub fn create(&self, topic: &str, partitions: u32) {
        self.with(|cluster| cluster.create(topic, partitions, Retention::UntilTrimmed));
    }

    /// Gives a topic more partitions, if there is such a topic.
    pub fn add_partitions(&self, topic: &str, more: u32) {
        self.with(|cluster| cluster.grow(topic, more));
    }

    /// Deletes a topic, and the offsets committed for it.
    pub fn delete(&self, topic: &str) {
        self.with(|cluster| cluster.delete(topic));
    }

    /// Forgets a group's offsets, as when they expire.
    pub fn delete_offsets(&self, group: &str) {
        self.with(|cluster| cluster.group(group).offsets.clear());
    }

    /// Sets the limit on a message's size for every topic. It starts at 1 MiB.
    pub fn set_max_message_bytes(&self, bytes: usize) {
        self.with(|cluster| cluster.max_message_bytes = Some(bytes));
    }

    /// The committed messages from offset `from` up to the stable end. A partition that does not exist has none.
    pub fn read_committed(&self, topic: &str, partition: u32, from: u64) -> Messages {
        let mut messages = Messages::default();
        if let Ok(partition) = self.0.lock().partition(topic, partition) {
            partition.read(from, &mut messages, usize::MAX, usize::MAX);
        }
        messages
    }

    /// Drops a member from its group, as when its session times out. If it is alive, it polls `Lost` and joins again.
    pub fn expire(&self, writer: &str) {
        self.with(|cluster| cluster.groups.values_mut().for_each(|group| group.remove(writer)));
    }

    /// Makes a coming transaction fail. Faults queue up, one for each transaction.
    pub fn fail_next(&self, fault: Fault) {
        self.with(|cluster| cluster.faults.push_back(fault));
    }

    /// Delays a partition's fetches, or lets them go on. A held reader finds nothing and is not caught up.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn hold(&self, topic: &str, partition: u32, held: bool) {
        self.with(|cluster| cluster.change(topic, partition).map(|partition| partition.held = held))
            .expect("only a partition that exists can be held");
    }

    /// Wakes readers only after unlocking, since a waker may call straight back.
    fn with<T>(&self, change: impl FnOnce(&mut Cluster) -> T) -> T {
        let mut cluster = self.0.lock();
        let result = change(&mut cluster);
        let due = std::mem::take(&mut cluster.due);
        drop(cluster);
        due.into_iter().for_each(Waker::wake);
        result
    }
}

impl Log for MemoryLog {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        Ok(self.with(|cluster| cluster.describe(topic).ok()))
    }

    fn ensure(&self, topic: &str, partitions: u32, retention: Retention) -> Result<TopicInfo> {
        self.with(|cluster| {
            if cluster.create(topic, partitions, retention) != retention {
                return Err(Error::new(ErrorKind::Topic, format_args!("topic `{topic}` has the wrong retention"))
                    .with_remedy("delete the topic, or give the job another name"));
            }
            cluster.describe(topic)
        })
    }

    fn bounds(&self, topic: &str, partition: u32) -> Result<Bounds> {
        self.with(|cluster| Ok(cluster.partition(topic, partition)?.bounds()))
    }

    fn offset_at(&self, topic: &str, partition: u32, time: Timestamp) -> Result<u64> {
        self.with(|cluster| Ok(cluster.partition(topic, partition)?.offset_at(time)))
    }

    fn trim(&self, topic: &str, partition: u32, offset: u64) -> Result<()> {
        self.with(|cluster| {
            if cluster.change(topic, partition)?.trim(offset) {
                return Ok(());
            }
            let cause = format!("offset {offset} is past the end of topic `{topic}`, partition {partition}");
            Err(Error::new(ErrorKind::DataLoss, cause).with_remedy("restore the topic"))
        })
    }

    fn append(&self, topic: &str, partition: u32, message: Message<'_>) -> Result<u64> {
        let mut messages = Messages::default();
        messages.push(message);
        self.with(|cluster| cluster.append(topic, partition, &messages, Fate::Committed))
    }

    fn feed(&self, topic: &str, _partitions: u32, _memory: usize) -> Result<Arc<dyn Feed>> {
        Ok(Arc::new(MemoryFeed { log: self.clone(), topic: topic.to_owned() }))
    }

    fn unstable_keys(&self, topic: &str, partition: u32, end: u64) -> Result<Vec<Vec<u8>>> {
        self.with(|cluster| Ok(cluster.partition(topic, partition)?.unstable_keys(end)))
    }

    fn fence(&self, writer: &str) -> Result<()> {
        self.with(|cluster| cluster.fence(writer));
        Ok(())
    }

    fn committed(&self, group: &str, topic: &str, partition: u32) -> Result<Option<Position>> {
        self.with(|cluster| cluster.committed(group, topic, partition))
    }

    fn members(&self, group: &str) -> Result<usize> {
        Ok(self.with(|cluster| cluster.group(group).members.len()))
    }

    fn remove_group(&self, group: &str) -> Result<()> {
        if self.members(group)? > 0 {
            return Err(Error::new(ErrorKind::Refused, format_args!("group `{group}` has members"))
                .with_remedy("stop the job's workers"));
        }
        self.delete_offsets(group);
        Ok(())
    }

    fn remove_topic(&self, topic: &str) -> Result<()> {
        self.delete(topic);
        Ok(())
    }

    fn join(&self, membership: &Membership) -> Result<Box<dyn Session>> {
        Ok(Box::new(MemorySession::join(self.clone(), membership.clone())))
    }
}

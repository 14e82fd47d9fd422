//! What the runtime needs of a partitioned, transactional log. Connectors implement these traits; jobs do not use them.
//!
//! Calls may block, but for seconds at most. One that fails because a server cannot be reached returns
//! [`ErrorKind::Unavailable`](crate::ErrorKind::Unavailable), and the runtime tries again. Any other error stops the
//! job, so it names a remedy.

mod messages;
mod session;
mod topic;

use std::sync::Arc;
use std::task::Waker;

pub use messages::{Message, Messages, PackedHeaders};
pub use session::{Assignment, Commit, Membership, Outcome, Position, Session, Write};
pub use topic::{Bounds, Retention, TopicInfo};

use crate::{Result, Timestamp};

/// A cluster of topics.
pub trait Log: Send + Sync + 'static {
    /// Describes a topic, or returns `None` if there is no such topic.
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>>;

    /// Creates one of the job's own topics unless it exists, and describes it. An existing topic may have another
    /// partition count; one whose settings could lose what `retention` keeps is refused.
    fn ensure(&self, topic: &str, partitions: u32, retention: Retention) -> Result<TopicInfo>;

    /// Where a partition starts and ends just now.
    fn bounds(&self, topic: &str, partition: u32) -> Result<Bounds>;

    /// The offset of the first message stamped `time` or later, or else the partition's stable end.
    fn offset_at(&self, topic: &str, partition: u32, time: Timestamp) -> Result<u64>;

    /// Deletes the messages before `offset`.
    fn trim(&self, topic: &str, partition: u32, offset: u64) -> Result<()>;

    /// Writes one message outside any transaction, and returns its offset once it is durable.
    fn append(&self, topic: &str, partition: u32, message: Message<'_>) -> Result<u64>;

    /// Opens a way to read up to `partitions` partitions of a topic at once, which together prefetch about `memory`
    /// bytes at most.
    fn feed(&self, topic: &str, partitions: u32, memory: usize) -> Result<Arc<dyn Feed>>;

    /// The distinct keys of the messages from the stable end up to `end`, whether or not they are committed.
    fn unstable_keys(&self, topic: &str, partition: u32, end: u64) -> Result<Vec<Vec<u8>>>;

    /// Ends whatever transaction `writer` has open, and shuts out the process that had it.
    fn fence(&self, writer: &str) -> Result<()>;

    /// What `group` has committed for a partition. It is `Unavailable` while an open transaction may yet change that.
    fn committed(&self, group: &str, topic: &str, partition: u32) -> Result<Option<Position>>;

    /// How many members a group has. One that has died counts until its session times out.
    fn members(&self, group: &str) -> Result<usize>;

    /// Forgets a group that has no members, and its offsets, if there is such a group.
    fn remove_group(&self, group: &str) -> Result<()>;

    /// Deletes a topic, if there is one. It may be described for a moment longer.
    fn remove_topic(&self, topic: &str) -> Result<()>;

    /// Joins a job's group. Any transaction left open under the same writer has ended when this returns.
    fn join(&self, membership: &Membership) -> Result<Box<dyn Session>>;
}

/// Reads the partitions of one topic.
pub trait Feed: Send + Sync + 'static {
    /// Starts to read committed messages at `offset`. A partition has one reader at a time, and dropping it stops the
    /// reading. `waker` is woken when a [`Reader::read`] that found nothing would now find something.
    fn open(&self, partition: u32, offset: u64, waker: Waker) -> Result<Box<dyn Reader>>;
}

/// Reads one partition, in order, leaving out aborted and undecided messages.
pub trait Reader: Send {
    /// Appends what has been fetched to `into`, stopping once `into` holds `max_messages` or about `max_bytes`. It
    /// never blocks, and rides out a broker's absence. It fails with `DataLoss` if the next offset was deleted or is
    /// past the partition's end.
    fn read(&mut self, into: &mut Messages, max_messages: usize, max_bytes: usize) -> Result<()>;

    /// The offset at which to resume after all that was read. At the partition's stable end it is that end, even if
    /// markers, aborted messages or gaps come last.
    fn position(&self) -> u64;

    /// Whether the last thing read was the partition's stable end.
    fn is_caught_up(&self) -> bool;
}

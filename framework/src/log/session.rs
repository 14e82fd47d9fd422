use std::time::Duration;

use super::Messages;
use crate::Result;

/// Who joins which group.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The group: the job's name.
    pub group: String,
    /// The topic whose partitions are the slots to share out.
    pub slots_topic: String,
    /// This worker's name, as a member and as a writer of transactions. It starts with the job's name.
    pub writer: String,
    /// How long the group waits for a silent member before it moves its slots.
    pub session_timeout: Duration,
    /// The bytes that the client may hold while it writes.
    pub memory: usize,
}

/// A change in the slots that a worker owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assignment {
    /// These slots are now the worker's too.
    Gained(Vec<u32>),
    /// These slots must go. The worker may still commit for them, and then calls [`Session::release`].
    Revoked(Vec<u32>),
    /// Ownership was broken, so another worker may have had any slot. The worker owns nothing now. Slots that the group
    /// still gives it come again as `Gained`.
    Lost,
}

/// An offset that a group committed, with its note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The next offset to read.
    pub offset: u64,
    /// A short ASCII text. Tools that reset offsets leave it empty.
    pub note: String,
}

/// Messages for one partition.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// The messages, in order.
    pub messages: &'a Messages,
    /// Whether they are compressed already, so that the log need not try.
    pub packed: bool,
}

/// An offset to commit for the group.
#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// The next offset to read.
    pub offset: u64,
    /// See [`Position::note`].
    pub note: &'a str,
}

/// How a step of a transaction ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<T = ()> {
    /// It worked.
    Done(T),
    /// Nothing of the transaction is or will be committed. `timed_out` says that a smaller one may do better.
    Aborted {
        /// Whether the log was too slow, as opposed to a change in the group.
        timed_out: bool,
    },
    /// It may or may not have committed. [`Session::reset`] settles it.
    Unknown,
}

/// One worker's membership of its job's group, and its transactions. One thread drives both, so a slot never moves in
/// the middle of a commit.
pub trait Session: Send {
    /// The next change in the worker's slots. It does not block, and must be called several times a second. It fails
    /// if another process has taken this worker's identity.
    fn poll(&mut self) -> Result<Option<Assignment>>;

    /// Lets the slots of the last [`Assignment::Revoked`] go.
    fn release(&mut self) -> Result<()>;

    /// Begins a transaction and writes to it, in order. Once all is durable it returns, for each write, the offset of
    /// its first message.
    fn write(&mut self, writes: &[Write<'_>]) -> Result<Outcome<Vec<u64>>>;

    /// Commits the transaction that `write` began along with the offsets, of which there is at least one. It aborts
    /// unless the worker has been a member without a break since it last gained a slot after owning none.
    fn commit(&mut self, offsets: &[Commit<'_>]) -> Result<Outcome>;

    /// After [`Outcome::Unknown`], ends the transaction one way or the other, so that committed offsets tell which.
    /// It is `Unavailable` until the worker is known to be a member still, or again.
    fn reset(&mut self) -> Result<()>;

    /// Ends the session within a few seconds. With `leave` the slots move at once; otherwise the group keeps them for
    /// this worker's restart until the session times out.
    fn close(self: Box<Self>, leave: bool);
}

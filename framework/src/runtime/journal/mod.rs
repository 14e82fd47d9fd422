//! A task's log of checkpoints.
//!
//! An entry is a [`Header`] followed by chunks of state rows. Rows are idempotent puts and deletes, so replaying the
//! entries after any copy of the state, or after the header's `base` with no copy at all, rebuilds the state.

mod frame;
mod pointer;

pub(crate) use frame::{Block, EntryReader, decompress, write_entry};
pub(crate) use pointer::{Pointer, mirror_note};

use crate::{Error, ErrorKind};

/// Names a checkpoint. Two owners of a task may use the same number, but never the same nonce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CheckpointId {
    pub number: u64,
    pub nonce: u64,
}

/// All of a checkpoint but its rows and output. The default is the state before a task's first checkpoint.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Header {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(fixed64, tag = "2")]
    pub nonce: u64,
    #[prost(fixed64, tag = "3")]
    pub parent_nonce: u64,
    /// The revision of the manifest that its writer ran under.
    #[prost(uint64, tag = "4")]
    pub revision: u64,
    /// The task's wall clock, in milliseconds.
    #[prost(int64, tag = "5")]
    pub wall: i64,
    #[prost(message, repeated, tag = "6")]
    pub inputs: Vec<SavedInput>,
    #[prost(message, repeated, tag = "7")]
    pub states: Vec<SavedState>,
    /// The journal's running size, this entry included.
    #[prost(uint64, tag = "8")]
    pub written: u64,
    /// The entries after this mark hold all live state, unless `base_is_snapshot`.
    #[prost(message, required, tag = "9")]
    pub base: Mark,
    #[prost(message, optional, tag = "10")]
    pub sweep: Option<Sweep>,
    /// The remote snapshots that are retained, oldest first.
    #[prost(message, repeated, tag = "20")]
    pub snapshots: Vec<Adopted>,
    /// Whether the entries after `base` need a snapshot to start from.
    #[prost(bool, tag = "21")]
    pub base_is_snapshot: bool,
}

impl Header {
    pub fn id(&self) -> CheckpointId {
        CheckpointId { number: self.number, nonce: self.nonce }
    }

    /// Whether sizes can be worked out from it.
    fn is_sound(&self) -> bool {
        self.base.written <= self.written && self.written < u64::MAX / 2
    }

    pub fn parent(&self) -> CheckpointId {
        CheckpointId { number: self.number.saturating_sub(1), nonce: self.parent_nonce }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct SavedInput {
    #[prost(string, tag = "1")]
    pub step: String,
    #[prost(string, tag = "2")]
    pub topic_id: String,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    #[prost(sint64, repeated, tag = "4")]
    pub watermark: Vec<i64>,
    /// The offset before which a bounded source ends.
    #[prost(uint64, optional, tag = "5")]
    pub end: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct SavedState {
    #[prost(fixed32, tag = "1")]
    pub id: u32,
    #[prost(uint32, tag = "2")]
    pub version: u32,
}

/// The place in a journal just after a committed entry.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Mark {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(uint64, tag = "2")]
    pub offset: u64,
    #[prost(uint64, tag = "3")]
    pub written: u64,
}

/// A re-journaling of all live state that is under way.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Sweep {
    /// Where it began: the next `base`.
    #[prost(message, required, tag = "1")]
    pub from: Mark,
    #[prost(bytes = "vec", tag = "2")]
    pub cursor: Vec<u8>,
}

/// A remote snapshot that a checkpoint relies on.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Adopted {
    #[prost(message, required, tag = "1")]
    pub mark: Mark,
    /// That of the owner that uploaded it.
    #[prost(fixed64, tag = "2")]
    pub nonce: u64,
}

/// A journal that does not hold what it must.
pub(crate) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DataLoss, cause)
        .with_remedy("bring the journal topic back from a copy, or start the job under another `job.name`, from a savepoint or afresh")
}

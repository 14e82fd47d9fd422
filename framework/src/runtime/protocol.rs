//! What tasks and their coordinator say to each other.

use std::sync::Arc;

use super::Topic;
use super::journal::{CheckpointId, Mark};
use crate::Error;
use crate::log::Messages;

/// One partition of one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId {
    pub stage: usize,
    pub partition: u32,
}

/// From the coordinator to a task.
pub(crate) enum Command {
    /// Seal a checkpoint.
    Barrier,
    /// A checkpoint of this many bytes has committed, and its journal entry ends at `mark`.
    Committed { mark: Mark, bytes: usize },
    /// Seal a last checkpoint, take a snapshot once it has committed, and stop.
    Finish,
    /// Stop at once. Nothing more will be committed.
    Kill,
}

/// From a task to the coordinator.
pub(crate) enum Report {
    WantsBarrier,
    Sealed(Box<Checkpoint>),
    /// No more checkpoints will come.
    Finished,
    /// The task is gone. If its slot is still owned it is restored, with before-images if `careful`.
    Stopped {
        careful: bool,
    },
    Failed(Error),
}

/// All that a task did between two barriers.
pub(crate) struct Checkpoint {
    pub task: TaskId,
    pub id: CheckpointId,
    pub parent: CheckpointId,
    /// The journal's running size after this entry.
    pub written: u64,
    /// The journal offset from which a restore without a snapshot starts.
    pub base: u64,
    /// The drain in which it leaves the task at rest.
    pub rest: Option<u64>,
    pub entry: Messages,
    pub output: Vec<Output>,
    /// The next offset of each input.
    pub offsets: Vec<u64>,
    pub bytes: usize,
}

/// What a checkpoint writes to one partition.
pub(crate) struct Output {
    pub topic: Arc<Topic>,
    pub partition: u32,
    pub messages: Messages,
}

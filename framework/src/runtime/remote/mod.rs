//! Snapshots in an object store.
//!
//! Under `JOB/STAGE-PARTITION/JOURNAL-ID/`, each snapshot is an index in `snapshots/` that lists its files as pieces in
//! `pieces/`. Snapshots share the pieces of unchanged files.
//!
//! # Invariants
//!
//! Nothing fences an object store, so these hold for a zombie too.
//!
//! - Only snapshots of committed checkpoints are uploaded, and an index is written after its pieces.
//! - A name carries the checkpoint's number and the uploader's nonce, so no object is replaced by other bytes.
//! - An upload shares only the pieces of the last adopted snapshot, and pieces with a higher number.
//! - Clean-up follows a committed adoption. It spares that snapshot's pieces and everything with its number or a higher
//!   one, which by the last rule is all that any later snapshot can need.

mod clean;
mod download;
mod index;
mod objects;
mod s3;
#[cfg(test)]
mod tests;
mod upload;

use std::sync::Arc;

pub(crate) use index::{Index, Name};
use object_store::path::Path;
pub(crate) use objects::Objects;
pub(crate) use upload::{Files, Fingerprints};

use super::{Deployment, TaskId};

/// One task's part of the object store.
#[derive(Clone)]
pub(crate) struct Shelf {
    objects: Arc<Objects>,
    snapshots: Path,
    pieces: Path,
}

impl Shelf {
    /// `None` unless the job keeps remote snapshots.
    pub fn of(deployment: &Deployment, task: TaskId) -> Option<Self> {
        let (objects, stage) = (deployment.objects.clone()?, &deployment.stages[task.stage]);
        Some(Self::at(objects, deployment.job(), &stage.name, task.partition, &stage.journal.info.id))
    }

    pub fn at(objects: Arc<Objects>, job: &str, stage: &str, partition: u32, journal_id: &str) -> Self {
        let root =
            [job, &format!("{stage}-{partition}"), journal_id].into_iter().fold(objects.prefix.clone(), Path::join);
        Self { objects, snapshots: root.clone().join("snapshots"), pieces: root.join("pieces") }
    }

    fn index_path(&self, name: Name) -> Path {
        self.snapshots.clone().join(name.to_string())
    }

    fn piece_path(&self, piece: &index::Piece) -> Path {
        self.pieces.clone().join(piece.to_string())
    }
}

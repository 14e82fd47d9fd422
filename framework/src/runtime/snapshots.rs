//! A task's directory: its live store, which is never trusted after a restart, and its snapshots.
//!
//! A snapshot counts only once it has a label, which is written after its checkpoint has committed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use prost::Message;

use super::journal::{CheckpointId, Header, Mark};
use crate::{Error, Result};

const FORMAT: u32 = 1;
const LABEL: &str = "label";
const STATE: &str = "state";

/// Says which checkpoint a snapshot holds. It is stored with a CRC-32 after it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Label {
    #[prost(uint32, tag = "1")]
    format: u32,
    #[prost(string, tag = "2")]
    journal_id: String,
    #[prost(message, required, tag = "3")]
    pub mark: Mark,
    #[prost(message, required, tag = "4")]
    pub header: Header,
}

#[derive(Clone)]
pub(crate) struct TaskDir {
    path: PathBuf,
    journal_id: String,
}

impl TaskDir {
    pub fn new(path: PathBuf, journal_id: &str) -> Self {
        Self { path, journal_id: journal_id.to_owned() }
    }

    /// Each owner has its own, because a store may still be closing in the background when the next one opens.
    pub fn live(&self, nonce: u64) -> PathBuf {
        self.path.join(format!("live-{nonce:016x}"))
    }

    fn snapshot(&self, id: CheckpointId) -> PathBuf {
        self.path.join(format!("snapshot-{}-{:016x}", id.number, id.nonce))
    }

    /// Where the store's files for the snapshot of a checkpoint are.
    pub fn state_of(&self, id: CheckpointId) -> PathBuf {
        self.snapshot(id).join(STATE)
    }

    /// Makes room for a new snapshot.
    pub fn begin(&self, id: CheckpointId) -> Result<PathBuf> {
        let path = self.snapshot(id);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).map_err(|error| failed(&path, error))?;
        Ok(self.state_of(id))
    }

    /// Labels a finished snapshot, and removes the older ones.
    pub fn publish(&self, header: Header, mark: Mark) -> Result<()> {
        let path = self.snapshot(header.id());
        let mut bytes = Label { format: FORMAT, journal_id: self.journal_id.clone(), mark, header }.encode_to_vec();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        // Syncing would stall the task, and a torn label only makes the next restore longer.
        fs::write(path.join(LABEL), bytes).map_err(|error| failed(&path, error))?;
        self.remove(|other| other != path && has_prefix(other, "snapshot-"));
        Ok(())
    }

    /// The newest snapshot of this journal. Everything else in the directory is removed.
    pub fn tidy(&self) -> Result<Option<Label>> {
        fs::create_dir_all(&self.path).map_err(|error| failed(&self.path, error))?;
        let newest = self.entries().filter_map(|path| self.label_in(&path)).max_by_key(|label| label.mark.number);
        let kept = newest.as_ref().map(|label| self.snapshot(label.header.id()));
        self.remove(|path| Some(path) != kept.as_deref());
        Ok(newest)
    }

    pub fn remove_snapshots(&self) {
        self.remove(|path| has_prefix(path, "snapshot-"));
    }

    pub fn remove_live(&self) {
        self.remove(|path| has_prefix(path, "live-"));
    }

    fn label_in(&self, snapshot: &Path) -> Option<Label> {
        let bytes = fs::read(snapshot.join(LABEL)).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        let label = (crc32fast::hash(body).to_be_bytes() == *checksum).then(|| Label::decode(body).ok())??;
        (label.format == FORMAT && label.journal_id == self.journal_id).then_some(label)
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Failing clean-up only costs space, and the next restore tries again.
    fn remove(&self, unwanted: impl Fn(&Path) -> bool) {
        self.entries().filter(|path| unwanted(path)).for_each(|path| drop(fs::remove_dir_all(path)));
    }
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::storage(format_args!("write to {}", path.display()), error)
}

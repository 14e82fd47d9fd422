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
    pub fn publish(&self, header: Header, mark: Mark) -> Result<Label> {
        let path = self.snapshot(header.id());
        let label = Label { format: FORMAT, journal_id: self.journal_id.clone(), mark, header };
        let write = || {
            // A store takes the files that it was opened with for durable, and downloaded ones are not.
            files_under(&path)?.iter().try_for_each(|file| fs::File::open(file)?.sync_all())?;
            // A torn label only makes the next restore longer.
            fs::write(path.join(LABEL), checksummed(&label))
        };
        write().map_err(|error| failed(&path, error))?;
        self.remove(|other| other != path && has_prefix(other, "snapshot-"));
        Ok(label)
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
        let label: Label = unchecksummed(&fs::read(snapshot.join(LABEL)).ok()?)?;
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

/// A message with a CRC-32 after it.
pub(crate) fn checksummed(message: &impl Message) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

pub(crate) fn unchecksummed<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(body).to_be_bytes() == *checksum).then(|| M::decode(body).ok())?
}

/// The files in a directory and in those below it, in order.
pub(crate) fn files_under(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::storage(format_args!("write to {}", path.display()), error)
}

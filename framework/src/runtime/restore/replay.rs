//! Applies a journal to a copy of a task's state.

use std::path::Path;
use std::task::Waker;
use std::time::Duration;

use super::progress::Progress;
use crate::log::Messages;
use crate::runtime::journal::{Block, EntryReader, Header, Mark, broken};
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::snapshots::{Label, TaskDir};
use crate::runtime::{Deployment, TaskId};
use crate::state::Rebuild;
use crate::{Origin, Result};

/// Little enough to stay in the processor's cache between the checksum and the copy.
const READ_BYTES: usize = 512 << 10;

/// A store on its way through a journal. It can be interrupted at any pause, and go on later.
pub(super) struct Replay {
    pub rebuild: Rebuild,
    /// Names the store's directory, and the ownership that it may become.
    pub nonce: u64,
    /// Of the last entry that has begun.
    pub header: Header,
    /// The offset after the last message.
    pub offset: u64,
    /// The offset up to which the journal holds nothing more.
    pub seen: u64,
    /// Of the local snapshot.
    pub snapshot: Option<Label>,
    /// Whether the store has every row, and not only those that some entries have changed.
    pub is_whole: bool,
    /// The number of the checkpoint before the first entry; none before any is known.
    after: Option<u64>,
    entries: EntryReader,
}

impl Replay {
    pub fn from_nothing(deployment: &Deployment, dir: &TaskDir, offset: u64) -> Result<Self> {
        Self::open(deployment, dir, None, offset, Header::default())
    }

    pub fn from_snapshot(deployment: &Deployment, dir: &TaskDir, files: &Path, label: Label) -> Result<Self> {
        Self::open(deployment, dir, Some(files), label.mark.offset, label.header)
    }

    fn open(deployment: &Deployment, dir: &TaskDir, files: Option<&Path>, offset: u64, header: Header) -> Result<Self> {
        let (nonce, is_whole) = (fastrand::u64(1..), files.is_some() || offset == 0);
        Ok(Self {
            rebuild: deployment.storage.rebuild(&dir.live(nonce), files)?,
            after: is_whole.then_some(header.number),
            seen: offset,
            snapshot: None,
            entries: EntryReader::default(),
            nonce,
            header,
            offset,
            is_whole,
        })
    }

    pub fn mark(&self) -> Mark {
        Mark { number: self.header.number, offset: self.offset, written: self.header.written }
    }

    pub fn is_between_entries(&self) -> bool {
        self.entries.is_between_entries()
    }

    /// Applies the messages before `end`, and returns their size.
    pub fn advance(&mut self, deployment: &Deployment, task: TaskId, end: u64, pause: Pause<'_>) -> Result<u64> {
        if self.seen >= end {
            return Ok(0);
        }
        let (stage, partition) = (&deployment.stages[task.stage], task.partition);
        let progress = Progress::new(deployment, task, "replaying the journal", end - self.seen);
        let mut reader = patiently(pause, || stage.journal_feed.open(partition, self.seen, Waker::noop().clone()))?;
        let (mut messages, mut bytes) = (Messages::default(), 0);
        while self.seen < end {
            messages.clear();
            reader.read(&mut messages, usize::MAX, READ_BYTES)?;
            for message in messages.iter().take_while(|message| message.offset < end) {
                let origin = || Origin { topic: stage.journal.name.clone(), partition, offset: message.offset };
                self.apply(message.value.unwrap_or_default()).map_err(|error| error.at(origin()))?;
                self.offset = message.offset + 1;
            }
            let before = std::mem::replace(&mut self.seen, reader.position().min(end));
            progress.add(self.seen.saturating_sub(before), messages.size() as u64);
            bytes += messages.size() as u64;
            pause(Duration::from_millis(messages.is_empty().into()))?;
        }
        Ok(bytes)
    }

    fn apply(&mut self, message: &[u8]) -> Result<()> {
        match self.entries.read(message)? {
            Some(Block::Header(header)) => self.begin_entry(*header),
            Some(Block::Rows(rows)) => self.rebuild.apply(&rows),
            None => Ok(()),
        }
    }

    fn begin_entry(&mut self, header: Header) -> Result<()> {
        if self.after.is_some() && header.parent() != self.header.id() {
            let (number, last) = (header.number, self.header.number);
            return Err(broken(format_args!("checkpoint {number} in the journal does not follow checkpoint {last}")));
        }
        let after = *self.after.get_or_insert(header.parent().number);
        self.is_whole |= after == 0 || !header.base_is_snapshot && after <= header.base.number;
        self.header = header;
        Ok(())
    }
}

//! Rebuilds a task's store from its snapshot and its journal.

use std::task::Waker;
use std::time::Duration;

use super::Restored;
use crate::log::Messages;
use crate::runtime::journal::{Block, EntryReader, Header, Mark, Pointer, broken};
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::snapshots::Label;
use crate::runtime::{Deployment, TaskId};
use crate::state::Rebuild;
use crate::{ErrorKind, Origin, Result};

const READ_BYTES: usize = 1 << 20;

pub(super) fn replay(
    deployment: &Deployment,
    task: TaskId,
    pointer: Option<Pointer>,
    pause: Pause<'_>,
) -> Result<Restored> {
    let journal = &deployment.stages[task.stage].journal;
    patiently(pause, || journal.check_unchanged(deployment.log()))?;
    let bounds = patiently(pause, || deployment.log().bounds(&journal.name, task.partition))?;
    // Without a pointer, which expires, the journal's last committed entry is the last checkpoint.
    let (start, end) = pointer.map_or((bounds.start, bounds.stable_end), |pointer| (pointer.base, pointer.end));
    let replay = Replay { deployment, task, pointer, end };
    if end > bounds.end {
        return Err(replay.broken("ends before its last checkpoint"));
    }
    let dir = deployment.dir_of(task);
    // Deletes before the journal's start are gone, so an older copy of the state would bring their rows back.
    if let Some(label) = dir.tidy()?.filter(|label| (start.max(bounds.start)..=end).contains(&label.mark.offset)) {
        match replay.run(label.mark.offset, Some(label), pause) {
            Err(error) if matches!(error.kind(), ErrorKind::DataLoss | ErrorKind::Storage) => {
                let task = deployment.name_of(task);
                tracing::warn!(task, "replaying the whole journal, as the snapshot is of no use: {}", error.cause());
            }
            outcome => return outcome,
        }
    }
    if start < bounds.start {
        return Err(replay.broken(format_args!("has lost offsets {start} to {}", bounds.start - 1)));
    }
    replay.run(start, None, pause).inspect(|_| dir.remove_snapshots())
}

struct Replay<'a> {
    deployment: &'a Deployment,
    task: TaskId,
    pointer: Option<Pointer>,
    end: u64,
}

/// How far a replay has come.
struct Chain {
    last: Header,
    /// The offset after the last entry.
    offset: u64,
    /// The number of the checkpoint before the first one that the state reflects; none before any is known.
    after: Option<u64>,
}

impl Replay<'_> {
    fn run(&self, start: u64, snapshot: Option<Label>, pause: Pause<'_>) -> Result<Restored> {
        let (dir, nonce) = (self.deployment.dir_of(self.task), fastrand::u64(1..));
        let files = snapshot.as_ref().map(|label| dir.state_of(label.header.id()));
        let mut rebuild = self.deployment.storage.rebuild(&dir.live(nonce), files.as_deref())?;
        let mut chain = match &snapshot {
            Some(label) => Chain { last: label.header.clone(), offset: start, after: Some(0) },
            None => Chain { last: Header::default(), offset: start, after: (start == 0).then_some(0) },
        };
        if start < self.end {
            self.read(&mut chain, &mut rebuild, pause)?;
        }
        let Chain { last: header, offset, after } = chain;
        if self.pointer.is_some_and(|pointer| (pointer.id, pointer.end) != (header.id(), offset)) {
            return Err(self.broken("does not hold the checkpoint that the group's offset names"));
        }
        if after.is_none_or(|after| after > header.base.number) {
            return Err(self.broken("has lost its first entries"));
        }
        Ok(Restored {
            store: rebuild.finish()?,
            nonce,
            mark: Mark { number: header.number, offset, written: header.written },
            header,
            snapshot: snapshot.map(|label| label.mark),
            inputs: Vec::new(),
        })
    }

    fn read(&self, chain: &mut Chain, rebuild: &mut Rebuild, pause: Pause<'_>) -> Result<()> {
        let (stage, partition) = (&self.deployment.stages[self.task.stage], self.task.partition);
        let mut reader = patiently(pause, || stage.journal_feed.open(partition, chain.offset, Waker::noop().clone()))?;
        let (mut messages, mut entries) = (Messages::default(), EntryReader::default());
        while reader.position() < self.end {
            messages.clear();
            reader.read(&mut messages, usize::MAX, READ_BYTES)?;
            for message in messages.iter().take_while(|message| message.offset < self.end) {
                let applied = entries.read(message.value.unwrap_or_default()).and_then(|block| match block {
                    Some(Block::Header(header)) => chain.extend(*header),
                    Some(Block::Rows(rows)) => rebuild.apply(&rows),
                    None => Ok(()),
                });
                let origin = || Origin { topic: stage.journal.name.clone(), partition, offset: message.offset };
                applied.map_err(|error| error.at(origin()))?;
                chain.offset = message.offset + 1;
            }
            pause(Duration::from_millis(messages.is_empty().into()))?;
        }
        match entries.is_between_entries() {
            true => Ok(()),
            false => Err(self.broken("ends in the middle of an entry")),
        }
    }

    fn broken(&self, cause: impl std::fmt::Display) -> crate::Error {
        let journal = &self.deployment.stages[self.task.stage].journal.name;
        broken(format_args!("the journal in topic `{journal}`, partition {} {cause}", self.task.partition))
    }
}

impl Chain {
    fn extend(&mut self, header: Header) -> Result<()> {
        if self.after.is_some() && header.parent() != self.last.id() {
            let (number, last) = (header.number, self.last.number);
            return Err(broken(format_args!("checkpoint {number} in the journal does not follow checkpoint {last}")));
        }
        self.after.get_or_insert(header.parent().number);
        self.last = header;
        Ok(())
    }
}

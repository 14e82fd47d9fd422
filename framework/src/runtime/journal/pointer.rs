//! The notes that a task commits with its offsets.

use super::CheckpointId;
use crate::log::Position;

const FORMAT: &str = "tidegate/1";

/// The offset committed for a journal partition: it names the task's last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub id: CheckpointId,
    /// The offset after the checkpoint's entry.
    pub end: u64,
    /// The offset from which a restore without a snapshot starts.
    pub base: u64,
    /// The drain in which the checkpoint left its task at rest.
    pub rest: Option<u64>,
}

impl Pointer {
    pub fn note(&self) -> String {
        let rest = self.rest.map(|drain| format!(" {drain}")).unwrap_or_default();
        format!("{FORMAT} {} {} {}{rest}", self.id.number, self.id.nonce, self.base)
    }

    /// `None` if something other than a task committed the position.
    pub fn parse(position: &Position) -> Option<Self> {
        let mut numbers = position.note.strip_prefix(FORMAT)?.strip_prefix(' ')?.split(' ').map(str::parse);
        let mut next = || numbers.next()?.ok();
        let id = CheckpointId { number: next()?, nonce: next()? };
        Some(Self { id, base: next()?, rest: next(), end: position.offset })
    }
}

/// The note on an input offset that a stage mirrors to the group. It proves that the stage has committed before.
pub(crate) fn mirror_note(stage: &str) -> String {
    format!("{FORMAT} {stage}")
}

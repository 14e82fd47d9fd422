//! Writes sealed checkpoints in one transaction.

use std::collections::BTreeMap;

use crate::Result;
use crate::log::{Commit, Outcome, Session, Write};
use crate::runtime::Deployment;
use crate::runtime::journal::{Pointer, mirror_note};
use crate::runtime::protocol::Checkpoint;

/// Notes in `ends` the offset after each checkpoint's journal entry, as soon as those are known.
pub(super) fn transact(
    session: &mut dyn Session,
    deployment: &Deployment,
    checkpoints: &[Checkpoint],
    ends: &mut Vec<u64>,
) -> Result<Outcome> {
    // Entries go first: it is by them that a task's next owner finds out whose transaction to end.
    let entries = checkpoints.iter().map(|checkpoint| Write {
        topic: &deployment.stages[checkpoint.task.stage].journal.name,
        partition: checkpoint.task.partition,
        messages: &checkpoint.entry,
        packed: true,
    });
    let outputs = checkpoints.iter().flat_map(|checkpoint| &checkpoint.output).map(|output| Write {
        topic: &output.topic.name,
        partition: output.partition,
        messages: &output.messages,
        packed: false,
    });
    let starts = match session.write(&entries.chain(outputs).collect::<Vec<_>>())? {
        Outcome::Done(starts) => starts,
        Outcome::Aborted { timed_out } => return Ok(Outcome::Aborted { timed_out }),
        Outcome::Unknown => return Ok(Outcome::Unknown),
    };
    ends.extend(checkpoints.iter().zip(starts).map(|(checkpoint, start)| start + checkpoint.entry.len() as u64));

    let latest: BTreeMap<_, _> = checkpoints.iter().zip(&*ends).map(|(it, end)| (it.task, (it, *end))).collect();
    let mut positions = Vec::new();
    for (task, (checkpoint, end)) in latest {
        let stage = &deployment.stages[task.stage];
        let pointer = Pointer { id: checkpoint.id, end, base: checkpoint.base, rest: checkpoint.rest };
        positions.push((&stage.journal.name, task.partition, end, pointer.note()));
        for (input, offset) in stage.inputs.iter().zip(&checkpoint.offsets).filter(|(input, _)| input.mirrored) {
            positions.push((&input.topic.name, task.partition, *offset, mirror_note(&stage.name)));
        }
    }
    let commits = positions.iter().map(|(topic, partition, offset, note)| Commit {
        topic,
        partition: *partition,
        offset: *offset,
        note,
    });
    session.commit(&commits.collect::<Vec<_>>())
}

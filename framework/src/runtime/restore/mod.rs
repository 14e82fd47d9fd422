//! Brings a task back to its last committed checkpoint. It blocks, so it runs off the tasks' threads.

mod offsets;
mod progress;
mod replay;
mod search;
mod seats;
mod span;
mod standby;

use std::time::Duration;

use replay::Replay;
use search::{Found, Search};
pub(crate) use seats::{Claim, Seats};
pub(super) use span::first_offset;
pub(crate) use standby::Standby;

use super::journal::{Header, Mark, Pointer, SavedInput, SavedState};
use super::patience::{Pause, patiently};
use super::snapshots::Label;
use super::{Deployment, TaskId};
use crate::state::Store;
use crate::{Error, ErrorKind, Result};

/// A commit's markers land just after it returns, and a writer that is only finishing must not be fenced.
const GRACE: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Restored {
    pub store: Store,
    /// Names this ownership of the task.
    pub nonce: u64,
    /// Of the last committed checkpoint.
    pub header: Header,
    pub mark: Mark,
    /// Of the local snapshot.
    pub snapshot: Option<Label>,
    /// Where each of the stage's inputs goes on.
    pub inputs: Vec<SavedInput>,
    pub claim: Claim,
}

pub(crate) fn restore(deployment: &Deployment, task: TaskId, pause: Pause<'_>) -> Result<Restored> {
    let started = deployment.home.clock.uptime();
    let seat = Claim::for_owner(deployment, task, pause)?;
    end_open_transactions(deployment, task, pause)?;
    let pointer = patiently(pause, || read_pointer(deployment, task))?;
    let (mut restored, Found { from, replayed }) = rebuild(deployment, task, seat, pointer, pause)?;
    check_written_by_a_known_build(deployment, task, &restored.header)?;
    restored.inputs = patiently(pause, || offsets::resume(deployment, task, &restored.header))?;
    tracing::info!(
        task = deployment.name_of(task),
        checkpoint = restored.header.number,
        from,
        replayed = %bytesize::ByteSize(replayed),
        took = ?deployment.home.clock.uptime() - started,
        "restored"
    );
    Ok(restored)
}

/// A task's state as of a checkpoint, for a process that does not own it: nobody is fenced.
pub(super) fn look_at(
    deployment: &Deployment,
    task: TaskId,
    at: Option<Pointer>,
    pause: Pause<'_>,
) -> Result<Restored> {
    let (restored, _) = rebuild(deployment, task, Claim::for_owner(deployment, task, pause)?, at, pause)?;
    Ok(Restored { inputs: offsets::as_saved(deployment, task, &restored.header), ..restored })
}

/// Leaves the inputs to the caller.
fn rebuild(
    deployment: &Deployment,
    task: TaskId,
    (claim, mut replay): (Claim, Option<Replay>),
    at: Option<Pointer>,
    pause: Pause<'_>,
) -> Result<(Restored, Found)> {
    let found = Search::new(deployment, task, &claim.dir, at, &mut replay, pause)?.run(pause)?;
    let replay = replay.expect("a search that succeeds leaves the state");
    let (mark, Replay { rebuild, nonce, header, snapshot, .. }) = (replay.mark(), replay);
    Ok((Restored { store: rebuild.finish()?, nonce, header, mark, snapshot, inputs: Vec::new(), claim }, found))
}

/// An earlier owner's open transaction hides the journal, and the job's output, until it times out.
fn end_open_transactions(deployment: &Deployment, task: TaskId, pause: Pause<'_>) -> Result<()> {
    let (log, journal) = (deployment.log(), &deployment.stages[task.stage].journal.name);
    let end = patiently(pause, || log.bounds(journal, task.partition))?.end;
    let mut waited = Duration::ZERO;
    while patiently(pause, || log.bounds(journal, task.partition))?.stable_end < end {
        pause(POLL)?;
        waited += POLL;
        if waited >= GRACE {
            waited = Duration::ZERO;
            for key in patiently(pause, || log.unstable_keys(journal, task.partition, end))? {
                let writer = String::from_utf8_lossy(&key);
                if writer != deployment.home.writer && writer.starts_with(deployment.job()) {
                    tracing::info!(task = deployment.name_of(task), %writer, "ending an earlier owner's transaction");
                    patiently(pause, || log.fence(&writer))?;
                }
            }
        }
    }
    Ok(())
}

pub(super) fn read_pointer(deployment: &Deployment, task: TaskId) -> Result<Option<Pointer>> {
    let journal = &deployment.stages[task.stage].journal.name;
    let position = deployment.log().committed(deployment.job(), journal, task.partition)?;
    position.map(|position| Pointer::parse(&position).ok_or_else(|| was_reset(journal, task.partition))).transpose()
}

fn was_reset(topic: &str, partition: u32) -> Error {
    let cause = format_args!("the group's offset for topic `{topic}`, partition {partition} was reset from outside");
    Error::new(ErrorKind::DataLoss, cause).with_remedy(
        "delete the group's offsets to go on from the last checkpoint, or use another `job.name` to read input again",
    )
}

/// In a rolling deploy, a slot can come back from a newer build than this one.
fn check_written_by_a_known_build(deployment: &Deployment, task: TaskId, header: &Header) -> Result<()> {
    let stage = &deployment.stages[task.stage];
    let knows = |saved: &SavedState| stage.states.iter().any(|own| own.id == saved.id && own.version >= saved.version);
    let reads = |saved: &SavedInput| stage.inputs.iter().any(|own| own.topic.info.id == saved.topic_id);
    let same_states = header.states.len() == stage.states.len() && header.states.iter().all(knows);
    let same_inputs = header.inputs.len() == stage.inputs.len() && header.inputs.iter().all(reads);
    if header.revision <= deployment.revision || same_states && same_inputs {
        return check_states_are_accounted_for(deployment, task, header);
    }
    let cause = format_args!("a newer build has changed the states or inputs of task {}", deployment.name_of(task));
    Err(Error::new(ErrorKind::Incompatible, cause).with_remedy("replace this worker with the newer build"))
}

/// A manifest that was lost and made anew knows nothing of renames, so a renamed state would seem empty.
fn check_states_are_accounted_for(deployment: &Deployment, task: TaskId, header: &Header) -> Result<()> {
    let is_own = |id| deployment.stages[task.stage].states.iter().any(|own| own.id == id);
    if header.states.iter().all(|saved| is_own(saved.id) || deployment.retired_states.contains(&saved.id)) {
        return Ok(());
    }
    let cause = format_args!("task {} holds a state that the job's manifest does not know", deployment.name_of(task));
    Err(Error::new(ErrorKind::DataLoss, cause)
        .with_remedy("bring the control topic back from a copy, or start a new job from a savepoint"))
}

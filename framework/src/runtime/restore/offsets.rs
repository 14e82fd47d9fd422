//! Finds where each of a restored task's inputs goes on, and checks that its records are still there.

use super::span::{end_offset, first_offset};
use super::was_reset;
use crate::log::Bounds;
use crate::runtime::deployment::InputLayout;
use crate::runtime::journal::{Header, SavedInput, broken, mirror_note};
use crate::runtime::{Deployment, TaskId};
use crate::{Error, ErrorKind, Result};

pub(super) fn resume(deployment: &Deployment, task: TaskId, header: &Header) -> Result<Vec<SavedInput>> {
    let (log, inputs) = (deployment.log(), &deployment.stages[task.stage].inputs);
    let resume = |input: &InputLayout| {
        input.topic.check_unchanged(log)?;
        let bounds = log.bounds(&input.topic.name, task.partition)?;
        let saved = saved_for(input, inputs, header);
        check_mirror(deployment, task, input, header, saved)?;
        let offset = match saved {
            Some(saved) => still_there(deployment, task, input, saved.offset, bounds)?,
            None => first_offset(log, &input.topic.name, task.partition, &input.start)?,
        };
        let end = end_offset(deployment, task, input, saved, offset)?;
        let watermark = saved.map(|saved| saved.watermark.clone()).unwrap_or_default();
        Ok(SavedInput { step: input.step.clone(), topic_id: input.topic.info.id.clone(), offset, watermark, end })
    };
    inputs.iter().map(|input| resume(input).map_err(|error: Error| error.in_step(&input.step))).collect()
}

/// What a checkpoint holds of the stage's inputs, under their present names.
pub(super) fn as_saved(deployment: &Deployment, task: TaskId, header: &Header) -> Vec<SavedInput> {
    let inputs = &deployment.stages[task.stage].inputs;
    let saved = |input: &InputLayout| {
        Some(SavedInput { step: input.step.clone(), ..saved_for(input, inputs, header)?.clone() })
    };
    inputs.iter().filter_map(saved).collect()
}

/// A renamed step takes over the offset that no other step has a name to.
fn saved_for<'a>(input: &InputLayout, all: &[InputLayout], header: &'a Header) -> Option<&'a SavedInput> {
    let of_topic = || header.inputs.iter().filter(|saved| saved.topic_id == input.topic.info.id);
    let is_claimed =
        |saved: &SavedInput| all.iter().any(|it| it.step == saved.step && it.topic.info.id == saved.topic_id);
    of_topic().find(|saved| saved.step == input.step).or_else(|| of_topic().find(|saved| !is_claimed(saved)))
}

fn check_mirror(
    deployment: &Deployment,
    task: TaskId,
    input: &InputLayout,
    header: &Header,
    saved: Option<&SavedInput>,
) -> Result<()> {
    let (stage, topic) = (&deployment.stages[task.stage], &input.topic.name);
    match deployment.log().committed(deployment.job(), topic, task.partition)? {
        Some(mirror) if header.number == 0 && mirror.note == mirror_note(&stage.name) => Err(broken(format_args!(
            "the job has read topic `{topic}` before, but its journal in topic `{}` is empty",
            stage.journal.name
        ))),
        Some(mirror) if mirror.note.is_empty() && saved.is_some_and(|saved| saved.offset != mirror.offset) => {
            Err(was_reset(topic, task.partition))
        }
        _ => Ok(()),
    }
}

fn still_there(deployment: &Deployment, task: TaskId, input: &InputLayout, offset: u64, bounds: Bounds) -> Result<u64> {
    const AFRESH: &str = "start the job under another `job.name`, from a savepoint or afresh";
    let (step, place) = (&input.step, format!("topic `{}`, partition {}", input.topic.name, task.partition));
    if offset > bounds.end {
        let cause = format_args!("{place} ends at offset {}, but the job has read it up to {offset}", bounds.end);
        return Err(Error::new(ErrorKind::DataLoss, cause).with_remedy(AFRESH));
    }
    if offset >= bounds.start {
        return Ok(offset);
    }
    let cause = format!("offsets {offset} to {} of {place} were deleted before they were read", bounds.start - 1);
    if deployment.settings.sources.get(step).is_some_and(|source| source.skip_deleted_input) {
        tracing::warn!(step, "skipping a gap: {cause}");
        return Ok(bounds.start);
    }
    let skip = format!("set `sources.{step}.skip_deleted_input = true` to go on without them");
    Err(Error::new(ErrorKind::DataLoss, cause).with_remedy(if input.is_shuffle { AFRESH } else { &skip }))
}

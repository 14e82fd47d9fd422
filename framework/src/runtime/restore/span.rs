//! Turns a source's start and end into the offsets of one partition.

use crate::log::Log;
use crate::runtime::deployment::InputLayout;
use crate::runtime::journal::SavedInput;
use crate::runtime::{Deployment, TaskId};
use crate::{End, Error, ErrorKind, Result, Start, Timestamp};

/// Where a partition is read from when nothing has been saved of it.
pub(in crate::runtime) fn first_offset(log: &dyn Log, topic: &str, partition: u32, start: &Start) -> Result<u64> {
    match start {
        Start::Earliest => Ok(log.bounds(topic, partition)?.start),
        Start::Latest => Ok(log.bounds(topic, partition)?.stable_end),
        Start::At(time) => log.offset_at(topic, partition, *time),
        Start::Offsets(offsets) => {
            let (offset, bounds) = (listed(log, topic, partition, offsets)?, log.bounds(topic, partition)?);
            if (bounds.start..=bounds.end).contains(&offset) {
                return Ok(offset);
            }
            let cause = format_args!("topic `{topic}`, partition {partition} has no offset {offset} to start at");
            Err(refuse(cause, format_args!("start it at an offset from {} to {}", bounds.start, bounds.end)))
        }
    }
}

/// The offset before which a source that goes on at `offset` ends. An end that has been reached stays, as time is over.
pub(super) fn end_offset(
    deployment: &Deployment,
    task: TaskId,
    input: &InputLayout,
    saved: Option<&SavedInput>,
    offset: u64,
) -> Result<Option<u64>> {
    let (log, topic, partition) = (deployment.log(), &input.topic.name, task.partition);
    let saved_end = saved.and_then(|saved| saved.end);
    let is_reached = saved_end.is_some_and(|end| end <= offset);
    let end = match (&input.end, saved_end) {
        (None, _) if is_reached => {
            let cause = format_args!("a bounded run has ended topic `{topic}`, so all its later records would be late");
            let remedy = "run under another `job.name`; to keep the state, export it and seed that job with it";
            return Err(refuse(cause, remedy));
        }
        (None, _) => return Ok(None),
        (Some(end), Some(saved)) if is_reached || *end == End::Latest => saved,
        (Some(End::Latest), _) => log.bounds(topic, partition)?.stable_end,
        (Some(End::At(time)), _) => log.offset_at(topic, partition, in_the_past(*time, deployment)?)?,
        (Some(End::Offsets(offsets)), _) => listed(log, topic, partition, offsets)?,
    };
    Ok(Some(end.max(offset)))
}

fn in_the_past(time: Timestamp, deployment: &Deployment) -> Result<Timestamp> {
    match time <= deployment.home.clock.now() {
        true => Ok(time),
        false => Err(refuse(format_args!("the source's end, {time}, is in the future"), "run the job after that time")),
    }
}

fn listed(log: &dyn Log, topic: &str, partition: u32, offsets: &[u64]) -> Result<u64> {
    let (listed, partitions) = (offsets.len(), log.describe(topic)?.map_or(0, |info| info.partitions as usize));
    offsets.get(partition as usize).copied().filter(|_| listed == partitions).ok_or_else(|| {
        let cause = format_args!("{listed} offsets are given for the {partitions} partitions of topic `{topic}`");
        refuse(cause, "give one for each partition, in order")
    })
}

fn refuse(cause: impl std::fmt::Display, remedy: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, cause).with_remedy(remedy)
}

//! Proves that a set of checkpoints, one of each task, leaves nothing in between.
//!
//! The pointers are read, then each shuffle is seen to have been read to its end, and then the pointers are read again.
//! If none has moved, all that those checkpoints sent was received by those checkpoints, and nothing else was.

use std::collections::BTreeMap;

use super::DrainId;
use crate::runtime::journal::Pointer;
use crate::runtime::restore::read_pointer;
use crate::runtime::{Deployment, TaskId};
use crate::{ErrorKind, Result};

/// Each task's pointer. It has none if it has never committed, or if the group's offsets have expired.
#[derive(PartialEq)]
pub(in crate::runtime) struct Cut(pub BTreeMap<TaskId, Option<Pointer>>);

/// Why there is no cut just now.
type Obstacle = String;

impl Cut {
    /// With `drain`, every task must also have come to rest in that drain.
    pub fn find(deployment: &Deployment, drain: Option<DrainId>) -> Result<Result<Self, Obstacle>> {
        match Self::prove(deployment, drain) {
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(Err(error.cause().to_owned())),
            outcome => outcome,
        }
    }

    /// The tasks' last checkpoints, whatever is in flight between them.
    pub fn latest(deployment: &Deployment) -> Result<Self> {
        tasks(deployment).map(|task| Ok((task, read_pointer(deployment, task)?))).collect::<Result<_>>().map(Self)
    }

    fn prove(deployment: &Deployment, drain: Option<DrainId>) -> Result<Result<Self, Obstacle>> {
        let mut cut = Self(BTreeMap::new());
        for task in tasks(deployment) {
            let pointer = read_pointer(deployment, task)?;
            if drain.is_some() && pointer.and_then(|pointer| pointer.rest) != drain {
                return Ok(Err(format!("task {} has not come to rest", deployment.name_of(task))));
            }
            cut.0.insert(task, pointer);
        }
        for task in tasks(deployment) {
            for shuffle in deployment.stages[task.stage].inputs.iter().filter(|input| input.is_shuffle) {
                let (log, topic, partition) = (deployment.log(), &shuffle.topic.name, task.partition);
                let bounds = log.bounds(topic, partition)?;
                if log.committed(deployment.job(), topic, partition)?.map_or(bounds.start, |at| at.offset) < bounds.end
                {
                    return Ok(Err(format!("topic `{topic}`, partition {partition} has not been read to its end")));
                }
            }
        }
        Ok(if Self::latest(deployment)? == cut { Ok(cut) } else { Err("tasks are still committing".into()) })
    }
}

fn tasks(deployment: &Deployment) -> impl Iterator<Item = TaskId> {
    let stages = deployment.stages.iter().enumerate();
    stages.flat_map(|(stage, layout)| (0..layout.partitions).map(move |partition| TaskId { stage, partition }))
}

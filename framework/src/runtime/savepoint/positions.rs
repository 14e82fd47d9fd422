//! Where the tasks of a job that starts from a savepoint go on, in their inputs and in time.

use std::collections::BTreeMap;

use super::directory::Position;
use super::{Import, Placement, Savepoint};
use crate::graph::Role;
use crate::runtime::TaskId;
use crate::runtime::deployment::span_of;
use crate::runtime::journal::{Header, SavedInput};
use crate::runtime::manifest::{InputRecord, StageRecord};
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::restore::first_offset;
use crate::{Error, ErrorKind, Result, Start};

pub(super) fn first_headers(
    savepoint: &Savepoint,
    import: &Import,
    placement: &Placement,
    pause: Pause<'_>,
) -> Result<BTreeMap<TaskId, Header>> {
    let wall = savepoint.tasks().iter().map(|task| task.wall).max().unwrap_or_default();
    let mut headers = BTreeMap::new();
    for (stage, record) in import.manifest.stages.iter().enumerate() {
        let inherited = record.inputs.iter().filter_map(|input| Some((input, Earlier::of(input, savepoint, import)?)));
        let inherited: Vec<_> = inherited.collect();
        for partition in 0..record.partitions {
            let inputs = inherited.iter().map(|(input, earlier)| {
                let (offset, watermark) = match input.shuffle {
                    Some(_) => (0, earlier.least_sent()),
                    None => {
                        let offset = patiently(pause, || earlier.offset(input, partition, import));
                        (offset.map_err(|error| error.in_step(&input.step))?, earlier.watermark(partition, placement))
                    }
                };
                Ok(SavedInput { step: input.step.clone(), offset, watermark, ..SavedInput::default() })
            });
            let header = Header { wall, inputs: inputs.collect::<Result<_>>()?, ..Header::default() };
            headers.insert(TaskId { stage, partition }, header);
        }
    }
    Ok(headers)
}

/// One of the inputs in a savepoint.
struct Earlier<'a> {
    stage: &'a StageRecord,
    input: &'a InputRecord,
    /// By partition. A task that had never committed has none.
    positions: Vec<Option<&'a Position>>,
}

impl<'a> Earlier<'a> {
    /// As in any upgrade, a source that was only renamed is known by its topic.
    fn of(new: &InputRecord, savepoint: &'a Savepoint, import: &Import) -> Option<Self> {
        let renamed = &import.plan.graph.renamed;
        let is_named = |old: &InputRecord, new: &InputRecord| {
            old.shuffle.is_some() == new.shuffle.is_some()
                && (old.step == new.step || renamed.iter().any(|(from, to)| (from, to) == (&old.step, &new.step)))
        };
        let all_new = || import.manifest.stages.iter().flat_map(|stage| &stage.inputs);
        let is_orphan = |old: &InputRecord| old.topic == new.topic && !all_new().any(|other| is_named(old, other));
        let stages = || savepoint.manifest().stages.iter();
        let all_old = || stages().flat_map(|stage| stage.inputs.iter().map(move |input| (stage, input)));
        let (stage, input) =
            all_old().find(|it| is_named(it.1, new)).or_else(|| all_old().find(|it| is_orphan(it.1)))?;
        let tasks = savepoint.tasks().iter().filter(|task| task.stage == stage.name);
        let positions = tasks.map(|task| task.inputs.iter().find(|position| position.step == input.step));
        Some(Self { stage, input, positions: positions.collect() })
    }

    fn watermarks(&self) -> impl Iterator<Item = &[i64]> {
        self.positions.iter().map(|position| position.map_or(&[][..], |position| &position.watermark))
    }

    /// The senders repeat their watermarks when they start. Until then, time must not seem to have gone back.
    fn least_sent(&self) -> Vec<i64> {
        self.watermarks().map(|senders| senders.iter().min()).min().flatten().into_iter().copied().collect()
    }

    /// No record may be on time for a window that has closed. So a new partition starts where time had got to, and
    /// where keys change tasks, all start at the latest time that any of those tasks had reached.
    fn watermark(&self, partition: u32, placement: &Placement) -> Vec<i64> {
        let shared = match self.watermarks().nth(partition as usize) {
            _ if self.stage.states.iter().any(|state| placement.moves(state.id)) => self.watermarks().max(),
            Some(own) => return own.into(),
            None => self.watermarks().min(),
        };
        // A jump that waits to be confirmed belongs to its own partition.
        shared.unwrap_or_default().iter().take(2).copied().collect()
    }

    fn offset(&self, new: &InputRecord, partition: u32, import: &Import) -> Result<u64> {
        let (graph, step) = (&import.plan.graph, &new.step);
        if self.watermarks().any(|watermark| watermark.first() == Some(&i64::MAX)) {
            let cause = "the savepoint is of a bounded run that had ended, so all later records would be late";
            return Err(Error::new(ErrorKind::Incompatible, cause).with_remedy("export it, and seed the job with that"));
        }
        let is_same_topic = (&self.input.topic, &self.input.topic_id) == (&new.topic, &new.topic_id);
        if !is_same_topic && !graph.dropped.contains(step) {
            return Err(self.in_another_topic(new));
        }
        let start = match self.positions.get(partition as usize) {
            Some(Some(position)) if is_same_topic => return Ok(position.offset),
            None if is_same_topic => Start::Earliest,
            _ => {
                let spec = graph.nodes.iter().find_map(|node| match &node.role {
                    Role::Source { spec, .. } if *node.name == **step => Some(spec),
                    _ => None,
                });
                span_of(step, spec.expect("an input is a source or a shuffle"), &import.settings).0
            }
        };
        first_offset(&*import.plan.log, &new.topic, partition, &start)
    }

    fn in_another_topic(&self, InputRecord { step, topic, .. }: &InputRecord) -> Error {
        let offsets: Vec<_> = self.positions.iter().map(|position| position.map_or(0, |it| it.offset)).collect();
        let cause = format_args!("the savepoint's offsets, {offsets:?}, are not of this cluster's topic `{topic}`");
        let remedy = format_args!(
            "set `sources.{step}.start` to where it goes on, and call `job.drop_state(\"{step}\")` to start there"
        );
        Error::new(ErrorKind::Incompatible, cause).with_remedy(remedy)
    }
}

//! The stages that a plan would have if the job had never run.

use super::{InputRecord, Manifest, StageRecord, StateRecord};
use crate::graph::{Plan, Role};
use crate::runtime::deployment::existing;
use crate::{Error, ErrorKind, Result};

/// Gives the id and the partition count of the topic that a step reads. An empty id and a count of 0 are not known.
type Describe<'a> = &'a dyn Fn(&str, &str) -> Result<(String, u32)>;

pub(in crate::runtime) fn draft(plan: &Plan, job: &str) -> Result<Vec<StageRecord>> {
    // A missing sink is found here too, so that a job that cannot run creates nothing.
    plan.written_topics().try_for_each(|(step, topic)| existing(&*plan.log, topic, step).map(drop))?;
    stages(plan, job, &|topic, step| existing(&*plan.log, topic, step).map(|info| (info.id, info.partitions)))
}

/// Leaves the partition counts to the stored manifest.
pub(super) fn draft_uncounted(plan: &Plan, job: &str) -> Result<Vec<StageRecord>> {
    let stages = stages(plan, job, &|topic, step| existing(&*plan.log, topic, step).map(|info| (info.id, 0)))?;
    Ok(stages.into_iter().map(|stage| StageRecord { partitions: 0, ..stage }).collect())
}

/// Takes the topics to be as they were.
pub(super) fn draft_offline(plan: &Plan, job: &str, stored: &Manifest) -> Result<Vec<StageRecord>> {
    stages(plan, job, &|topic, _| {
        let mut inputs = stored.stages.iter().flat_map(|stage| stage.inputs.iter().map(move |input| (stage, input)));
        let found = inputs.find(|(_, input)| input.topic == topic);
        Ok(found.map(|(stage, input)| (input.topic_id.clone(), stage.partitions)).unwrap_or_default())
    })
}

fn stages(plan: &Plan, job: &str, describe: Describe<'_>) -> Result<Vec<StageRecord>> {
    let mut stages = Vec::new();
    for index in 0..plan.stages.len() {
        stages.push(stage(plan, job, index, &stages, describe)?);
    }
    Ok(stages)
}

fn stage(plan: &Plan, job: &str, index: usize, earlier: &[StageRecord], describe: Describe<'_>) -> Result<StageRecord> {
    let (mut inputs, mut states) = (Vec::new(), Vec::new());
    let mut counts = Vec::new();
    let mut inherited = None;
    for (_, node) in plan.nodes_of(index) {
        let step = node.name.to_string();
        match &node.role {
            Role::Source { spec, .. } => {
                let (topic_id, partitions) = describe(&spec.topic, &step)?;
                counts.push((format!("topic `{}`", spec.topic), partitions));
                inputs.push(InputRecord { step, topic: spec.topic.clone(), topic_id, shuffle: None });
            }
            Role::ShuffleIn { sender, partitions, format } => {
                counts.extend(partitions.map(|count| (format!("step `{step}`"), count)));
                inherited = inherited.or(earlier.get(plan.stage_of(*sender)).map(|stage| stage.partitions));
                let topic = format!("{job}-shuffle-{step}");
                inputs.push(InputRecord { step, topic, topic_id: String::new(), shuffle: Some(format.clone()) });
            }
            Role::Stateful { states: declared, shape } => states.extend(declared.iter().map(|state| StateRecord {
                step: step.clone(),
                name: state.name.clone(),
                id: 0,
                kind: state.kind.clone(),
                codec: state.codec.clone(),
                version: state.version,
                shape: shape.clone(),
                renamed_from: state.renamed_from.clone(),
                portability: state.portability.clone(),
            })),
            _ => {}
        }
    }
    let known: Vec<_> = counts.iter().filter(|(_, count)| *count > 0).collect();
    if let Some([(one, ones), (other, others)]) = known.array_windows().find(|[one, other]| one.1 != other.1) {
        let cause = format!("{one} has {ones} partitions and {other} has {others}, but they meet in the same tasks");
        let remedy = "give them the same number of partitions, or put `key_by` after each source before they meet";
        return Err(Error::new(ErrorKind::Topic, cause).in_step(&inputs[0].step).with_remedy(remedy));
    }
    let partitions = counts.iter().map(|(_, count)| *count).max().or(inherited).expect("a stage has an input");
    Ok(StageRecord { name: inputs[0].step.clone(), partitions, journal_id: String::new(), inputs, states })
}

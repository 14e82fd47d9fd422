//! The record of what a job has stored, which every build is checked against before it commits anything.

mod control;
mod draft;
mod reconcile;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(super) use self::control::control_topic;
use super::patience::{Pause, patiently};
use crate::graph::Plan;
use crate::log::{Log, Retention};
use crate::{Error, ErrorKind, Result};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u32,
    pub revision: u64,
    /// In the plan's order.
    pub stages: Vec<StageRecord>,
    /// Ids of dropped states. Their rows may linger until a sweep, so an id is never used again.
    pub retired_states: BTreeSet<u32>,
    /// Names of removed stages, whose journals may linger likewise.
    pub retired_stages: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StageRecord {
    pub name: String,
    pub partitions: u32,
    /// Empty until the journal has been created.
    pub journal_id: String,
    pub inputs: Vec<InputRecord>,
    pub states: Vec<StateRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputRecord {
    pub step: String,
    pub topic: String,
    /// Empty until a shuffle's topic has been created.
    pub topic_id: String,
    /// How a shuffle's records are encoded; none for a source.
    pub shuffle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateRecord {
    pub step: String,
    pub name: String,
    /// The prefix of its rows.
    pub id: u32,
    pub kind: String,
    pub codec: String,
    pub version: u32,
    /// The step's keys, and the parameters that give its state meaning.
    pub shape: String,
    #[serde(skip)]
    pub renamed_from: Option<String>,
}

pub(crate) fn journal_topic(job: &str, stage: &str) -> String {
    format!("{job}-journal-{stage}")
}

/// Checks a plan against the stored manifest, creates the topics that it lacks, and stores the result if it differs.
/// `admit` may refuse the plan's stages before anything is changed.
pub(crate) fn agree(
    plan: &Plan,
    job: &str,
    pause: Pause<'_>,
    admit: impl FnOnce(&[StageRecord]) -> Result<()>,
) -> Result<Manifest> {
    let log = &*plan.log;
    let draft = patiently(pause, || draft::draft(plan, job))?;
    admit(&draft)?;
    let control = patiently(pause, || control::Control::open(log, job))?;
    loop {
        let stored = control.read(pause)?;
        let mut wanted = reconcile::reconcile(&stored, draft.clone(), &plan.graph.dropped, &plan.graph.renamed)?;
        patiently(pause, || provide_topics(log, job, &mut wanted))?;
        if wanted.is_same_as(&stored) {
            return Ok(wanted);
        }
        // Another worker may propose this revision too. The first one counts, so read it back.
        wanted.revision += 1;
        patiently(pause, || control.propose(&wanted))?;
    }
}

impl Manifest {
    fn is_same_as(&self, stored: &Self) -> bool {
        serde_json::to_value(self).ok() == serde_json::to_value(stored).ok()
    }
}

fn provide_topics(log: &dyn Log, job: &str, manifest: &mut Manifest) -> Result<()> {
    for stage in &mut manifest.stages {
        provide(log, &journal_topic(job, &stage.name), stage.partitions, &mut stage.journal_id)?;
        for input in stage.inputs.iter_mut().filter(|input| input.shuffle.is_some()) {
            provide(log, &input.topic, stage.partitions, &mut input.topic_id)?;
        }
    }
    Ok(())
}

/// Creates one of the job's own topics if it has never had it. An empty one in place of a lost one would lose state.
fn provide(log: &dyn Log, topic: &str, partitions: u32, id: &mut String) -> Result<()> {
    const AFRESH: &str = "start the job afresh under another `job.name`";
    if !id.is_empty() && log.describe(topic)?.is_none_or(|info| info.id != *id) {
        let cause = format_args!("the job's topic `{topic}` was deleted or re-created, and what it held is gone");
        return Err(Error::new(ErrorKind::DataLoss, cause).with_remedy(AFRESH));
    }
    let info = log.ensure(topic, partitions, Retention::UntilTrimmed)?;
    if info.partitions != partitions {
        let cause = format_args!("the job's topic `{topic}` has {} partitions, not {partitions}", info.partitions);
        return Err(Error::new(ErrorKind::Topic, cause).with_remedy(AFRESH));
    }
    *id = info.id;
    Ok(())
}

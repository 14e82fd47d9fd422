//! The record of what a job has stored, which every build is checked against before it commits anything.

mod control;
mod draft;
mod file;
mod reconcile;
mod shape;

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub(super) use self::control::{Control, control_topic};
pub(super) use self::draft::draft;
pub(super) use self::reconcile::adopt;
use super::drain::Orders;
use super::patience::{Pause, patiently};
use crate::graph::Plan;
use crate::log::{Log, Retention};
use crate::state::portable::Portability;
use crate::{Error, ErrorKind, Result};

const FORMAT: u32 = 1;
const ELSEWHERE: &str = "start the job under another `job.name`, from a savepoint or afresh";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u32,
    pub revision: u64,
    /// In the plan's order.
    pub stages: Vec<StageRecord>,
    /// Ids of dropped states. Their rows may linger until a sweep, so an id is never used again.
    pub retired_states: BTreeSet<u32>,
    /// Names of removed stages, whose journals may linger likewise.
    pub retired_stages: BTreeSet<String>,
    /// Names the import that is still writing the job's first state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub importing: Option<u64>,
}

impl Default for Manifest {
    fn default() -> Self {
        let (stages, retired_states, retired_stages) = Default::default();
        Self { format: FORMAT, revision: 0, stages, retired_states, retired_stages, importing: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StageRecord {
    pub name: String,
    /// 0 in a file that was written with no broker, where it follows from a topic.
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

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[serde(skip)]
    pub portability: Portability,
}

pub(crate) fn journal_topic(job: &str, stage: &str) -> String {
    format!("{job}-journal-{stage}")
}

/// Checks a plan against the stored manifest, creates the topics that it lacks, and stores the result if it differs.
/// `admit` may refuse the plan's stages before anything is changed.
pub(super) fn agree(
    plan: &Plan,
    job: &str,
    pause: Pause<'_>,
    admit: impl FnOnce(&[StageRecord]) -> Result<()>,
) -> Result<(Manifest, Orders)> {
    let log = &*plan.log;
    let draft = patiently(pause, || draft(plan, job))?;
    admit(&draft)?;
    let control = patiently(pause, || Control::open(log, job))?;
    loop {
        let control::Stored { manifest: stored, orders, .. } = control.read(pause)?;
        stored.check_is_whole(job)?;
        orders.refuse_if_stopped(job)?;
        let mut wanted = reconcile::reconcile(&stored, draft.clone(), &plan.graph.dropped, &plan.graph.renamed)?;
        patiently(pause, || provide_topics(log, job, &mut wanted))?;
        if wanted.is_same_as(&stored) {
            return Ok((wanted, orders));
        }
        // Another worker may propose this revision too. The first one counts, so read it back.
        wanted.revision += 1;
        patiently(pause, || control.propose(&wanted))?;
    }
}

/// The stored manifest, for a build that fits it in all but its partition counts. Nothing is changed.
pub(super) fn as_stored(plan: &Plan, job: &str, pause: Pause<'_>) -> Result<(Manifest, Orders)> {
    let control::Stored { manifest: mut stored, orders, .. } = Control::peek(&*plan.log, job, pause)?;
    stored.check_has_run(job)?;
    // All of them have ids, so this only checks that they are still the same ones.
    patiently(pause, || provide_topics(&*plan.log, job, &mut stored))?;
    let draft = patiently(pause, || draft::draft_uncounted(plan, job))?;
    let cause = match reconcile::reconcile(&stored, draft, &plan.graph.dropped, &plan.graph.renamed) {
        Ok(own) if own.is_same_as(&stored) => return Ok((stored, orders)),
        Ok(_) => "its steps, states or topics differ".to_owned(),
        Err(error) => error.cause().to_owned(),
    };
    Err(Error::new(ErrorKind::Incompatible, format_args!("this is not the build that job `{job}` last ran: {cause}"))
        .with_remedy("use that build for this"))
}

impl Manifest {
    pub fn parse(json: &[u8], place: impl Display) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_slice(json).map_err(|error| damaged(&place, error))?;
        if format != FORMAT {
            let cause = format_args!("the manifest in {place} has format {format}, which this build cannot read");
            return Err(Error::new(ErrorKind::Incompatible, cause).with_remedy("run the newer build that wrote it"));
        }
        let manifest: Self = serde_json::from_slice(json).map_err(|error| damaged(&place, error))?;
        let mut ids = BTreeSet::from([0]);
        let has_own_ids = manifest.stages.iter().flat_map(|stage| &stage.states).all(|state| ids.insert(state.id));
        match has_own_ids && manifest.stages.iter().all(|stage| !stage.inputs.is_empty()) {
            true => Ok(manifest),
            false => Err(damaged(place, "a stage has no input, or a state no id of its own")),
        }
    }

    /// The journals and shuffles that it names.
    pub fn own_topics<'a>(&'a self, job: &'a str) -> impl Iterator<Item = String> {
        let shuffles = self.stages.iter().flat_map(|stage| &stage.inputs).filter(|input| input.shuffle.is_some());
        let journals = self.stages.iter().map(move |stage| journal_topic(job, &stage.name));
        journals.chain(shuffles.map(|input| input.topic.clone()))
    }

    pub fn check_has_run(&self, job: &str) -> Result<()> {
        if self.revision == 0 {
            return Err(Error::new(ErrorKind::Topic, format_args!("job `{job}` has never run on this cluster"))
                .with_remedy("correct `job.name`, or the brokers' addresses"));
        }
        self.check_is_whole(job)
    }

    fn check_is_whole(&self, job: &str) -> Result<()> {
        let Some(_) = self.importing else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Refused,
            format_args!("the first state of job `{job}` has not been imported in full"),
        )
        .with_remedy("wait for the import; if it has failed, remove the job with `Job::reset` and import again"))
    }

    fn is_same_as(&self, stored: &Self) -> bool {
        serde_json::to_value(self).ok() == serde_json::to_value(stored).ok()
    }
}

fn damaged(place: impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::DataLoss, format_args!("the manifest in {place} cannot be read: {cause}"))
        .with_remedy(ELSEWHERE)
}

pub(super) fn provide_topics(log: &dyn Log, job: &str, manifest: &mut Manifest) -> Result<()> {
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
    if !id.is_empty() && log.describe(topic)?.is_none_or(|info| info.id != *id) {
        let cause = format_args!("the job's topic `{topic}` was deleted or re-created, and what it held is gone");
        return Err(Error::new(ErrorKind::DataLoss, cause).with_remedy(ELSEWHERE));
    }
    let info = log.ensure(topic, partitions, Retention::UntilTrimmed)?;
    if info.partitions != partitions {
        let cause = format_args!("the job's topic `{topic}` has {} partitions, not {partitions}", info.partitions);
        return Err(Error::new(ErrorKind::Topic, cause).with_remedy(ELSEWHERE));
    }
    *id = info.id;
    Ok(())
}

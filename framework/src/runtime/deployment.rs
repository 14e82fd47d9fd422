//! A plan, bound to the topics, the memory and the disk that one worker runs it with.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::TaskId;
use super::coordinator::Allowance;
use super::drain::{Drains, Orders};
use super::flow::Flow;
use super::manifest::{self, Manifest, StageRecord, StateRecord, journal_topic};
use super::patience::{Pause, patiently};
use super::remote::Objects;
use super::restore::Seats;
use super::snapshots::TaskDir;
use super::task::{DeadLetterRate, SourceBacklog};
use crate::graph::{NodeId, Plan, Role};
use crate::log::{Feed, Log, Retention, TopicInfo};
use crate::memory::{self, Budget};
use crate::settings::Settings;
use crate::state::{StateSettings, Storage};
use crate::time::Clock;
use crate::topics::SourceSpec;
use crate::{End, Error, ErrorKind, Result, Start};

/// A restore reads a journal through this share of the memory for input.
const JOURNALS_SHARE: usize = 4;

/// What a worker brings to a job.
pub(crate) struct Home {
    /// Its name as a group member and as a writer of transactions.
    pub writer: String,
    pub dir: PathBuf,
    pub clock: Clock,
    pub state: StateSettings,
    /// Whether stores do their background work on the caller's thread, so that a run repeats exactly.
    pub inline: bool,
}

pub(crate) struct Deployment {
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub home: Home,
    pub budget: Arc<Budget>,
    pub storage: Storage,
    /// Where remote snapshots go.
    pub objects: Option<Arc<Objects>>,
    pub seats: Seats,
    pub allowance: Allowance,
    pub dead_letter_rate: DeadLetterRate,
    pub source_backlog: SourceBacklog,
    pub flow: Flow,
    pub drains: Drains,
    pub stages: Vec<StageLayout>,
    pub slots: Arc<Topic>,
    /// Takes late records that the user has named no output for.
    pub late: Option<Arc<Topic>>,
    pub revision: u64,
    pub retired_states: BTreeSet<u32>,
    topics: HashMap<String, Arc<Topic>>,
}

pub(crate) struct Topic {
    pub name: String,
    pub info: TopicInfo,
}

pub(crate) struct StageLayout {
    pub name: String,
    pub partitions: u32,
    pub journal: Arc<Topic>,
    pub journal_feed: Arc<dyn Feed>,
    /// In the order of the stage's nodes.
    pub inputs: Vec<InputLayout>,
    pub states: Vec<StateRecord>,
}

pub(crate) struct InputLayout {
    pub node: NodeId,
    pub step: String,
    pub topic: Arc<Topic>,
    pub feed: Arc<dyn Feed>,
    pub start: Start,
    pub end: Option<End>,
    pub is_shuffle: bool,
    /// Whether it is the source of a global table.
    pub is_table: bool,
    /// A group has one offset for each partition, so only a topic's first reader shows its progress there.
    pub mirrored: bool,
}

impl Deployment {
    pub fn prepare(plan: Arc<Plan>, settings: Settings, home: Home, pause: Pause<'_>) -> Result<Self> {
        let sources = plan.graph.nodes.iter().filter(|node| matches!(node.role, Role::Source { .. }));
        settings.sources.refuse_unknown(sources.map(|node| &*node.name))?;
        let job = &settings.job.name;
        let (manifest, orders) = match settings.worker.drain_only {
            true => manifest::as_stored(&plan, job, pause)?,
            false => manifest::agree(&plan, job, pause, |stages| budget_for(stages, &settings).map(drop))?,
        };
        orders.refuse_if_stopped(job)?;
        Self::under(manifest, &orders, plan, settings, home, pause)
    }

    pub(super) fn under(
        manifest: Manifest,
        orders: &Orders,
        plan: Arc<Plan>,
        settings: Settings,
        home: Home,
        pause: Pause<'_>,
    ) -> Result<Self> {
        let (log, job) = (plan.log.clone(), &settings.job.name);
        let budget = budget_for(&manifest.stages, &settings)?;
        let topics = patiently(pause, || describe_topics(&plan, &manifest, job))?;
        let stages = patiently(pause, || lay_out(&plan, &manifest, &settings, &topics, budget.input()))?;

        let widest = stages.iter().map(|stage| stage.partitions).max().unwrap_or(1);
        let mut own_topic = |suffix: &str, partitions| -> Result<_> {
            let name = format!("{job}-{suffix}");
            let info = patiently(pause, || log.ensure(&name, partitions, Retention::UntilTrimmed))?;
            Ok(Arc::new(Topic { name, info }))
        };
        let slots = own_topic("slots", widest)?;
        let late = plan.graph.has_late_topic.then(|| own_topic("late", 1)).transpose()?;
        Ok(Self {
            storage: Storage::new(&home.state, budget.clone(), home.inline)?,
            objects: Objects::open(&settings, budget.client())?,
            seats: Seats::default(),
            allowance: Allowance::new(budget.uncommitted()),
            dead_letter_rate: DeadLetterRate::default(),
            source_backlog: SourceBacklog::default(),
            flow: Flow::new(&plan, &settings, &stages),
            drains: Drains::new(orders, &stages, settings.worker.drain_only, &home.clock),
            slots,
            late,
            revision: manifest.revision,
            retired_states: manifest.retired_states,
            plan,
            settings,
            home,
            budget,
            stages,
            topics,
        })
    }

    pub fn log(&self) -> &dyn Log {
        &*self.plan.log
    }

    /// The consumer group.
    pub fn job(&self) -> &str {
        &self.settings.job.name
    }

    /// A topic that the plan names.
    pub fn topic(&self, name: &str) -> Arc<Topic> {
        self.topics[name].clone()
    }

    /// The topic of the exchange with this name.
    pub fn shuffle_of(&self, step: &str) -> Arc<Topic> {
        let mut inputs = self.stages.iter().flat_map(|stage| &stage.inputs);
        inputs.find(|input| input.step == step).expect("an exchange has a receiver").topic.clone()
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    /// How many tasks the job has, on all its workers.
    pub fn task_count(&self) -> usize {
        self.stages.iter().map(|stage| stage.partitions as usize).sum()
    }

    pub fn dir_of(&self, task: TaskId) -> TaskDir {
        let stage = &self.stages[task.stage];
        TaskDir::new(self.home.dir.join(format!("{}-{}", stage.name, task.partition)), &stage.journal.info.id)
    }

    /// A task's name in logs.
    pub fn name_of(&self, task: TaskId) -> String {
        format!("{}/{}", self.stages[task.stage].name, task.partition)
    }
}

impl Topic {
    /// Fails if the topic is no longer the one that the worker started with.
    pub fn check_unchanged(&self, log: &dyn Log) -> Result<()> {
        let (name, before) = (&self.name, self.info.partitions);
        let cause = match log.describe(name)? {
            None => format!("topic `{name}` was deleted while the job ran"),
            Some(now) if now.id != self.info.id => format!("topic `{name}` was re-created while the job ran"),
            Some(now) if now.partitions != before => {
                format!("topic `{name}` went from {before} to {} partitions while the job ran", now.partitions)
            }
            Some(_) => return Ok(()),
        };
        Err(Error::new(ErrorKind::Topic, cause).with_remedy("restart the job, which then says whether it can go on"))
    }
}

/// A topic that the user must have created.
pub(super) fn existing(log: &dyn Log, topic: &str, step: &str) -> Result<TopicInfo> {
    log.describe(topic)?.ok_or_else(|| {
        Error::new(ErrorKind::Topic, format_args!("topic `{topic}` does not exist"))
            .in_step(step)
            .with_remedy("create it, or correct its name")
    })
}

/// Where a source starts and ends. Settings override the code.
pub(super) fn span_of(step: &str, spec: &SourceSpec, settings: &Settings) -> (Start, Option<End>) {
    let set = settings.sources.get(step).cloned().unwrap_or_default();
    (set.start.unwrap_or_else(|| spec.start.clone()), set.end.or_else(|| spec.end.clone()))
}

/// A lone worker carries every task.
fn budget_for(stages: &[StageRecord], settings: &Settings) -> Result<Arc<Budget>> {
    let tasks = stages.iter().map(|stage| stage.partitions as usize).sum();
    let states = stages.iter().map(|stage| stage.partitions as usize * stage.states.len()).sum();
    Budget::new(settings.worker.memory.unwrap_or_else(memory::default_budget), tasks, states)
}

fn describe_topics(plan: &Plan, manifest: &Manifest, job: &str) -> Result<HashMap<String, Arc<Topic>>> {
    let journals = manifest.stages.iter().map(|stage| (&*stage.name, journal_topic(job, &stage.name)));
    let inputs =
        manifest.stages.iter().flat_map(|stage| &stage.inputs).map(|input| (&*input.step, input.topic.clone()));
    let outputs = plan.written_topics().map(|(step, topic)| (step, topic.to_owned()));
    let describe = |(step, name): (&str, String)| {
        Ok((name.clone(), Arc::new(Topic { info: existing(&*plan.log, &name, step)?, name })))
    };
    journals.chain(inputs).chain(outputs).map(describe).collect()
}

fn lay_out(
    plan: &Plan,
    manifest: &Manifest,
    settings: &Settings,
    topics: &HashMap<String, Arc<Topic>>,
    memory: usize,
) -> Result<Vec<StageLayout>> {
    let input_memory = memory / manifest.stages.iter().map(|stage| stage.inputs.len()).sum::<usize>();
    let journal_memory = memory / JOURNALS_SHARE / manifest.stages.len();
    let mut mirrored = HashSet::new();
    let mut stages = Vec::new();
    for (index, stage) in manifest.stages.iter().enumerate() {
        let starts = plan.nodes_of(index).filter_map(|(id, node)| match &node.role {
            Role::Source { spec, .. } => Some((id, span_of(&node.name, spec, settings))),
            Role::ShuffleIn { .. } => Some((id, (Start::Earliest, None))),
            _ => None,
        });
        let inputs = starts.zip(&stage.inputs).map(|((node, (start, end)), input)| {
            Ok(InputLayout {
                node,
                step: input.step.clone(),
                topic: topics[&input.topic].clone(),
                feed: plan.log.feed(&input.topic, stage.partitions, input_memory)?,
                start,
                end,
                is_table: plan.only_sends_a_table(index),
                is_shuffle: input.shuffle.is_some(),
                mirrored: mirrored.insert(&input.topic),
            })
        });
        let journal = topics[&journal_topic(&settings.job.name, &stage.name)].clone();
        stages.push(StageLayout {
            name: stage.name.clone(),
            partitions: stage.partitions,
            inputs: inputs.collect::<Result<_>>()?,
            journal_feed: plan.log.feed(&journal.name, stage.partitions, journal_memory)?,
            journal,
            states: stage.states.clone(),
        });
    }
    Ok(stages)
}

//! The sections that the runtime reads, with their defaults and limits.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::entry::as_in_variable;
use super::refusal::{refuse, suggestion};
use super::units::{size, span};
use super::{Config, End, Location, S3Settings, Start};
use crate::{Origin, Result};

/// Leaves room for a step's name within the 249 characters of a topic's.
const MAX_NAME_LENGTH: usize = 100;
const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub job: JobSettings,
    pub worker: WorkerSettings,
    pub checkpoints: CheckpointSettings,
    pub s3: S3Settings,
    pub sources: Sources,
    pub records: RecordSettings,
    pub shuffles: ShuffleSettings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobSettings {
    #[serde(deserialize_with = "name")]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WorkerSettings {
    #[serde(deserialize_with = "name")]
    pub id: Option<String>,
    pub threads: Option<usize>,
    #[serde(deserialize_with = "size")]
    pub memory: Option<usize>,
    #[serde(deserialize_with = "span")]
    pub session_timeout: Duration,
    #[serde(deserialize_with = "span")]
    pub shutdown_timeout: Duration,
    pub drain_only: bool,
    pub standby: bool,
    /// The longest that the worker follows the journals before it joins.
    #[serde(deserialize_with = "span")]
    pub warm_up: Option<Duration>,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self {
            id: None,
            threads: None,
            memory: None,
            session_timeout: Duration::from_secs(6),
            shutdown_timeout: Duration::from_secs(20),
            drain_only: false,
            standby: false,
            warm_up: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct CheckpointSettings {
    #[serde(deserialize_with = "span")]
    pub interval: Duration,
    /// Never less than `interval`.
    #[serde(deserialize_with = "span")]
    pub max_interval: Duration,
    /// Journal bytes between local snapshots. `None` adapts to the size of the state.
    #[serde(deserialize_with = "size")]
    pub snapshot_after: Option<usize>,
    /// Journal bytes that start a sweep. `None` adapts to the size of the state.
    #[serde(deserialize_with = "size")]
    pub sweep_after: Option<usize>,
    #[serde(deserialize_with = "span")]
    pub drain_timeout: Duration,
    pub snapshots: Option<Location>,
    pub keep_snapshots: usize,
}

impl Default for CheckpointSettings {
    fn default() -> Self {
        Self {
            interval: Duration::from_millis(10),
            max_interval: Duration::from_secs(2),
            snapshot_after: None,
            sweep_after: None,
            drain_timeout: Duration::from_mins(5),
            snapshots: None,
            keep_snapshots: 2,
        }
    }
}

/// Each source's settings. A variable has no dashes or case, so `READ_CLICKS` names the source `read-clicks`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Sources(BTreeMap<String, SourceSettings>);

impl Sources {
    pub fn get(&self, source: &str) -> Option<&SourceSettings> {
        self.0.get(&as_in_variable(source))
    }

    /// Refuses settings for a source that is not among the job's.
    pub fn refuse_unknown<'a>(&self, sources: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let sources: Vec<_> = sources.into_iter().collect();
        match self.0.keys().find(|name| !sources.iter().any(|source| as_in_variable(source) == **name)) {
            Some(name) => Err(refuse(
                format_args!("there are settings for `sources.{name}`, but the job has no such source"),
                suggestion(name, sources.into_iter()),
            )),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct SourceSettings {
    pub start: Option<Start>,
    pub end: Option<End>,
    #[serde(deserialize_with = "span")]
    pub out_of_order: Option<Duration>,
    #[serde(deserialize_with = "span")]
    pub idle_after: Option<Duration>,
    pub skip_deleted_input: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct RecordSettings {
    #[serde(deserialize_with = "origins")]
    pub skip: Vec<Origin>,
    #[serde(deserialize_with = "span")]
    pub time_margin: Duration,
    pub max_dead_letters_per_minute: u32,
}

impl Default for RecordSettings {
    fn default() -> Self {
        Self { skip: Vec::new(), time_margin: Duration::from_hours(1), max_dead_letters_per_minute: 1000 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct ShuffleSettings {
    #[serde(deserialize_with = "size")]
    pub max_backlog: usize,
    #[serde(deserialize_with = "size")]
    pub max_lead: usize,
}

impl Default for ShuffleSettings {
    fn default() -> Self {
        Self { max_backlog: 1 << 30, max_lead: 32 << 20 }
    }
}

impl Config {
    /// Reads and claims the runtime's sections.
    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings {
            job: self.section("job")?,
            worker: self.section("worker")?,
            checkpoints: self.section("checkpoints")?,
            s3: self.section("s3")?,
            sources: self.section("sources")?,
            records: self.section("records")?,
            shuffles: self.section("shuffles")?,
        };
        settings.checkpoints.max_interval = settings.checkpoints.max_interval.max(settings.checkpoints.interval);
        settings.check_limits()?;
        if let Some(Location::S3 { .. }) = settings.checkpoints.snapshots {
            settings.s3.check()?;
        }
        Ok(settings)
    }
}

impl Settings {
    fn check_limits(&self) -> Result<()> {
        let threads = self.worker.threads.unwrap_or(1);
        let sessions = Duration::from_secs(1)..=Duration::from_hours(1);
        let limits = [
            ("worker.threads", (1..=MAX_THREADS).contains(&threads), "from 1 to 1024"),
            ("worker.session_timeout", sessions.contains(&self.worker.session_timeout), "from 1s to 1h"),
            ("worker.shutdown_timeout", !self.worker.shutdown_timeout.is_zero(), "above zero"),
            ("checkpoints.interval", self.checkpoints.interval >= Duration::from_millis(1), "of at least 1ms"),
            ("checkpoints.keep_snapshots", (1..=16).contains(&self.checkpoints.keep_snapshots), "from 1 to 16"),
            ("records.time_margin", !self.records.time_margin.is_zero(), "above zero"),
            ("shuffles.max_backlog", self.shuffles.max_backlog > 0, "above zero"),
            ("shuffles.max_lead", self.shuffles.max_lead > 0, "above zero"),
        ];
        match limits.into_iter().find(|(_, holds, _)| !holds) {
            Some((key, _, range)) => Err(refuse(
                format_args!("the setting `{key}` is out of range"),
                format_args!("give it a value {range}"),
            )),
            None => Ok(()),
        }
    }
}

/// A name that can be part of a topic's name and of a path.
fn name<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<T, D::Error> {
    let name = super::units::text(deserializer)?;
    let allowed = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if allowed && name.len() <= MAX_NAME_LENGTH && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(name.into());
    }
    Err(D::Error::custom(format_args!(
        "`{name}` must be 1 to {MAX_NAME_LENGTH} letters, digits, `.`, `_` or `-`, and start with a letter or digit"
    )))
}

/// A list of `topic:partition:offset`, or one text with commas between them.
fn origins<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Origin>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of \"topic:partition:offset\"")]
    enum Written {
        Text(String),
        List(Vec<String>),
    }
    let text = match Written::deserialize(deserializer)? {
        Written::Text(text) => text,
        Written::List(items) => items.join(","),
    };
    let parse = |item: &str| {
        let [topic, partition, offset] = item.split(':').collect::<Vec<_>>()[..] else { return None };
        let (partition, offset) = (partition.parse().ok()?, offset.parse().ok()?);
        (!topic.is_empty()).then(|| Origin { topic: topic.to_owned(), partition, offset })
    };
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    items
        .map(|item| parse(item).ok_or_else(|| D::Error::custom(format_args!("`{item}` is not topic:partition:offset"))))
        .collect()
}

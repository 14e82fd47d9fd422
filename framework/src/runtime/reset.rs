//! Removes all that a job has stored.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::manifest::{Control, Manifest, control_topic};
use super::patience::{Pause, for_a_while, patiently};
use super::remote::{Objects, Shelf};
use super::worker::Identity;
use crate::graph::{Plan, Role};
use crate::log::Log;
use crate::settings::Settings;
use crate::state::StateSettings;
use crate::{Error, ErrorKind, Job, Result};

/// What [`Job::reset`] is about to remove. It prints as a list for a person to confirm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Removal {
    /// The group whose offsets are forgotten: the job's name.
    pub group: String,
    /// The job's own topics. Its sources and sinks are never among them.
    pub topics: Vec<String>,
    /// The place from which its remote snapshots are deleted.
    pub snapshots: Option<String>,
    /// The directories of its workers on this machine.
    pub dirs: Vec<PathBuf>,
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the offsets of group `{}`", self.group)?;
        self.topics.iter().try_for_each(|topic| write!(f, "\ntopic `{topic}`"))?;
        self.snapshots.iter().try_for_each(|place| write!(f, "\nits snapshots in {place}"))?;
        self.dirs.iter().try_for_each(|dir| write!(f, "\ndirectory {}", dir.display()))
    }
}

impl Job {
    /// Removes the job's own topics, its offsets, its remote snapshots and its state on this machine, so that its next
    /// run is a first one.
    ///
    /// Nothing is removed unless `confirm` agrees to the list, and the result says whether it did. It is refused while
    /// any worker runs. One that was cut short can be repeated.
    ///
    /// ```no_run
    /// # fn reset(job: tidegate::Job) -> tidegate::Result<bool> {
    /// job.reset(|removal| {
    ///     println!("This removes:\n{removal}\nType the job's name to go on.");
    ///     std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line == removal.group))
    /// })
    /// # }
    /// ```
    pub fn reset(&self, confirm: impl FnOnce(&Removal) -> bool) -> Result<bool> {
        let (plan, settings, pause) = (self.plan()?, self.config().settings()?, &mut for_a_while());
        let (log, job) = (&*plan.log, &settings.job.name);
        let dir = self.config().section::<StateSettings>("state")?.dir.join(job);
        check_no_worker_runs(log, job, &dir, pause)?;
        let mut stored = Control::peek(log, job, pause)?;
        stored.own_topics.extend(self.take_over(&Manifest::default())?.own_topics(job));
        let removal = Removal {
            group: job.clone(),
            topics: own_topics(&plan, job, stored.own_topics, pause)?,
            snapshots: settings.checkpoints.snapshots.as_ref().map(ToString::to_string),
            dirs: worker_dirs(&dir),
        };
        if !confirm(&removal) {
            return Ok(false);
        }
        // The answer may have taken long.
        let pause = &mut for_a_while();
        check_no_worker_runs(log, &removal.group, &dir, pause)?;
        clear_snapshots(&settings, &stored.manifest, pause)?;
        pause(Duration::ZERO)?;
        patiently(pause, || log.remove_group(&removal.group))?;
        for topic in &removal.topics {
            patiently(pause, || log.remove_topic(topic))?;
            while patiently(pause, || log.describe(topic))?.is_some() {
                pause(Duration::from_millis(20))?;
            }
        }
        for dir in &removal.dirs {
            std::fs::remove_dir_all(dir)
                .map_err(|error| Error::storage(format_args!("remove {}", dir.display()), error))?;
        }
        Ok(true)
    }
}

/// Only those of its own journals, since a job of the same name on another cluster may share the place.
fn clear_snapshots(settings: &Settings, manifest: &Manifest, pause: Pause<'_>) -> Result<()> {
    let Some(objects) = Objects::open(settings, 0)? else { return Ok(()) };
    manifest.stages.iter().try_for_each(|stage| {
        let shelf =
            |partition| Shelf::at(objects.clone(), &settings.job.name, &stage.name, partition, &stage.journal_id);
        (0..stage.partitions).try_for_each(|partition| shelf(partition).clear(pause))
    })
}

/// Whatever else is in the job's directory is the user's.
fn worker_dirs(job_dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(job_dir).into_iter().flatten().flatten();
    let mut dirs: Vec<_> = entries.map(|entry| entry.path()).filter(|path| Identity::is_dir_of_one(path)).collect();
    dirs.sort();
    dirs
}

fn check_no_worker_runs(log: &dyn Log, job: &str, dir: &Path, pause: Pause<'_>) -> Result<()> {
    if patiently(pause, || log.members(job))? == 0 && !Identity::is_any_claimed(dir) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Refused, format_args!("job `{job}` still has workers"))
        .with_remedy("stop them all; one that was killed, or has a `worker.id`, counts until its session times out"))
}

/// The control topic comes last: while it is there, no worker mistakes what is left for a new job.
fn own_topics(plan: &Plan, job: &str, mut named: BTreeSet<String>, pause: Pause<'_>) -> Result<Vec<String>> {
    named.extend(["slots", "late"].map(|suffix| format!("{job}-{suffix}")));
    let is_users = |topic: &String| {
        plan.written_topics().any(|(_, written)| written == topic)
            || plan
                .graph
                .nodes
                .iter()
                .any(|node| matches!(&node.role, Role::Source { spec, .. } if spec.topic == *topic))
    };
    let mut topics = Vec::new();
    for topic in named.into_iter().chain([control_topic(job)]).filter(|topic| !is_users(topic)) {
        if patiently(pause, || plan.log.describe(&topic))?.is_some() {
            topics.push(topic);
        }
    }
    Ok(topics)
}

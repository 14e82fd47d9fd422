//! Removes all that a job has stored.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::manifest::{Control, Manifest, control_topic};
use super::patience::{Pause, for_a_while, patiently};
use super::worker::Identity;
use crate::graph::{Plan, Role};
use crate::log::Log;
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
    /// Its state on this machine, if it has any.
    pub dir: Option<PathBuf>,
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the offsets of group `{}`", self.group)?;
        self.topics.iter().try_for_each(|topic| write!(f, "\ntopic `{topic}`"))?;
        self.dir.iter().try_for_each(|dir| write!(f, "\ndirectory {}", dir.display()))
    }
}

impl Job {
    /// Removes the job's own topics, its offsets and its state on this machine, so that its next run is a first one.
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
        let (plan, job, pause) = (self.plan()?, self.config().settings()?.job.name, &mut for_a_while());
        let (log, dir) = (&*plan.log, self.config().section::<StateSettings>("state")?.dir.join(&job));
        check_no_worker_runs(log, &job, &dir, pause)?;
        let topics = own_topics(&plan, &job, &self.take_over(&Manifest::default())?, pause)?;
        let removal = Removal { topics, dir: dir.exists().then(|| dir.clone()), group: job };
        if !confirm(&removal) {
            return Ok(false);
        }
        // The answer may have taken long.
        let pause = &mut for_a_while();
        check_no_worker_runs(log, &removal.group, &dir, pause)?;
        patiently(pause, || log.remove_group(&removal.group))?;
        for topic in &removal.topics {
            patiently(pause, || log.remove_topic(topic))?;
            while patiently(pause, || log.describe(topic))?.is_some() {
                pause(Duration::from_millis(20))?;
            }
        }
        let removed = removal.dir.iter().try_for_each(std::fs::remove_dir_all);
        removed.map(|()| true).map_err(|error| Error::storage(format_args!("remove {}", dir.display()), error))
    }
}

fn check_no_worker_runs(log: &dyn Log, job: &str, dir: &Path, pause: Pause<'_>) -> Result<()> {
    if patiently(pause, || log.members(job))? == 0 && !Identity::is_any_claimed(dir) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Refused, format_args!("job `{job}` still has workers"))
        .with_remedy("stop them all; one that was killed, or has a `worker.id`, counts until its session times out"))
}

/// The control topic comes last: while it is there, no worker mistakes what is left for a new job.
fn own_topics(plan: &Plan, job: &str, of_this_build: &Manifest, pause: Pause<'_>) -> Result<Vec<String>> {
    let mut named = Control::peek(&*plan.log, job, pause)?.own_topics;
    named.extend(of_this_build.own_topics(job).chain(["slots", "late"].map(|suffix| format!("{job}-{suffix}"))));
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

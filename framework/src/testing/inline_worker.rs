//! A worker with no threads: the real coordinator and tasks, each moved only when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::runtime::{
    Command, Coordinator, Deployment, Host, Lookout, Progress, Report, Task, TaskId, Topic, join, restore,
};
use crate::time::Clock;
use crate::{Error, ErrorKind, Result, Timestamp};

/// Longer than anything that the runtime waits for between two commits.
const ROUND: Duration = Duration::from_millis(100);

pub(crate) struct InlineWorker {
    coordinator: Coordinator<Inline>,
    lookout: Lookout,
    deployment: Arc<Deployment>,
}

struct Inline {
    deployment: Arc<Deployment>,
    /// Tasks that have been started, and whether each is to be careful.
    unrestored: BTreeMap<TaskId, bool>,
    tasks: BTreeMap<TaskId, Task>,
    reports: VecDeque<(TaskId, Report)>,
}

/// Passes time on a manual clock. Nothing else runs meanwhile, so a long wait would never end.
pub(crate) fn pause_on(clock: &Clock) -> impl FnMut(Duration) -> Result<()> {
    let deadline = clock.uptime() + Duration::from_secs(1);
    move |time| {
        clock.advance(Duration::ZERO, time);
        if clock.uptime() < deadline {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Unavailable, "the log does not answer"))
        }
    }
}

impl InlineWorker {
    pub fn start(deployment: Arc<Deployment>) -> Result<Self> {
        let (unrestored, tasks, reports) = Default::default();
        let host = Inline { deployment: deployment.clone(), unrestored, tasks, reports };
        Ok(Self {
            coordinator: Coordinator::new(deployment.clone(), join(&deployment)?, host),
            lookout: Lookout::new(deployment.clone()),
            deployment,
        })
    }

    /// Takes up the worker's slots, and commits where new tasks start.
    pub fn begin(&mut self) -> Result<()> {
        self.coordinate(ROUND)?;
        let host = &mut self.coordinator.host;
        std::mem::take(&mut host.unrestored).into_iter().for_each(|(id, careful)| host.restore(id, careful));
        self.work_tasks(|| false)?;
        self.coordinate(ROUND).map(drop)
    }

    /// Lets the tasks that `picks` chooses do a slice of work each. Returns whether anything happened.
    pub fn work_tasks(&mut self, mut picks: impl FnMut() -> bool) -> Result<bool> {
        let mut is_busy = false;
        let host = &mut self.coordinator.host;
        for (id, careful) in host.unrestored.extract_if(.., |_, _| picks()).collect::<Vec<_>>() {
            host.restore(id, careful);
        }
        for id in host.tasks.keys().copied().filter(|_| picks()).collect::<Vec<_>>() {
            host.with(id, |task| is_busy |= task.work().is_zero());
        }
        while let Some((task, report)) = self.coordinator.host.reports.pop_front() {
            is_busy = true;
            self.coordinator.hear(task, report)?;
        }
        Ok(is_busy)
    }

    /// Lets time pass, and the coordinator do what is due.
    pub fn coordinate(&mut self, after: Duration) -> Result<Progress> {
        self.deployment.home.clock.advance(Duration::ZERO, after);
        self.coordinator.work().inspect(|_| self.lookout.round())
    }

    /// Catches up with the tasks that are not running here, as a standby does.
    #[cfg(test)]
    pub fn stand_by(&self) -> Result<()> {
        let pause = &mut pause_on(&self.deployment.home.clock);
        crate::runtime::Standby::new(self.deployment.clone()).round(Duration::MAX, pause)
    }

    /// Processes all input that is there, and commits nothing.
    pub fn process(&mut self) -> Result<()> {
        while self.work_tasks(|| true)? {}
        Ok(())
    }

    /// Processes and commits until nothing is left to do.
    pub fn settle(&mut self) -> Result<()> {
        self.settle_beside(&mut [])
    }

    pub fn settle_beside(&mut self, others: &mut [Self]) -> Result<()> {
        let mut quiet_rounds = 0;
        while quiet_rounds < 2 {
            let is_busy =
                others.iter_mut().try_fold(self.turn()?, |any, other| other.turn().map(|busy| busy || any))?;
            quiet_rounds = if is_busy { 0 } else { quiet_rounds + 1 };
        }
        Ok(())
    }

    /// Commits what is due, and processes what is there. Returns whether anything happened.
    pub fn turn(&mut self) -> Result<bool> {
        let was_busy = self.coordinator.is_busy();
        self.coordinate(ROUND)?;
        let is_busy = self.work_tasks(|| true)? || was_busy;
        self.process().map(|()| is_busy)
    }

    pub fn has_left(&self) -> bool {
        self.coordinator.has_left()
    }

    pub fn raise_watermarks(&mut self, to: Timestamp) {
        self.coordinator.host.tasks.values_mut().for_each(|task| task.raise_watermarks(to));
    }

    /// What SIGTERM does.
    pub fn begin_shutdown(&mut self) -> Result<()> {
        self.coordinator.shut_down()
    }

    pub fn shut_down(mut self) -> Result<()> {
        self.begin_shutdown()?;
        while !matches!(self.coordinate(ROUND)?, Progress::Done) {
            self.process()?;
        }
        Ok(())
    }
}

impl Inline {
    /// A restore that must wait for the coordinator, or for another worker, is tried again later.
    fn restore(&mut self, id: TaskId, careful: bool) {
        let restored = restore(&self.deployment, id, &mut pause_on(&self.deployment.home.clock));
        match restored.and_then(|it| Task::new(self.deployment.clone(), id, it, careful, Waker::noop().clone())) {
            Ok(task) => drop(self.tasks.insert(id, task)),
            Err(error) if error.kind() == ErrorKind::Unavailable => self.start(id, careful),
            Err(error) => self.reports.extend([(id, Report::Failed(error)), (id, Report::Stopped { careful })]),
        }
        self.with(id, |_| {});
    }

    fn with(&mut self, id: TaskId, act: impl FnOnce(&mut Task)) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        act(task);
        for report in task.take_reports() {
            if let Report::Stopped { .. } = report {
                self.tasks.remove(&id);
            }
            self.reports.push_back((id, report));
        }
    }
}

impl Host for Inline {
    fn start(&mut self, id: TaskId, careful: bool) {
        self.unrestored.insert(id, careful);
    }

    fn tell(&mut self, id: TaskId, command: Command) {
        if let Some(careful) = self.unrestored.remove(&id) {
            self.reports.push_back((id, Report::Stopped { careful }));
        }
        self.with(id, |task| task.obey(command));
    }

    fn trim(&mut self, topic: &Arc<Topic>, partition: u32, offset: u64) {
        // As in a real worker, failing clean-up stops nothing.
        let _ = self.deployment.log().trim(&topic.name, partition, offset);
    }
}

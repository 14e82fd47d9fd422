//! Asks for a drain, waits for its cut, and copies the state as of that cut.

use std::path::Path;
use std::time::Duration;

use super::directory::{Draft, Savepoint};
use super::{Observer, Then};
use crate::runtime::Deployment;
use crate::runtime::drain::{Cut, DrainId, Order, Orders, new_drain_id};
use crate::runtime::patience::{Pause, patiently};
use crate::{Error, ErrorKind, Result};

const POLL: Duration = Duration::from_millis(50);
const REPEAT: Duration = Duration::from_secs(1);
/// How long a job may have no workers, as during a restart, before nobody is expected to drain it.
const NO_WORKERS: Duration = Duration::from_secs(5);

pub(super) fn take(observer: &Observer, dir: &Path, then: Then, pause: Pause<'_>) -> Result<Savepoint> {
    // A path that will not do is found before the job is disturbed.
    drop(Draft::begin(dir)?);
    let id = observer.orders.stop.map_or_else(new_drain_id, |stop| stop.id);
    let mut drain = Drain { deployment: &observer.deployment, id, asked_at: None };
    let cut = drain.await_cut(pause)?;
    if then == Then::Stop {
        drain.stop(pause)?;
        let copied = drain.await_exits(pause).and_then(|()| copy(observer, &drain.await_cut(pause)?, dir, pause));
        return copied.map_err(|error| {
            let remedy = format!("{}; the job is stopped, so then try again, or call `Job::resume`", remedy_of(&error));
            error.with_remedy(remedy)
        });
    }
    drain.release();
    match copy(observer, &cut, dir, pause) {
        // The job has gone on and trimmed what was being read, so this time it waits for the copy.
        Err(error) if error.kind() == ErrorKind::DataLoss => {
            drain.id = new_drain_id();
            let cut = drain.await_cut(pause)?;
            copy(observer, &cut, dir, &mut |time| drain.ask().and_then(|()| pause(time)))
        }
        outcome => outcome,
    }
}

fn remedy_of(error: &Error) -> &str {
    error.remedy().unwrap_or("mend the cause")
}

fn copy(observer: &Observer, cut: &Cut, dir: &Path, pause: Pause<'_>) -> Result<Savepoint> {
    let (deployment, mut draft) = (&observer.deployment, Draft::begin(dir)?);
    for (&task, &pointer) in &cut.0 {
        let restored = observer.restore(task, pointer, pause)?;
        let (stage, wall, inputs) =
            (&deployment.stages[task.stage].name, restored.header.wall, restored.inputs.clone());
        draft.add(stage, task.partition, wall, inputs, |write| observer.visit(task, restored, pause, write))?;
        tracing::info!(task = deployment.name_of(task), "saved");
    }
    draft.finish(deployment.job(), deployment.home.clock.now(), observer.manifest.clone())
}

/// The order to drain, which is taken back when this is dropped.
struct Drain<'a> {
    deployment: &'a Deployment,
    id: DrainId,
    /// The uptime at which it was last given.
    asked_at: Option<Duration>,
}

impl Drain<'_> {
    fn now(&self) -> Duration {
        self.deployment.home.clock.uptime()
    }

    fn give(&self, key: &str, holds: bool) -> Result<()> {
        let order = holds.then(|| Order { id: self.id, at: self.deployment.home.clock.now() });
        Orders::give(self.deployment.log(), self.deployment.job(), key, order)
    }

    fn ask(&mut self) -> Result<()> {
        if self.asked_at.is_some_and(|at| self.now() < at + REPEAT) {
            return Ok(());
        }
        self.asked_at = Some(self.now());
        self.give(Orders::DRAIN, true).or_else(|it| if it.kind() == ErrorKind::Unavailable { Ok(()) } else { Err(it) })
    }

    fn release(&mut self) {
        if self.asked_at.take().is_some() {
            // Failing that, it lapses.
            let _ = self.give(Orders::DRAIN, false);
        }
    }

    fn stop(&self, pause: Pause<'_>) -> Result<()> {
        patiently(pause, || self.give(Orders::STOP, true))
    }

    fn has_workers(&self, pause: Pause<'_>) -> Result<bool> {
        let members = patiently(pause, || self.deployment.log().members(self.deployment.job()))?;
        pause(Duration::ZERO).map(|()| members > 0)
    }

    fn await_cut(&mut self, pause: Pause<'_>) -> Result<Cut> {
        let started = self.now();
        let mut had_workers_at = started;
        loop {
            self.ask()?;
            let has_workers = self.has_workers(pause)?;
            let obstacle = match Cut::find(self.deployment, has_workers.then_some(self.id))? {
                Ok(cut) => return Ok(cut),
                Err(obstacle) => obstacle,
            };
            if has_workers {
                had_workers_at = self.now();
            } else if self.now() >= had_workers_at + NO_WORKERS {
                let cause = format_args!("no worker is running to drain the job, and {obstacle}");
                return Err(Error::new(ErrorKind::Refused, cause)
                    .with_remedy("start one; with `worker.drain_only = true` it reads no source"));
            }
            self.check_time(started, &obstacle)?;
            pause(POLL)?;
        }
    }

    fn await_exits(&self, pause: Pause<'_>) -> Result<()> {
        let started = self.now();
        while self.has_workers(pause)? {
            self.check_time(started, "its group still has members")?;
            pause(POLL)?;
        }
        Ok(())
    }

    fn check_time(&self, started: Duration, obstacle: &str) -> Result<()> {
        let limit = self.deployment.settings.checkpoints.drain_timeout;
        if self.now() < started + limit {
            return Ok(());
        }
        let cause = format_args!("the job did not drain within {}: {obstacle}", humantime::format_duration(limit));
        Err(Error::new(ErrorKind::Unavailable, cause)
            .with_remedy("look for the reason in the workers' logs, or raise `checkpoints.drain_timeout`"))
    }
}

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

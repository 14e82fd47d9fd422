//! Follows the journals of tasks that other workers own, so that a restore finds their state at hand.
//!
//! A standby only reads, and a restore checks its replica as it would a snapshot. So nothing that goes wrong here stops
//! the job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::replay::Replay;
use super::search::Search;
use super::seats::Claim;
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::{Deployment, TaskId};
use crate::{Error, ErrorKind, Result};

const ROUND: Duration = Duration::from_millis(500);
/// A failure can cost a whole restore, so it is not repeated at once.
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// A round this short has left a restore little to do.
const WARM: Duration = Duration::from_secs(1);
/// How long a worker that has warmed up keeps following, while the group finds slots for it.
const SETTLING: Duration = Duration::from_secs(30);
/// The journal's growth between a replica's snapshots.
const SNAPSHOT_AFTER: u64 = 64 << 20;

pub(crate) struct Standby {
    deployment: Arc<Deployment>,
    retry_at: BTreeMap<TaskId, Duration>,
}

impl Standby {
    pub fn new(deployment: Arc<Deployment>) -> Self {
        Self { deployment, retry_at: BTreeMap::new() }
    }

    /// Before the worker joins: follows all journals until it has caught up, or `worker.warm_up` is over.
    pub fn warm_up(&mut self, pause: Pause<'_>) -> Result<()> {
        let Some(limit) = self.deployment.settings.worker.warm_up else { return Ok(()) };
        let started = self.now();
        tracing::info!("warming up");
        loop {
            let round_started = self.now();
            self.round(started + limit, pause)?;
            let took = self.now() - started;
            if took >= limit {
                tracing::warn!(?took, "joining before the warm-up is finished");
                return Ok(());
            } else if self.now() - round_started < WARM {
                tracing::info!(?took, failed = self.retry_at.len(), "warmed up");
                return Ok(());
            }
        }
    }

    /// After the worker has joined: goes on until `pause` fails, or there is no more reason to.
    pub fn follow(&mut self, pause: Pause<'_>) -> Result<()> {
        let until = match &self.deployment.settings.worker {
            worker if worker.standby => Duration::MAX,
            worker if worker.warm_up.is_some() => self.now() + SETTLING,
            _ => return Ok(()),
        };
        while self.now() < until {
            self.round(until, pause)?;
            pause(ROUND)?;
        }
        for (claim, replica) in self.tasks().into_iter().filter_map(|it| Claim::for_standby(&self.deployment, it)) {
            drop(replica);
            claim.dir.remove_snapshots();
        }
        Ok(())
    }

    /// Catches up once with each task that is not this worker's. It fails only if `pause` does.
    pub fn round(&mut self, deadline: Duration, pause: Pause<'_>) -> Result<()> {
        for task in self.tasks() {
            let is_due = self.retry_at.get(&task).is_none_or(|due| *due <= self.now());
            let claimed = (is_due && self.now() < deadline).then(|| Claim::for_standby(&self.deployment, task));
            let Some((claim, mut replica)) = claimed.flatten() else { continue };
            let must_stop = || claim.is_wanted() || self.now() >= deadline;
            let heed =
                &mut |time| if must_stop() { Err(Error::new(ErrorKind::Internal, "enough")) } else { pause(time) };
            let outcome = self.catch_up(task, &claim, &mut replica, heed);
            let outcome = outcome.and_then(|()| replica.iter_mut().try_for_each(|it| keep(it, &claim)));
            let was_stopped = must_stop();
            self.retry_at.remove(&task);
            if let Err(error) = outcome
                && !(was_stopped && error.kind() == ErrorKind::Internal)
            {
                replica = None;
                pause(Duration::ZERO)?;
                tracing::warn!(task = self.deployment.name_of(task), "the standby will try again: {}", error.cause());
                self.retry_at.insert(task, self.now() + AFTER_FAILURE);
            }
            if let Some(replica) = replica {
                claim.leave(replica);
            }
        }
        Ok(())
    }

    fn catch_up(&self, task: TaskId, claim: &Claim, replica: &mut Option<Replay>, pause: Pause<'_>) -> Result<()> {
        let deployment = &*self.deployment;
        let journal = &deployment.stages[task.stage].journal.name;
        let bounds = patiently(pause, || deployment.log().bounds(journal, task.partition))?;
        match replica.as_mut().filter(|replica| replica.seen >= bounds.start) {
            Some(replica) => replica.advance(deployment, task, bounds.stable_end, pause).map(drop),
            None => {
                *replica = None;
                // The pointer is hidden during each of the owner's transactions, and the journal tells as much.
                Search::new(deployment, task, &claim.dir, None, replica, pause)?.run(pause).map(drop)
            }
        }
    }

    fn tasks(&self) -> Vec<TaskId> {
        let stages = self.deployment.stages.iter().enumerate();
        stages.flat_map(|(stage, it)| (0..it.partitions).map(move |partition| TaskId { stage, partition })).collect()
    }

    fn now(&self) -> Duration {
        self.deployment.home.clock.uptime()
    }
}

/// Gives back memory that running tasks can use, and now and then takes a snapshot, which outlasts a restart.
fn keep(replica: &mut Replay, claim: &Claim) -> Result<()> {
    let unsnapped = replica.header.written - replica.snapshot.as_ref().map_or(0, |label| label.mark.written);
    if unsnapped >= SNAPSHOT_AFTER && replica.is_whole && replica.is_between_entries() {
        replica.rebuild.snapshot(&claim.dir.begin(replica.header.id())?)?;
        replica.snapshot = Some(claim.dir.publish(replica.header.clone(), replica.mark())?);
    }
    replica.rebuild.rest()
}

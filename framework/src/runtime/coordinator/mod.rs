//! A worker's checkpoint coordinator. It owns the session, so slots never move in the middle of a commit.
//!
//! Sealed checkpoints stay in its queue until their outcome is known. An aborted transaction is sent again; after one
//! with an unknown outcome, only the pointers are believed.

mod allowance;
mod barriers;
mod lifecycle;
mod transaction;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use allowance::Allowance;
use barriers::Barriers;
use lifecycle::{Action, Event, Lifecycle};

use super::journal::Mark;
use super::protocol::Checkpoint;
use super::restore::read_pointer;
use super::{Command, Deployment, Report, TaskId, Topic};
use crate::log::{Assignment, Membership, Outcome, Session};
use crate::{ErrorKind, Result};

/// How often the session is polled when nothing else happens.
const POLL: Duration = Duration::from_millis(50);
/// How long revoked slots wait for their last checkpoints. The rest of the group waits too.
const HAND_OVER: Duration = Duration::from_secs(5);
const QUICK_COMMIT: Duration = Duration::from_secs(1);

/// Carries a coordinator's tasks.
pub(crate) trait Host {
    /// Restores a task and runs it. It must report `Stopped` in the end.
    fn start(&mut self, task: TaskId, careful: bool);

    fn tell(&mut self, task: TaskId, command: Command);

    /// No committed checkpoint needs the messages before `offset` any more.
    fn trim(&mut self, topic: &Arc<Topic>, partition: u32, offset: u64);
}

pub(crate) enum Progress {
    /// There is nothing to do for this long, unless a task reports.
    Rest(Duration),
    Done,
}

pub(crate) struct Coordinator<H> {
    pub host: H,
    deployment: Arc<Deployment>,
    /// None once the worker has left.
    session: Option<Box<dyn Session>>,
    lifecycle: Lifecycle,
    barriers: Barriers,
    queue: Vec<Checkpoint>,
    /// The transaction whose outcome is unknown: its checkpoints, each with the end of its entry if it got that far.
    in_doubt: Option<Vec<(Checkpoint, Option<u64>)>>,
    failures: u32,
    retry_at: Duration,
    revoked_at: Duration,
}

impl<H: Host> Coordinator<H> {
    pub fn new(deployment: Arc<Deployment>, session: Box<dyn Session>, host: H) -> Self {
        let partitions = deployment.stages.iter().map(|stage| stage.partitions);
        Self {
            lifecycle: Lifecycle::new(partitions, deployment.slots.info.partitions),
            session: Some(session),
            barriers: Barriers::default(),
            queue: Vec::new(),
            in_doubt: None,
            failures: 0,
            retry_at: Duration::ZERO,
            revoked_at: Duration::ZERO,
            deployment,
            host,
        }
    }

    pub fn hear(&mut self, task: TaskId, report: Report) -> Result<()> {
        if !matches!(report, Report::WantsBarrier) {
            self.barriers.forget(task);
        }
        match report {
            Report::Stopped { careful } => self.handle(Event::Stopped { task, careful }),
            // Whatever a task says once it has been killed no longer matters, its failures included.
            _ if !self.lifecycle.may_commit(task) => Ok(()),
            Report::WantsBarrier => {
                self.barriers.ask(task);
                Ok(())
            }
            Report::Sealed(checkpoint) => {
                self.queue.push(*checkpoint);
                self.handle(Event::Sealed(task))
            }
            Report::Finished => self.handle(Event::Finished(task)),
            Report::Failed(error) => Err(error),
        }
    }

    /// Begins a clean exit: tasks finish, their last checkpoints are committed, and the worker leaves the group.
    pub fn shut_down(&mut self) -> Result<()> {
        self.handle(Event::Shutdown)
    }

    /// Ends all tasks without another commit, and leaves the group.
    pub fn give_up(&mut self) {
        // Only releasing a slot can fail, and none is left to release.
        let _ = [Event::Assigned(Assignment::Lost), Event::Shutdown].map(|event| self.handle(event));
    }

    /// Whether the worker has committed all its work and left the group.
    pub fn has_left(&self) -> bool {
        self.session.is_none()
    }

    /// A worker with a configured identity keeps its slots for its restart, unless the whole job is over.
    fn leave(&mut self) {
        self.in_doubt = None;
        if let Some(session) = self.session.take() {
            session.close(self.deployment.settings.worker.id.is_none() || self.deployment.drains.is_over());
        }
    }

    /// Does what is due. It blocks for the length of one transaction at most.
    pub fn work(&mut self) -> Result<Progress> {
        while let Some(assignment) = self.session.as_mut().map(|session| session.poll()).transpose()?.flatten() {
            self.reassign(assignment)?;
        }
        if self.deployment.drains.is_over() {
            self.shut_down()?;
        }
        let now = self.now();
        if self.lifecycle.is_handing_over() && now >= self.revoked_at + HAND_OVER {
            tracing::warn!("giving up revoked slots without their last checkpoints");
            self.handle(Event::Overdue)?;
        }
        if self.commit_due().is_some_and(|due| due <= now) {
            if self.in_doubt.is_some() { self.settle_doubt()? } else { self.commit()? }
        }
        let (now, interval) = (self.now(), self.deployment.settings.checkpoints.interval);
        if self.barriers.next(interval).is_some_and(|due| due <= now) {
            self.barriers.send(now).into_iter().for_each(|task| self.host.tell(task, Command::Barrier));
        }
        let next =
            [self.barriers.next(interval), self.commit_due()].into_iter().flatten().fold(now + POLL, Duration::min);
        Ok(if self.lifecycle.is_done() { Progress::Done } else { Progress::Rest(next.saturating_sub(now)) })
    }

    /// Whether any checkpoint is wanted, or sealed and not yet committed.
    pub fn is_busy(&self) -> bool {
        self.commit_due().is_some() || self.barriers.next(Duration::ZERO).is_some()
    }

    fn now(&self) -> Duration {
        self.deployment.home.clock.uptime()
    }

    fn commit_due(&self) -> Option<Duration> {
        (!self.queue.is_empty() || self.in_doubt.is_some()).then(|| self.barriers.commit_due().max(self.retry_at))
    }

    fn reassign(&mut self, assignment: Assignment) -> Result<()> {
        match &assignment {
            Assignment::Gained(slots) => tracing::info!(?slots, "gained slots"),
            Assignment::Revoked(slots) => {
                tracing::info!(?slots, "handing over slots");
                self.revoked_at = self.now();
            }
            Assignment::Lost => tracing::warn!("lost all slots, and dropping their uncommitted work"),
        }
        self.handle(Event::Assigned(assignment))
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        let actions = self.lifecycle.handle(event);
        self.deployment.allowance.share_among(self.lifecycle.tasks_alive());
        for action in actions {
            match action {
                Action::Start { task, careful } => self.host.start(task, careful),
                Action::Finish(task) => self.host.tell(task, Command::Finish),
                Action::Kill(task) => {
                    self.queue.retain(|checkpoint| checkpoint.task != task);
                    self.in_doubt.iter_mut().for_each(|doubted| doubted.retain(|(it, _)| it.task != task));
                    self.barriers.forget(task);
                    self.host.tell(task, Command::Kill);
                }
                Action::Release => self.session.iter_mut().try_for_each(|session| session.release())?,
                Action::Leave => self.leave(),
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let (allowance, mut bytes) = (&self.deployment.allowance, 0);
        let fits = |checkpoint: &&Checkpoint| {
            let fits = bytes == 0 || bytes + checkpoint.bytes <= allowance.for_a_transaction();
            bytes += if fits { checkpoint.bytes } else { 0 };
            fits
        };
        let count = self.queue.iter().take_while(fits).count();
        let (started, mut ends) = (self.deployment.home.clock.uptime(), Vec::new());
        let outcome = transaction::transact(&mut **session, &self.deployment, &self.queue[..count], &mut ends)?;
        let took = self.now() - started;
        tracing::debug!(checkpoints = count, bytes, ?took, ?outcome, "transaction");
        let ends = ends.into_iter().map(Some).chain(std::iter::repeat(None));
        match outcome {
            Outcome::Done(()) => {
                self.failures = 0;
                self.barriers.committed_in(took);
                if took < QUICK_COMMIT {
                    allowance.recover();
                }
                let committed: Vec<_> = self.queue.drain(..count).zip(ends.flatten()).collect();
                committed.into_iter().try_for_each(|(checkpoint, end)| self.announce(&checkpoint, end))
            }
            Outcome::Aborted { timed_out } => self.back_off(timed_out.then_some(bytes)),
            Outcome::Unknown => {
                tracing::warn!(?took, "a transaction's outcome is unknown, so it will be read back");
                self.in_doubt = Some(self.queue.drain(..count).zip(ends).collect());
                self.back_off((took > QUICK_COMMIT).then_some(bytes))
            }
        }
    }

    /// `timed_out` has the size of a transaction that the log was too slow for.
    fn back_off(&mut self, timed_out: Option<usize>) -> Result<()> {
        self.retry_at = self.now() + (Duration::from_millis(1) * (1 << self.failures.min(8))).min(POLL * 4);
        self.failures += 1;
        let Some(bytes) = timed_out else { return Ok(()) };
        self.deployment.allowance.halve(bytes);
        // A checkpoint cannot be split, so one that has failed twice and is too large now is made again in pieces.
        let most = self.deployment.allowance.for_a_transaction();
        let too_large = self.queue.iter().filter(|it| self.failures > 1 && it.bytes > most).map(|it| it.task);
        too_large.collect::<BTreeSet<_>>().into_iter().try_for_each(|task| self.handle(Event::Abandoned(task)))
    }

    fn settle_doubt(&mut self) -> Result<()> {
        let (Some(session), Some(doubted)) = (&mut self.session, &self.in_doubt) else { return Ok(()) };
        let tasks: BTreeSet<_> = doubted.iter().map(|(checkpoint, _)| checkpoint.task).collect();
        let read_back = |task| Ok((task, read_pointer(&self.deployment, task)?.map(|it| it.id)));
        let pointers = match session.reset().and_then(|()| tasks.into_iter().map(read_back).collect::<Result<Vec<_>>>())
        {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                if self.failures.is_power_of_two() {
                    tracing::warn!("waiting: {error}");
                }
                return self.back_off(None);
            }
            pointers => pointers?,
        };
        let mut doubted = self.in_doubt.take().unwrap_or_default();
        for (task, pointer) in pointers {
            let (own, ends): (Vec<_>, Vec<_>) = doubted.extract_if(.., |(it, _)| it.task == task).unzip();
            if let Some(ends) = ends.into_iter().collect::<Option<Vec<_>>>()
                && own.last().is_some_and(|last| Some(last.id) == pointer)
            {
                own.iter().zip(ends).try_for_each(|(checkpoint, end)| self.announce(checkpoint, end))?;
            } else if Some(own[0].parent) == pointer {
                self.queue.splice(..0, own);
            } else {
                // A missing pointer may have expired, so only the journal can tell.
                self.handle(Event::Abandoned(task))?;
            }
        }
        Ok(())
    }

    fn announce(&mut self, checkpoint: &Checkpoint, end: u64) -> Result<()> {
        let (task, bytes) = (checkpoint.task, checkpoint.bytes);
        let stage = &self.deployment.stages[task.stage];
        self.host.trim(&stage.journal, task.partition, checkpoint.base);
        for (input, offset) in stage.inputs.iter().zip(&checkpoint.offsets).filter(|(input, _)| input.is_shuffle) {
            self.host.trim(&input.topic, task.partition, *offset);
        }
        self.deployment.flow.committed(&checkpoint.output);
        let mark = Mark { number: checkpoint.id.number, offset: end, written: checkpoint.written };
        self.host.tell(task, Command::Committed { mark, bytes });
        self.handle(Event::Committed(task))
    }
}

pub(crate) fn join(deployment: &Deployment) -> Result<Box<dyn Session>> {
    deployment.log().join(&Membership {
        group: deployment.job().to_owned(),
        slots_topic: deployment.slots.name.clone(),
        writer: deployment.home.writer.clone(),
        session_timeout: deployment.settings.worker.session_timeout,
        memory: deployment.budget.client(),
    })
}

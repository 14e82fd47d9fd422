//! Finds the quickest way to a task's state: the standby's replica, the local snapshot, a remote one, or the journal
//! alone. A start that turns out to be damaged gives way to the next.

use std::fmt::Display;

use super::progress::Progress;
use super::replay::Replay;
use crate::log::Bounds;
use crate::runtime::journal::{Pointer, broken};
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::remote::{Name, Shelf};
use crate::runtime::snapshots::TaskDir;
use crate::runtime::{Deployment, TaskId};
use crate::{Error, ErrorKind, Result};

pub(super) struct Search<'a> {
    deployment: &'a Deployment,
    task: TaskId,
    dir: &'a TaskDir,
    pointer: Option<Pointer>,
    bounds: Bounds,
    start: u64,
    end: u64,
    /// The copy that is being tried.
    replay: &'a mut Option<Replay>,
    /// Why the last remote snapshot was of no use.
    remote_damage: Option<Error>,
}

/// How the state was come by, for the log.
pub(super) struct Found {
    pub from: &'static str,
    pub replayed: u64,
}

impl<'a> Search<'a> {
    /// `replay` holds the standby's replica, if there is one. It is left with the state, or with as much as an
    /// interrupted search has of it.
    pub fn new(
        deployment: &'a Deployment,
        task: TaskId,
        dir: &'a TaskDir,
        pointer: Option<Pointer>,
        replay: &'a mut Option<Replay>,
        pause: Pause<'_>,
    ) -> Result<Self> {
        let journal = &deployment.stages[task.stage].journal;
        patiently(pause, || journal.check_unchanged(deployment.log()))?;
        let bounds = patiently(pause, || deployment.log().bounds(&journal.name, task.partition))?;
        // Without a pointer, which expires, the journal's last committed entry is the last checkpoint.
        let (start, end) = pointer.map_or((bounds.start, bounds.stable_end), |pointer| (pointer.base, pointer.end));
        let search = Self { deployment, task, dir, pointer, bounds, start, end, replay, remote_damage: None };
        if end > bounds.end { Err(search.broken("ends before its last checkpoint")) } else { Ok(search) }
    }

    /// Brings the state to the last checkpoint.
    pub fn run(mut self, pause: Pause<'_>) -> Result<Found> {
        if let Some(replica) = self.replay.take().filter(|it| it.seen >= self.bounds.start && it.offset <= self.end) {
            let outcome = self.finish(replica, "standby", pause);
            if let Some(found) = self.unless_damaged("the standby's copy", outcome)? {
                return Ok(found);
            }
        }
        let outcome = self.try_local(pause);
        if let Some(found) = self.unless_damaged("the local snapshot", outcome)?.flatten() {
            return Ok(found);
        }
        let found = match self.try_remote(pause) {
            // The journal may be enough by itself. If it is not, there is nothing for it but to wait.
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!(
                    task = self.deployment.name_of(self.task),
                    "trying the journal alone: {}",
                    error.cause()
                );
                match self.try_journal(pause) {
                    Err(lack) if lack.kind() == ErrorKind::DataLoss => self.wait_for_remote(pause)?,
                    found => Some(found?),
                }
            }
            found => found?,
        };
        found.map_or_else(|| self.try_journal(pause), Ok).inspect(|_| self.dir.remove_snapshots())
    }

    /// Deletes before the journal's start are gone, so an older copy of the state would bring their rows back.
    fn can_start_at(&self, offset: u64) -> bool {
        (self.start.max(self.bounds.start)..=self.end).contains(&offset)
    }

    fn try_local(&mut self, pause: Pause<'_>) -> Result<Option<Found>> {
        let Some(label) = self.dir.tidy()?.filter(|label| self.can_start_at(label.mark.offset)) else {
            return Ok(None);
        };
        let files = self.dir.state_of(label.header.id());
        let mut replay = Replay::from_snapshot(self.deployment, self.dir, &files, label.clone())?;
        replay.snapshot = Some(label);
        self.finish(replay, "local snapshot", pause).map(Some)
    }

    fn wait_for_remote(&mut self, pause: Pause<'_>) -> Result<Option<Found>> {
        let pause = std::cell::RefCell::new(pause);
        let shared = |time| pause.borrow_mut()(time);
        patiently(&mut { shared }, || self.try_remote(&mut { shared }))
    }

    /// Every uploaded snapshot is of a committed checkpoint, so one that has not been adopted yet serves too.
    fn try_remote(&mut self, pause: Pause<'_>) -> Result<Option<Found>> {
        let Some(shelf) = Shelf::of(self.deployment, self.task).filter(|_| self.end > 0) else { return Ok(None) };
        for name in shelf.snapshots(pause)? {
            match self.try_download(&shelf, name, pause) {
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::DataLoss => {
                    self.warn(format_args!("the remote snapshot of checkpoint {}", name.number), &error);
                    self.remote_damage = Some(error);
                }
                outcome => return outcome,
            }
        }
        Ok(None)
    }

    fn try_download(&mut self, shelf: &Shelf, name: Name, pause: Pause<'_>) -> Result<Option<Found>> {
        let index = shelf.index(name, pause)?;
        if !self.can_start_at(index.label.mark.offset) {
            return Ok(None);
        }
        // Whatever the disk holds has been found useless, and the room may be needed.
        *self.replay = None;
        self.dir.remove_snapshots();
        self.dir.remove_live();
        let files = self.dir.begin(index.label.header.id())?;
        let progress = Progress::new(self.deployment, self.task, "downloading a snapshot", index.bytes());
        shelf.download(&index, &files, &|bytes| progress.add(bytes, bytes), pause)?;
        let replay = Replay::from_snapshot(self.deployment, self.dir, &files, index.label)?;
        self.finish(replay, "remote snapshot", pause).map(Some)
    }

    fn try_journal(&mut self, pause: Pause<'_>) -> Result<Found> {
        if self.start < self.bounds.start {
            return Err(self.broken(format_args!("has lost offsets {} to {}", self.start, self.bounds.start - 1)));
        }
        *self.replay = None;
        self.dir.remove_live();
        // A base that is a snapshot is not enough by itself, but a journal that has never been trimmed is.
        let from_zero = self.bounds.start == 0 && self.deployment.objects.is_some();
        let start = if from_zero { 0 } else { self.start };
        self.finish(Replay::from_nothing(self.deployment, self.dir, start)?, "journal", pause)
    }

    fn finish(&mut self, replay: Replay, from: &'static str, pause: Pause<'_>) -> Result<Found> {
        let replay = self.replay.insert(replay);
        let replayed = replay.advance(self.deployment, self.task, self.end, pause)?;
        if !replay.is_between_entries() {
            return Err(self.broken("ends in the middle of an entry"));
        }
        if self.pointer.is_some_and(|pointer| (pointer.id, pointer.end) != (replay.header.id(), replay.offset)) {
            return Err(self.broken("does not hold the checkpoint that the group's offset names"));
        }
        match (replay.is_whole, replay.header.base_is_snapshot) {
            (true, _) => Ok(Found { from, replayed }),
            (false, true) => Err(self.lacks_snapshot()),
            (false, false) => Err(self.broken("has lost its first entries")),
        }
    }

    fn unless_damaged<T>(&mut self, start: &str, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::DataLoss | ErrorKind::Storage) => {
                self.warn(start, &error);
                *self.replay = None;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn warn(&self, start: impl Display, error: &Error) {
        tracing::warn!(task = self.deployment.name_of(self.task), "{start} is of no use: {}", error.cause());
    }

    fn lacks_snapshot(&self) -> Error {
        let why = match (&self.deployment.objects, &self.remote_damage) {
            (None, _) => "`checkpoints.snapshots` is not set",
            (_, None) => "the place in `checkpoints.snapshots` holds none that fits",
            (_, Some(damage)) => damage.cause(),
        };
        let task = self.deployment.name_of(self.task);
        Error::new(ErrorKind::DataLoss, format_args!("task {task} needs a remote snapshot, but {why}")).with_remedy(
            "point `checkpoints.snapshots` at the job's snapshots or a copy of them, \
             or start the job afresh under another `job.name`",
        )
    }

    fn broken(&self, cause: impl Display) -> Error {
        let journal = &self.deployment.stages[self.task.stage].journal.name;
        broken(format_args!("the journal in topic `{journal}`, partition {} {cause}", self.task.partition))
    }
}

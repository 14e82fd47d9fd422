//! Decides when a task takes a local snapshot, and sees each one through.

use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::task::Waker;
use std::time::Duration;

use super::Effects;
use super::ledger::Ledger;
use crate::runtime::Deployment;
use crate::runtime::journal::{Header, Mark};
use crate::runtime::snapshots::TaskDir;
use crate::{Error, Result};

const MIB: u64 = 1 << 20;
const DRAIN_SLICE: usize = 1 << 20;

/// How busy the task is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Load {
    /// It has stopped taking input.
    Finishing,
    Idle,
    KeepingUp,
    Backlog,
}

impl Load {
    pub fn new(idle_for: Duration, backlog_age: Duration) -> Self {
        match (idle_for.as_millis(), backlog_age.as_millis()) {
            (1_000.., _) => Self::Idle,
            (_, 0..100) => Self::KeepingUp,
            _ => Self::Backlog,
        }
    }
}

pub(super) struct Snapshotter {
    dir: TaskDir,
    snapshot_after: Option<u64>,
    sweep_after: Option<u64>,
    /// Where the newest snapshot is, or else where a replay would start.
    last: Mark,
    phase: Phase,
}

enum Phase {
    Resting,
    /// Dirty entries move to the store between callbacks. Hot ones get dirty again, so this ends after `left` bytes.
    Draining {
        left: usize,
    },
    /// The rest is drained at the next moment with no unsealed work.
    Ready,
    /// The store writes it in the background, and the coordinator commits its checkpoint.
    Writing {
        header: Box<Header>,
        mark: Option<Mark>,
        done: Receiver<Result<()>>,
        is_written: bool,
    },
}

impl Snapshotter {
    pub fn new(deployment: &Deployment, dir: TaskDir, last: Mark) -> Self {
        let settings = &deployment.settings.checkpoints;
        let [snapshot_after, sweep_after] =
            [settings.snapshot_after, settings.sweep_after].map(|bytes| bytes.map(|bytes| bytes as u64));
        Self { dir, snapshot_after, sweep_after, last, phase: Phase::Resting }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready)
    }

    /// Does a slice of work, and returns whether more is at hand.
    pub fn work(&mut self, load: Load, ledger: &mut Ledger, effects: &mut Effects) -> Result<bool> {
        if let Some(mark) = self.publish()? {
            self.last = mark;
            if self.wants_sweep(load, ledger, effects) {
                ledger.begin_sweep(mark);
            }
        }
        match self.phase {
            Phase::Resting if self.wants_snapshot(load, ledger, effects) => {
                self.phase = Phase::Draining { left: effects.total(|state| state.unstored_bytes()) };
            }
            Phase::Draining { left } => {
                let is_drained = drain(effects, DRAIN_SLICE)?;
                self.phase = match left.checked_sub(DRAIN_SLICE) {
                    Some(left) if !is_drained => Phase::Draining { left },
                    _ => Phase::Ready,
                };
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A snapshot writes all dirty state, so it must save at least twice that much replay. A backlog comes first.
    fn wants_snapshot(&self, load: Load, ledger: &Ledger, effects: &mut Effects) -> bool {
        let unsnapped = ledger.header.written - self.last.written;
        let enough = match (load, self.snapshot_after) {
            (Load::Finishing, _) => 1,
            (_, Some(bytes)) => bytes.max(1),
            (Load::Idle, _) => MIB,
            (Load::KeepingUp, _) => (16 * MIB).max(2 * effects.total(|state| state.unstored_bytes()) as u64),
            (Load::Backlog, _) => 512 * MIB,
        };
        unsnapped >= enough || unsnapped > 0 && self.wants_sweep(load, ledger, effects)
    }

    fn wants_sweep(&self, load: Load, ledger: &Ledger, effects: &mut Effects) -> bool {
        let journal = ledger.header.written - ledger.header.base.written;
        let state = || effects.store.stored_bytes() + effects.total(|state| state.unstored_bytes()) as u64;
        let (least, times) = if load == Load::Backlog { (512 * MIB, 4) } else { (32 * MIB, 2) };
        let outgrown = match self.sweep_after {
            Some(bytes) => journal > bytes,
            None => journal > least && journal > times * { state }(),
        };
        outgrown && !ledger.is_sweeping()
    }

    /// Moves all dirty entries to the store. Their changes must be in the same checkpoint as the snapshot.
    pub fn drain_the_rest(&self, effects: &mut Effects) -> Result<()> {
        while self.is_ready() && !drain(effects, usize::MAX)? {}
        Ok(())
    }

    /// Starts to write a snapshot that is ready, as of the last sealed checkpoint. `committed` is the newest mark.
    pub fn write(&mut self, header: &Header, committed: Mark, effects: &mut Effects, waker: &Waker) -> Result<()> {
        if self.is_ready() {
            let ((sender, done), waker) = (channel(), waker.clone());
            let report = move |outcome| {
                let _ = sender.send(outcome);
                waker.wake();
            };
            effects.store.snapshot(self.dir.begin(header.id())?, Box::new(report));
            self.phase = Phase::Writing { header: Box::new(header.clone()), mark: None, done, is_written: false };
            self.committed(committed);
        }
        Ok(())
    }

    pub fn committed(&mut self, committed: Mark) {
        if let Phase::Writing { header, mark, .. } = &mut self.phase
            && header.number == committed.number
        {
            *mark = Some(committed);
        }
    }

    /// Labels the snapshot once it is both written and committed.
    fn publish(&mut self) -> Result<Option<Mark>> {
        let Phase::Writing { header, mark, done, is_written } = &mut self.phase else { return Ok(None) };
        match done.try_recv() {
            Ok(outcome) => *is_written = outcome.map(|()| true)?,
            Err(TryRecvError::Disconnected) if !*is_written => return Err(Error::storage("snapshot", "it broke off")),
            Err(_) => {}
        }
        let Some(mark) = mark.filter(|_| *is_written) else { return Ok(None) };
        self.dir.publish(std::mem::take(header), mark)?;
        self.phase = Phase::Resting;
        Ok(Some(mark))
    }
}

/// Returns whether nothing is left.
fn drain(effects: &mut Effects, most_bytes: usize) -> Result<bool> {
    let mut is_drained = true;
    effects.each_state(&mut |state, store, _| {
        is_drained &= state.drain(store, most_bytes)?;
        Ok(())
    })?;
    Ok(is_drained)
}

//! Decides when a task takes a local snapshot, and sees each one through.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::Effects;
use super::chore::Chore;
use super::ledger::Ledger;
use super::uploader::Uploader;
use crate::Result;
use crate::runtime::journal::{Header, Mark};
use crate::runtime::patience::Pause;
use crate::runtime::restore::Claim;
use crate::runtime::snapshots::Label;
use crate::runtime::{Deployment, TaskId};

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
    deployment: Arc<Deployment>,
    task: TaskId,
    waker: Waker,
    claim: Arc<Claim>,
    /// Of the newest local snapshot.
    local: Option<Label>,
    committed: Mark,
    phase: Phase,
    /// The longest that the snapshot under way has kept the task from its input.
    longest_pause: Duration,
    uploader: Option<Uploader>,
    /// Only a sweep drops a retired state's rows, and remote snapshots would otherwise put it off for ever.
    has_retired_rows: bool,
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
        /// None once it is written.
        writing: Option<Chore<()>>,
    },
    /// It is written and committed, and gets its label.
    Publishing(Chore<Label>),
}

impl Snapshotter {
    /// `header` and `committed` are those of the restored checkpoint.
    pub fn new(
        deployment: &Arc<Deployment>,
        task: TaskId,
        (claim, local): (Claim, Option<Label>),
        (header, committed): (&Header, Mark),
        waker: &Waker,
    ) -> Self {
        let uploader = Uploader::new(deployment, task, waker);
        let has_retired = header.states.iter().any(|state| deployment.retired_states.contains(&state.id));
        Self {
            deployment: deployment.clone(),
            task,
            waker: waker.clone(),
            claim: Arc::new(claim),
            local,
            committed,
            phase: Phase::Resting,
            longest_pause: Duration::ZERO,
            has_retired_rows: has_retired && uploader.is_some(),
            uploader,
        }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready)
    }

    /// Does a slice of work, and returns whether more is at hand.
    pub fn work(&mut self, load: Load, ledger: &mut Ledger, effects: &mut Effects) -> Result<bool> {
        if let Some(label) = self.publish()? {
            let (task, pause) = (self.deployment.name_of(self.task), std::mem::take(&mut self.longest_pause));
            tracing::debug!(task, checkpoint = label.mark.number, pause_us = pause.as_micros(), "took a snapshot");
            if self.wants_sweep(load, ledger, effects) {
                ledger.begin_sweep(label.mark);
                self.has_retired_rows = false;
            }
            self.local = Some(label);
        }
        let local = self.local.as_ref().filter(|_| !matches!(self.phase, Phase::Publishing(_)));
        let uploader = self.uploader.as_mut().filter(|_| load != Load::Finishing);
        let is_uploading =
            uploader.is_some_and(|it| it.work(local.map(|label| (&self.claim.dir, label)), self.committed, ledger));
        match self.phase {
            Phase::Resting if self.wants_snapshot(load, ledger, effects) => {
                self.phase = Phase::Draining { left: effects.total(|state| state.unstored_bytes()) };
            }
            Phase::Draining { left } => {
                let is_drained = self.drain(effects, DRAIN_SLICE)?;
                self.phase = match left.checked_sub(DRAIN_SLICE) {
                    Some(left) if !is_drained => Phase::Draining { left },
                    _ => Phase::Ready,
                };
            }
            _ => return Ok(is_uploading),
        }
        Ok(true)
    }

    /// A snapshot writes all dirty state, so it must save at least twice that much replay. A backlog comes first.
    fn wants_snapshot(&self, load: Load, ledger: &Ledger, effects: &mut Effects) -> bool {
        let header = &ledger.header;
        // Without one, a restart would download a snapshot again, or replay the journal from its base.
        let last = self.local.as_ref().map(|label| label.mark).or((!header.base_is_snapshot).then_some(header.base));
        let unsnapped = header.written - last.unwrap_or_default().written;
        let enough = match (load, self.deployment.settings.checkpoints.snapshot_after) {
            (Load::Finishing, _) => 1,
            (_, Some(bytes)) => bytes.max(1) as u64,
            (Load::Idle, _) => MIB,
            (Load::KeepingUp, _) => (16 * MIB).max(2 * effects.total(|state| state.unstored_bytes()) as u64),
            (Load::Backlog, _) => 512 * MIB,
        };
        unsnapped >= enough || unsnapped > 0 && self.wants_sweep(load, ledger, effects)
    }

    fn wants_sweep(&self, load: Load, ledger: &Ledger, effects: &mut Effects) -> bool {
        let journal = ledger.header.written - ledger.header.base.written;
        match &self.uploader {
            _ if ledger.is_sweeping() => return false,
            _ if self.has_retired_rows => return true,
            Some(uploader) if !uploader.is_failing() => return false,
            // This is the way back from remote snapshots to a journal that is enough by itself.
            None if ledger.header.base_is_snapshot => return true,
            _ => {}
        }
        let state = || effects.store.stored_bytes() + effects.total(|state| state.unstored_bytes()) as u64;
        let (least, times) = if load == Load::Backlog { (512 * MIB, 4) } else { (32 * MIB, 2) };
        match self.deployment.settings.checkpoints.sweep_after {
            Some(bytes) => journal > bytes as u64,
            None => journal > least && journal > times * { state }(),
        }
    }

    /// Moves all dirty entries to the store. Their changes must be in the same checkpoint as the snapshot.
    pub fn drain_the_rest(&mut self, effects: &mut Effects) -> Result<()> {
        while self.is_ready() && !self.drain(effects, usize::MAX)? {}
        Ok(())
    }

    /// Returns whether nothing is left.
    fn drain(&mut self, effects: &mut Effects, most_bytes: usize) -> Result<bool> {
        let (started, mut is_drained) = (self.deployment.home.clock.uptime(), true);
        effects.each_state(&mut |state, store, _| {
            is_drained &= state.drain(store, most_bytes)?;
            Ok(())
        })?;
        self.longest_pause = self.longest_pause.max(self.deployment.home.clock.uptime() - started);
        Ok(is_drained)
    }

    /// Starts to write a snapshot that is ready, as of the last sealed checkpoint.
    pub fn write(&mut self, header: &Header, effects: &mut Effects) -> Result<()> {
        if !self.is_ready() {
            return Ok(());
        }
        let (writing, report) = Chore::elsewhere(&self.waker);
        effects.store.snapshot(self.claim.dir.begin(header.id())?, Box::new(report));
        self.phase = Phase::Writing { header: Box::new(header.clone()), mark: None, writing: Some(writing) };
        self.committed(self.committed);
        Ok(())
    }

    pub fn committed(&mut self, committed: Mark) {
        self.committed = committed;
        if let Phase::Writing { header, mark, .. } = &mut self.phase
            && header.number == committed.number
        {
            *mark = Some(committed);
        }
    }

    /// Labels the snapshot once it is both written and committed. That syncs and deletes files, so it is a chore.
    fn publish(&mut self) -> Result<Option<Label>> {
        if let Phase::Writing { header, mark, writing } = &mut self.phase {
            if writing.as_ref().and_then(Chore::poll).transpose()?.is_some() {
                *writing = None;
            }
            let Some(mark) = mark.filter(|_| writing.is_none()) else { return Ok(None) };
            let (claim, header) = (self.claim.clone(), std::mem::take(&mut **header));
            let label = move |_: Pause<'_>| claim.dir.publish(header, mark);
            self.phase = Phase::Publishing(Chore::start(self.deployment.home.inline, &self.waker, label));
        }
        let Phase::Publishing(chore) = &self.phase else { return Ok(None) };
        Ok(chore.poll().transpose()?.inspect(|_| self.phase = Phase::Resting))
    }
}

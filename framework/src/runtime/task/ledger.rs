//! Writes a task's journal entries, and keeps the journal short with sweeps.
//!
//! A sweep starts at a snapshot, when the store holds every row. Each later checkpoint re-journals the next range of
//! those rows. After the last range, the entries since the snapshot hold all live state, and it becomes the base.
//! Adopting a remote snapshot moves the base too, to the oldest one that is retained.

use std::sync::Arc;

use super::Effects;
use crate::log::Messages;
use crate::runtime::journal::{Adopted, Header, Mark, SavedInput, SavedState, Sweep, write_entry};
use crate::runtime::{Deployment, TaskId};
use crate::state::{Swept, state_id_of};
use crate::{Result, Timestamp};

/// What an entry costs to replay beside its rows, in bytes.
const ENTRY_WEIGHT: usize = 1 << 10;
const LEAST_SWEPT: usize = 16 << 10;

pub(super) struct Ledger {
    deployment: Arc<Deployment>,
    task: TaskId,
    pub nonce: u64,
    /// Of the last sealed checkpoint.
    pub header: Header,
    /// A sweep that the next checkpoint begins.
    new_sweep: Option<Mark>,
    /// A remote snapshot that the next checkpoint adopts.
    new_snapshot: Option<Adopted>,
}

impl Ledger {
    pub fn new(deployment: Arc<Deployment>, task: TaskId, nonce: u64, header: Header) -> Self {
        Self { deployment, task, nonce, header, new_sweep: None, new_snapshot: None }
    }

    pub fn is_sweeping(&self) -> bool {
        self.header.sweep.is_some() || self.new_sweep.is_some()
    }

    pub fn begin_sweep(&mut self, snapshot: Mark) {
        self.new_sweep = Some(snapshot);
    }

    pub fn can_adopt(&self, snapshot: Mark) -> bool {
        self.header.snapshots.last().is_none_or(|last| last.mark.number < snapshot.number)
    }

    /// Returns the number of the checkpoint that adopts this owner's upload of the snapshot.
    pub fn adopt(&mut self, snapshot: Mark) -> u64 {
        self.new_snapshot = Some(Adopted { mark: snapshot, nonce: self.nonce });
        self.header.number + 1
    }

    /// Whether a checkpoint is needed even if nothing else has changed.
    pub fn wants_checkpoint(&self) -> bool {
        self.new_snapshot.is_some()
    }

    /// The journal entry of the next checkpoint, once the states have put their changes in the store's journal.
    pub fn next_entry(&mut self, inputs: Vec<SavedInput>, effects: &mut Effects) -> Result<Messages> {
        let Header { mut base, mut base_is_snapshot, mut sweep, mut snapshots, .. } = self.header.clone();
        // Such a checkpoint must not call for another snapshot, or an idle task would never come to rest.
        let only_adopts = self.wants_checkpoint() && inputs == self.header.inputs && effects.store.journal_bytes() == 0;
        if let Some(adopted) = self.new_snapshot.take() {
            snapshots.push(adopted);
            if let Some(surplus) = snapshots.len().checked_sub(self.deployment.settings.checkpoints.keep_snapshots) {
                snapshots.drain(..surplus);
                if snapshots[0].mark.number > base.number {
                    (base, base_is_snapshot) = (snapshots[0].mark, true);
                }
            }
        }
        sweep = sweep.or(self.new_sweep.take().map(|from| Sweep { from, cursor: Vec::new() }));
        if let Some(Sweep { from, cursor }) = sweep.take_if(|_| !only_adopts) {
            match self.sweep_on(&cursor, effects)? {
                Some(cursor) => sweep = Some(Sweep { from, cursor }),
                None if from.number >= base.number => (base, base_is_snapshot) = (from, false),
                None => {}
            }
        }
        let weight = if only_adopts { 0 } else { ENTRY_WEIGHT };
        let chunks = effects.store.take_journal();
        let stage = &self.deployment.stages[self.task.stage];
        self.header = Header {
            number: self.header.number + 1,
            nonce: self.nonce,
            parent_nonce: self.header.nonce,
            revision: self.deployment.revision,
            wall: effects.wall.as_millis(),
            inputs,
            states: stage.states.iter().map(|state| SavedState { id: state.id, version: state.version }).collect(),
            written: self.header.written + (weight + chunks.iter().map(Vec::len).sum::<usize>()) as u64,
            base,
            sweep,
            snapshots,
            base_is_snapshot,
        };
        Ok(write_entry(&self.header, chunks, &self.deployment.home.writer, stage.journal.info.max_message_bytes))
    }

    /// Re-journals as many bytes as the checkpoint has of its own, so that a sweep at most doubles the journal's rate.
    fn sweep_on(&self, cursor: &[u8], effects: &mut Effects) -> Result<Option<Vec<u8>>> {
        let bytes = effects.store.journal_bytes().max(LEAST_SWEPT);
        let (steps, wall) = (effects.steps().to_vec(), effects.wall);
        let ids: Vec<_> = self.deployment.stages[self.task.stage].states.iter().map(|state| state.id).collect();
        effects.store.sweep(cursor, bytes, &mut |row, value| {
            let id = state_id_of(row);
            let mut verdict = if self.deployment.retired_states.contains(&id) { Swept::Dropped } else { Swept::Live };
            let mut ids = ids.iter();
            for step in &steps {
                let mut step = step.borrow_mut();
                let times = super::effects::times_of(&*step, wall);
                let _ = step.states(&mut |state| {
                    if ids.next() == Some(&id) {
                        verdict = state.judge(row, value, times);
                    }
                    Ok(())
                });
            }
            verdict
        })
    }

    pub fn wall(&self) -> Timestamp {
        Timestamp::from_millis(self.header.wall)
    }
}

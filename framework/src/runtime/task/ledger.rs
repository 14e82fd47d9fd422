//! Writes a task's journal entries, and keeps the journal short with sweeps.
//!
//! A sweep starts at a snapshot, when the store holds every row. Each later checkpoint re-journals the next range of
//! those rows. After the last range, the entries since the snapshot hold all live state, and it becomes the base.

use std::sync::Arc;

use super::Effects;
use crate::log::Messages;
use crate::runtime::journal::{Header, Mark, SavedInput, SavedState, Sweep, write_entry};
use crate::runtime::{Deployment, TaskId};
use crate::state::{Swept, state_id_of};
use crate::{Result, Timestamp};

/// What an entry costs to replay beside its rows, in bytes.
const ENTRY_WEIGHT: usize = 1 << 10;
const LEAST_SWEPT: usize = 16 << 10;

pub(super) struct Ledger {
    deployment: Arc<Deployment>,
    task: TaskId,
    nonce: u64,
    /// Of the last sealed checkpoint.
    pub header: Header,
    /// A sweep that the next checkpoint begins.
    new_sweep: Option<Mark>,
}

impl Ledger {
    pub fn new(deployment: Arc<Deployment>, task: TaskId, nonce: u64, header: Header) -> Self {
        Self { deployment, task, nonce, header, new_sweep: None }
    }

    pub fn is_sweeping(&self) -> bool {
        self.header.sweep.is_some() || self.new_sweep.is_some()
    }

    pub fn begin_sweep(&mut self, snapshot: Mark) {
        self.new_sweep = Some(snapshot);
    }

    /// The journal entry of the next checkpoint, once the states have put their changes in the store's journal.
    pub fn next_entry(&mut self, inputs: Vec<SavedInput>, effects: &mut Effects) -> Result<Messages> {
        let (mut base, mut sweep) = (self.header.base, self.header.sweep.clone());
        sweep = sweep.or(self.new_sweep.take().map(|from| Sweep { from, cursor: Vec::new() }));
        if let Some(Sweep { from, cursor }) = sweep.take() {
            match self.sweep_on(&cursor, effects)? {
                Some(cursor) => sweep = Some(Sweep { from, cursor }),
                None => base = from,
            }
        }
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
            written: self.header.written + (ENTRY_WEIGHT + chunks.iter().map(Vec::len).sum::<usize>()) as u64,
            base,
            sweep,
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

//! Who may use a task's directory and read its journal: the task itself, or the standby, and never both.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::replay::Replay;
use crate::Result;
use crate::runtime::patience::Pause;
use crate::runtime::snapshots::TaskDir;
use crate::runtime::{Deployment, TaskId};

const POLL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Seats(Mutex<BTreeMap<TaskId, Arc<Mutex<Seat>>>>);

#[derive(Default)]
struct Seat {
    is_taken: bool,
    /// A restore is waiting for it.
    is_wanted: bool,
    /// What the standby has left here.
    replica: Option<Replay>,
}

/// The use of a seat. It must outlive the store that it was taken for.
pub(crate) struct Claim {
    seat: Arc<Mutex<Seat>>,
    pub dir: TaskDir,
}

impl Claim {
    /// For a restore: waits for the standby, or for what the last incarnation still does in the background.
    pub(super) fn for_owner(deployment: &Deployment, task: TaskId, pause: Pause<'_>) -> Result<(Self, Option<Replay>)> {
        loop {
            if let Some(taken) = Self::take(deployment, task, true) {
                return Ok(taken);
            }
            pause(POLL).inspect_err(|_| seat_of(deployment, task).lock().is_wanted = false)?;
        }
    }

    /// `None` while the task is this worker's.
    pub(super) fn for_standby(deployment: &Deployment, task: TaskId) -> Option<(Self, Option<Replay>)> {
        Self::take(deployment, task, false)
    }

    fn take(deployment: &Deployment, task: TaskId, is_owner: bool) -> Option<(Self, Option<Replay>)> {
        let shared = seat_of(deployment, task);
        let mut seat = shared.lock();
        if is_owner {
            seat.is_wanted = seat.is_taken;
        }
        if seat.is_taken || seat.is_wanted {
            return None;
        }
        seat.is_taken = true;
        Some((Self { seat: shared.clone(), dir: deployment.dir_of(task) }, seat.replica.take()))
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.seat.lock().is_wanted
    }

    pub(super) fn leave(self, replica: Replay) {
        self.seat.lock().replica = Some(replica);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.seat.lock().replica.is_none() {
            self.dir.remove_live();
        }
        self.seat.lock().is_taken = false;
    }
}

fn seat_of(deployment: &Deployment, task: TaskId) -> Arc<Mutex<Seat>> {
    deployment.seats.0.lock().entry(task).or_default().clone()
}

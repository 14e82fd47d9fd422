//! Which tasks a worker runs, as a state machine without I/O: events in, actions out.
//!
//! A task has at most one incarnation on a worker. The next starts only when the last has stopped and each of its
//! checkpoints has been committed or discarded, so a restore always sees a settled pointer.

use std::collections::{BTreeMap, BTreeSet};

use crate::log::Assignment;
use crate::runtime::TaskId;

#[derive(Debug)]
pub(super) enum Event {
    Assigned(Assignment),
    /// A checkpoint joins the queue. See [`Lifecycle::may_commit`].
    Sealed(TaskId),
    Committed(TaskId),
    /// The task will seal nothing more.
    Finished(TaskId),
    Stopped {
        task: TaskId,
        careful: bool,
    },
    /// The task's queued checkpoints cannot be committed.
    Abandoned(TaskId),
    /// A hand-over has taken too long.
    Overdue,
    Shutdown,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Start {
        task: TaskId,
        careful: bool,
    },
    Finish(TaskId),
    /// Stop the task, and discard its queued checkpoints.
    Kill(TaskId),
    /// Let the revoked slots go.
    Release,
    /// The worker is shutting down and has committed all it will. Tasks may still be taking snapshots.
    Leave,
}

pub(super) struct Lifecycle {
    /// Every task of the job, with its slot.
    tasks: Vec<(TaskId, u32)>,
    owned: BTreeSet<u32>,
    revoked: Option<Vec<u32>>,
    seats: BTreeMap<TaskId, Seat>,
    /// Tasks whose next incarnation keeps before-images.
    careful: BTreeSet<TaskId>,
    is_shutting_down: bool,
    has_left: bool,
}

struct Seat {
    slot: u32,
    phase: Phase,
    is_alive: bool,
    queued: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Running,
    /// It has been told to finish.
    Finishing,
    /// It seals nothing more.
    Finished,
    Killed,
}

impl Seat {
    fn is_settled(&self) -> bool {
        self.phase >= Phase::Finished && self.queued == 0
    }

    fn finish(&mut self) {
        if self.phase != Phase::Killed {
            self.phase = Phase::Finished;
        }
    }
}

impl Lifecycle {
    /// `partitions` has each stage's count.
    pub fn new(partitions: impl Iterator<Item = u32>, slots: u32) -> Self {
        let tasks = partitions.enumerate().flat_map(|(stage, count)| {
            (0..count).map(move |partition| (TaskId { stage, partition }, partition % slots))
        });
        Self {
            tasks: tasks.collect(),
            owned: BTreeSet::new(),
            revoked: None,
            seats: BTreeMap::new(),
            careful: BTreeSet::new(),
            is_shutting_down: false,
            has_left: false,
        }
    }

    /// Whether the worker has owned the task without a break since it was started.
    pub fn may_commit(&self, task: TaskId) -> bool {
        self.seats.get(&task).is_some_and(|seat| seat.phase != Phase::Killed)
    }

    pub fn is_handing_over(&self) -> bool {
        self.revoked.is_some()
    }

    pub fn tasks_alive(&self) -> usize {
        self.seats.len()
    }

    pub fn is_done(&self) -> bool {
        self.has_left && self.seats.is_empty()
    }

    pub fn handle(&mut self, event: Event) -> Vec<Action> {
        let mut actions = Vec::new();
        match event {
            Event::Assigned(Assignment::Gained(slots)) => self.owned.extend(slots),
            Event::Assigned(Assignment::Revoked(slots)) => {
                self.owned.retain(|slot| !slots.contains(slot));
                self.revoked.get_or_insert_default().extend(slots);
            }
            Event::Assigned(Assignment::Lost) => {
                (self.owned, self.revoked) = Default::default();
                self.kill(&mut actions, |_, _| true);
            }
            Event::Sealed(task) => self.update(task, |seat| seat.queued += 1),
            Event::Committed(task) => self.update(task, |seat| seat.queued -= 1),
            Event::Finished(task) => self.update(task, Seat::finish),
            Event::Stopped { task, careful } => {
                self.careful.extend(careful.then_some(task));
                self.update(task, |seat| {
                    seat.finish();
                    seat.is_alive = false;
                });
            }
            Event::Abandoned(task) => self.kill(&mut actions, |other, _| other == task),
            Event::Overdue => {
                let revoked = self.revoked.clone().unwrap_or_default();
                self.kill(&mut actions, |_, seat| revoked.contains(&seat.slot) && !seat.is_settled());
            }
            Event::Shutdown => self.is_shutting_down = true,
        }
        self.converge(&mut actions);
        actions
    }

    fn update(&mut self, task: TaskId, change: impl FnOnce(&mut Seat)) {
        self.seats.get_mut(&task).map(change);
    }

    fn kill(&mut self, actions: &mut Vec<Action>, is_meant: impl Fn(TaskId, &Seat) -> bool) {
        for (&task, seat) in &mut self.seats {
            if seat.phase != Phase::Killed && is_meant(task, seat) {
                (seat.phase, seat.queued) = (Phase::Killed, 0);
                actions.push(Action::Kill(task));
            }
        }
    }

    fn converge(&mut self, actions: &mut Vec<Action>) {
        self.seats.retain(|_, seat| seat.is_alive || seat.queued > 0);
        for &(task, slot) in &self.tasks {
            let is_wanted = self.owned.contains(&slot) && !self.is_shutting_down;
            match self.seats.get_mut(&task) {
                None if is_wanted => {
                    self.seats.insert(task, Seat { slot, phase: Phase::Running, is_alive: true, queued: 0 });
                    actions.push(Action::Start { task, careful: self.careful.remove(&task) });
                }
                Some(seat) if !is_wanted && seat.phase == Phase::Running => {
                    seat.phase = Phase::Finishing;
                    actions.push(Action::Finish(task));
                }
                _ => {}
            }
        }
        let are_settled =
            |slots: &mut Vec<u32>| self.seats.values().all(|it| it.is_settled() || !slots.contains(&it.slot));
        if self.revoked.take_if(are_settled).is_some() {
            actions.push(Action::Release);
        }
        if self.is_shutting_down && !self.has_left && self.seats.values().all(Seat::is_settled) {
            self.has_left = true;
            actions.push(Action::Leave);
        }
    }
}

#[cfg(test)]
#[path = "lifecycle_tests.rs"]
mod tests;

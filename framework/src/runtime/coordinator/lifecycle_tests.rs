use super::*;

/// What the group and the tasks would know, kept apart from the lifecycle's own books.
#[derive(Default)]
struct World {
    /// Slots that the group holds this worker to own, those being revoked included.
    held: BTreeSet<u32>,
    revoking: Vec<u32>,
    /// Live tasks: whether each has been told to end, and whether it still seals.
    alive: BTreeMap<TaskId, (bool, bool)>,
    queue: Vec<TaskId>,
    /// Tasks whose slot has been held since they started.
    unbroken: BTreeSet<TaskId>,
    has_left: bool,
}

const SLOTS: u32 = 3;

impl World {
    fn handle(&mut self, lifecycle: &mut Lifecycle, event: Event) {
        for action in lifecycle.handle(event) {
            match action {
                Action::Start { task, .. } => {
                    assert!(self.held.contains(&(task.partition % SLOTS)) && !self.queue.contains(&task));
                    assert!(self.alive.insert(task, (false, true)).is_none(), "two incarnations");
                    self.unbroken.insert(task);
                }
                Action::Finish(task) => self.alive.get_mut(&task).unwrap().0 = true,
                Action::Kill(task) => {
                    self.queue.retain(|queued| *queued != task);
                    self.alive.entry(task).and_modify(|state| state.0 = true);
                }
                Action::Release => {
                    let slots = std::mem::take(&mut self.revoking);
                    self.lose(&slots);
                }
                Action::Leave => {
                    assert!(self.queue.is_empty(), "left with uncommitted work");
                    self.has_left = true;
                }
            }
        }
        assert!(self.queue.iter().all(|task| self.unbroken.contains(task)), "would commit for a slot that has moved");
    }

    fn lose(&mut self, slots: &[u32]) {
        self.held.retain(|slot| !slots.contains(slot));
        self.unbroken.retain(|task| !slots.contains(&(task.partition % SLOTS)));
    }

    fn fault(&mut self, random: &mut fastrand::Rng) -> Option<Event> {
        let slot = random.u32(..SLOTS);
        match random.u8(..6) {
            0..3 if self.revoking.is_empty() && self.held.insert(slot) => {
                Some(Event::Assigned(Assignment::Gained(vec![slot])))
            }
            0..3 if self.revoking.is_empty() => {
                self.revoking = vec![slot];
                Some(Event::Assigned(Assignment::Revoked(vec![slot])))
            }
            3 if random.u8(..4) == 0 => {
                self.revoking.clear();
                self.lose(&[0, 1, 2]);
                Some(Event::Assigned(Assignment::Lost))
            }
            4 => random.choice(self.alive.keys()).map(|task| Event::Abandoned(*task)),
            5 => Some(Event::Overdue),
            _ => None,
        }
    }

    fn progress(&mut self, lifecycle: &Lifecycle, random: &mut fastrand::Rng) -> Option<Event> {
        if random.bool() && !self.queue.is_empty() {
            return Some(Event::Committed(self.queue.remove(0)));
        }
        let (&task, &(is_told, seals)) = random.choice(&self.alive)?;
        if seals && random.bool() {
            lifecycle.may_commit(task).then(|| self.queue.push(task)).map(|()| Event::Sealed(task))
        } else if is_told && seals {
            self.alive.insert(task, (true, false));
            Some(Event::Finished(task))
        } else {
            (is_told || random.u8(..20) == 0)
                .then(|| self.alive.remove(&task))
                .map(|_| Event::Stopped { task, careful: false })
        }
    }
}

#[test]
fn commits_only_for_slots_held_without_a_break_and_always_gets_to_the_end() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, mut lifecycle) = (World::default(), Lifecycle::new([3, 5].into_iter(), SLOTS));
        for step in 0..2_000 {
            let event = match step {
                ..300 if random.u8(..5) == 0 => world.fault(&mut random),
                300 => Some(Event::Shutdown),
                _ => world.progress(&lifecycle, &mut random),
            };
            event.into_iter().for_each(|event| world.handle(&mut lifecycle, event));
        }
        assert!(world.has_left && world.revoking.is_empty() && lifecycle.is_done(), "seed {seed}");
    }
}

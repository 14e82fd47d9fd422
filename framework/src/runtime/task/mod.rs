//! One partition of one stage: it takes input, runs the steps, and seals checkpoints.
//!
//! A task works in short slices and never waits. Whoever carries it calls [`Task::work`] again when it asks, when its
//! waker is woken, and after each command.

mod brake;
mod chore;
mod dead_letters;
mod effects;
mod input;
mod ledger;
mod outbox;
mod rhythm;
mod snapshotter;
mod time_flow;
mod uploader;
mod valves;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use brake::Brake;
pub(crate) use dead_letters::DeadLetterRate;
pub(crate) use effects::{Effects, Place};
use input::Input;
use ledger::Ledger;
pub(super) use outbox::PACK_BYTES;
pub(crate) use outbox::{Lane, Outbox};
use rhythm::Rhythm;
pub(crate) use rhythm::SourceBacklog;
use snapshotter::{Load, Snapshotter};
use time_flow::TimeFlow;
use valves::Valves;

use super::protocol::Checkpoint;
use super::restore::Restored;
use super::{Command, Deployment, Report, TaskId};
use crate::graph::Wiring;
use crate::{Error, ErrorKind, Result, Timestamp};

/// An idle task still looks after its state this often.
const UPKEEP: Duration = Duration::from_millis(100);
/// How often a task asks whether a paused input may go on.
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Task {
    id: TaskId,
    deployment: Arc<Deployment>,
    inputs: Vec<Input>,
    last_input: usize,
    valves: Valves,
    brake: Brake,
    time: TimeFlow,
    effects: Effects,
    ledger: Ledger,
    /// Holds the claim on the task's directory, so it is dropped after the inputs and the store.
    snapshotter: Snapshotter,
    rhythm: Rhythm,
    /// The bytes of checkpoints that are sealed and not yet committed.
    in_flight: usize,
    has_asked: bool,
    mode: Mode,
    reports: Vec<Report>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Running,
    Finishing,
    Stopped,
}

impl Task {
    pub fn new(
        deployment: Arc<Deployment>,
        id: TaskId,
        restored: Restored,
        careful: bool,
        waker: Waker,
    ) -> Result<Self> {
        let Restored { store, nonce, header, mark, snapshot, inputs, claim } = restored;
        let (plan, stage) = (&deployment.plan, &deployment.stages[id.stage]);
        let mut outbox = Outbox::new(id.partition);
        let chains = Wiring::build(&deployment, id, &mut outbox, &waker)?;
        let starts_elsewhere = inputs != header.inputs;
        let inputs = stage.inputs.iter().zip(inputs).zip(chains.intakes).map(|((layout, saved), (node, intake))| {
            Input::open(layout, id.partition, saved, intake, plan.is_timed(node), &waker)
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;

        let snapshotter = Snapshotter::new(&deployment, id, (claim, snapshot), (&header, mark), &waker);
        let ledger = Ledger::new(deployment.clone(), id, nonce, header);
        let steps = chains.steps.iter().map(|(_, step)| step.clone()).collect();
        let mut effects = Effects::new(deployment.clone(), store, outbox, steps, ledger.wall());
        let mut records = stage.states.iter();
        effects.each_state(&mut |state, store, _| {
            let record = records.next().filter(|record| record.name == state.declaration().name);
            state.open(record.ok_or_else(states_vary)?.id, store)
        })?;
        if careful {
            effects.be_careful();
        }
        let mut time = TimeFlow::new(plan, chains.steps);
        inputs.iter().for_each(|input| time.observe(input.node, input.intake.watermark()));

        let mut task = Self {
            id,
            inputs,
            last_input: 0,
            valves: Valves::new(deployment.clone(), id),
            brake: Brake::default(),
            time,
            effects,
            ledger,
            snapshotter,
            rhythm: Rhythm::new(&deployment, id),
            in_flight: 0,
            has_asked: false,
            mode: Mode::Running,
            reports: Vec::new(),
            deployment: deployment.clone(),
        };
        task.effects.tick();
        if starts_elsewhere {
            // Otherwise a restart would look up "latest" again.
            task.seal()?;
        }
        Ok(task)
    }

    pub fn obey(&mut self, command: Command) {
        let outcome = match (command, self.mode) {
            (_, Mode::Stopped) => Ok(()),
            (Command::Kill, _) => {
                self.stop(false);
                Ok(())
            }
            (Command::Committed { mark, bytes }, _) => {
                self.in_flight -= bytes;
                self.snapshotter.committed(mark);
                Ok(())
            }
            (_, Mode::Finishing) => Ok(()),
            (Command::Barrier, _) => self.seal_any_work(),
            (Command::Finish, _) => self.seal_any_work().map(|()| {
                self.mode = Mode::Finishing;
                self.inputs.clear();
                self.valves.close();
                self.reports.push(Report::Finished);
            }),
        };
        outcome.unwrap_or_else(|error| self.fail(error));
    }

    /// Does one slice of work, and returns how long the task can rest.
    pub fn work(&mut self) -> Duration {
        let outcome = match self.mode {
            Mode::Running => self.run(),
            Mode::Finishing => self.wind_down(),
            Mode::Stopped => Ok(UPKEEP),
        };
        outcome.map_err(|error| self.fail(error)).unwrap_or(UPKEEP)
    }

    /// What the task has to tell the coordinator, in order. After [`Report::Stopped`] it can be dropped.
    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.reports)
    }

    /// Moves the sources' watermarks without a record.
    pub fn raise_watermarks(&mut self, to: Timestamp) {
        for input in &mut self.inputs {
            input.intake.raise_watermark(to);
            self.time.observe(input.node, input.intake.watermark());
        }
        self.rhythm.worked(self.effects.uptime, 0);
    }

    fn run(&mut self) -> Result<Duration> {
        self.effects.tick();
        let now = self.effects.uptime;
        let (most_sealed, most_uncommitted) = self.deployment.allowance.for_one_task();
        let unsealed = self.unsealed_bytes();
        if unsealed >= most_sealed {
            self.seal()?;
            return Ok(Duration::ZERO);
        }
        if self.in_flight + unsealed >= most_uncommitted {
            self.rhythm.held_up(now);
            return Ok(UPKEEP);
        }
        if self.brake.adjust(&self.deployment, self.id, &mut self.inputs, &mut self.time, &self.effects)
            && !self.rhythm.has_unsealed_work()
        {
            self.rhythm.worked(now, 0);
        }
        let room = most_sealed - unsealed + self.effects.outbox.bytes();
        let mut is_busy = self.take_timers(room)? || self.take_records(room)?;
        self.effects.each_state(&mut |state, store, times| state.settle(store, times))?;
        is_busy |= self.adjust_valves();

        let is_caught_up = self.inputs.iter().all(Input::is_caught_up);
        if is_caught_up {
            self.effects.steps().iter().for_each(|step| step.borrow_mut().caught_up());
        }
        let asks = self.effects.steps().iter().any(|step| step.borrow().wants_barrier(now));
        if !self.rhythm.has_unsealed_work() && (asks || self.inputs.iter().any(Input::has_moved)) {
            self.rhythm.worked(now, 0);
        }
        self.rhythm.after_slice(now, is_busy, is_caught_up, &self.deployment.source_backlog);
        is_busy |= self.look_after_snapshots(Load::new(self.rhythm.idle_for(now), self.rhythm.backlog_age(now)))?;

        let mut rest = UPKEEP.min(self.time.next_wake().since(self.effects.wall));
        if self.inputs.iter().any(|input| input.is_paused && !input.is_caught_up()) {
            rest = rest.min(PAUSE);
        }
        match self.rhythm.barrier_due() {
            Some(due) if due > now && !self.snapshotter.is_ready() => rest = rest.min(due - now),
            Some(_) if !std::mem::replace(&mut self.has_asked, true) => self.reports.push(Report::WantsBarrier),
            _ => {}
        }
        Ok(if is_busy { Duration::ZERO } else { rest })
    }

    /// Returns whether that has given the task something to do.
    fn adjust_valves(&mut self) -> bool {
        let paused = |inputs: &[Input]| inputs.iter().filter(|input| input.is_paused).count();
        let before = paused(&self.inputs);
        if self.valves.adjust(&mut self.inputs, &mut self.time, &self.effects) {
            self.rhythm.worked(self.effects.uptime, 0);
        }
        self.time.is_behind || paused(&self.inputs) < before
    }

    /// Returns whether timers are still due.
    fn take_timers(&mut self, room: usize) -> Result<bool> {
        let is_due = self.time.is_behind || self.time.next_wake() <= self.effects.wall;
        if is_due && self.time.advance(&mut self.effects, room)? > 0 {
            self.rhythm.worked(self.effects.uptime, 0);
        }
        Ok(self.time.is_behind)
    }

    /// Returns whether there were any.
    fn take_records(&mut self, room: usize) -> Result<bool> {
        if self.effects.steps().iter().any(|step| step.borrow().is_full()) {
            return Ok(false);
        }
        let chosen = match input::choose(&mut self.inputs, self.last_input) {
            // The restore then judges the gap by the committed offsets: this task may be a zombie, or allowed to skip.
            Err(gap) if gap.kind() == ErrorKind::DataLoss => return self.restart_after(&gap).map(|()| false),
            chosen => chosen?,
        };
        let Some(index) = chosen else { return Ok(false) };
        let Self { effects, time, .. } = self;
        let Input { node, intake, is_timed, batch, done, .. } = &mut self.inputs[index];
        self.last_input = index;
        self.rhythm.worked(effects.uptime, if *done == 0 { batch.size() } else { 0 });
        if *done == 0 {
            effects.each_state(&mut |state, store, _| intake.keys(batch, &mut |keys| state.prefetch(keys, store)))?;
        }
        let mut pace = input::Pace::new(effects.uptime);
        while let Some(message) = batch.get(*done) {
            let watermark = intake.receive(&message, effects)?;
            *done += 1;
            if *is_timed {
                time.observe(*node, watermark);
                if time.is_behind || effects.timer_due {
                    time.advance(effects, room)?;
                }
            }
            if time.is_behind || effects.outbox.bytes() >= room || pace.is_overdue(&self.deployment.home.clock) {
                break;
            }
        }
        Ok(true)
    }

    fn restart_after(&mut self, gap: &Error) -> Result<()> {
        tracing::warn!(task = self.deployment.name_of(self.id), "restoring the task: {}", gap.cause());
        self.seal_any_work()?;
        self.stop(false);
        Ok(())
    }

    /// Returns whether more is at hand.
    fn look_after_snapshots(&mut self, load: Load) -> Result<bool> {
        let is_busy = self.snapshotter.work(load, &mut self.ledger, &mut self.effects)?;
        if self.ledger.wants_checkpoint() && self.mode == Mode::Running && !self.rhythm.has_unsealed_work() {
            self.seal()?;
        }
        if self.snapshotter.is_ready() && !self.rhythm.has_unsealed_work() {
            // The state is that of the last checkpoint, but for expired rows, which a replay would find expired too.
            if self.mode == Mode::Running && self.unsealed_bytes() > 0 {
                self.seal()?;
            } else {
                self.snapshotter.drain_the_rest(&mut self.effects)?;
                self.snapshotter.write(&self.ledger.header, &mut self.effects)?;
            }
        }
        Ok(is_busy)
    }

    /// The slot may have moved already. A last snapshot makes its return, or a restart, quick.
    fn wind_down(&mut self) -> Result<Duration> {
        if self.in_flight > 0 {
            return Ok(UPKEEP);
        }
        let is_busy = self.look_after_snapshots(Load::Finishing)?;
        if self.snapshotter.is_resting() {
            self.stop(false);
        }
        Ok(if is_busy { Duration::ZERO } else { UPKEEP })
    }

    fn unsealed_bytes(&mut self) -> usize {
        let unjournaled = self.effects.total(|state| state.unjournaled_bytes());
        self.effects.outbox.bytes() + self.effects.store.journal_bytes() + unjournaled
    }

    fn seal_any_work(&mut self) -> Result<()> {
        if self.rhythm.has_unsealed_work() || self.unsealed_bytes() > 0 { self.seal() } else { Ok(()) }
    }

    fn seal(&mut self) -> Result<()> {
        let effects = &mut self.effects;
        for step in effects.steps().to_vec() {
            effects.outbox.keep();
            step.borrow_mut().seal(effects)?;
        }
        effects.each_state(&mut |state, store, _| state.journal(store))?;
        self.snapshotter.drain_the_rest(effects)?;
        let entry = self.ledger.next_entry(self.inputs.iter_mut().map(Input::save).collect(), effects)?;
        let header = &self.ledger.header;
        self.snapshotter.write(header, effects)?;

        let bytes = entry.size() + effects.outbox.bytes();
        self.reports.push(Report::Sealed(Box::new(Checkpoint {
            task: self.id,
            id: header.id(),
            parent: header.parent(),
            written: header.written,
            base: header.base.offset,
            rest: self.brake.seal(&self.time, effects),
            offsets: header.inputs.iter().map(|input| input.offset).collect(),
            output: effects.outbox.take(),
            entry,
            bytes,
        })));
        self.in_flight += bytes;
        self.has_asked = false;
        self.rhythm.sealed();
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        if !self.effects.tainted {
            self.reports.push(Report::Failed(error));
        }
        self.stop(self.effects.tainted);
    }

    fn stop(&mut self, careful: bool) {
        if std::mem::replace(&mut self.mode, Mode::Stopped) != Mode::Stopped {
            self.reports.push(Report::Stopped { careful });
        }
    }
}

fn states_vary() -> Error {
    Error::new(ErrorKind::Graph, "a function's `state` returned other states than it did before")
        .with_remedy("make it declare the same states every time")
}

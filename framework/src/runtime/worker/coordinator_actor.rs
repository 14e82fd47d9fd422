//! The actor that carries the coordinator. It has a thread of its own, because commits block.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message, SpawnHandle};
use tokio::sync::mpsc::UnboundedSender;

use super::janitor::Trims;
use super::task_actor::TaskActor;
use super::{Milestone, internal};
use crate::log::Session;
use crate::runtime::{Command, Coordinator, Deployment, Host, Progress, Report, TaskId, Topic};
use crate::{Error, Result};

pub(super) struct CoordinatorActor {
    coordinator: Coordinator<Threads>,
    milestones: UnboundedSender<Milestone>,
    alarm: Option<SpawnHandle>,
    is_turn_queued: bool,
    has_told_of_leaving: bool,
}

pub(super) struct Reported(pub TaskId, pub Report);

/// Ends the worker: cleanly, or on an error and without another commit.
pub(super) struct Stop(pub Result<()>);

/// Comes after the reports that are in the mailbox already, so that they share a transaction.
struct Turn;

impl Message for Reported {
    type Result = ();
}

impl Message for Stop {
    type Result = ();
}

impl Message for Turn {
    type Result = ();
}

impl CoordinatorActor {
    pub fn new(
        deployment: Arc<Deployment>,
        session: Box<dyn Session>,
        arbiters: Vec<ArbiterHandle>,
        trims: Trims,
        milestones: UnboundedSender<Milestone>,
        address: Addr<Self>,
    ) -> Self {
        let threads = Threads { deployment: deployment.clone(), arbiters, tasks: HashMap::new(), trims, address };
        let coordinator = Coordinator::new(deployment, session, threads);
        Self { coordinator, milestones, alarm: None, is_turn_queued: false, has_told_of_leaving: false }
    }

    fn queue_turn(&mut self, after: Result<()>, context: &mut Context<Self>) {
        after.unwrap_or_else(|error| self.fail(error));
        if !std::mem::replace(&mut self.is_turn_queued, true) {
            context.address().do_send(Turn);
        }
    }

    fn fail(&mut self, error: Error) {
        let _ = self.milestones.send(Milestone::Failed(error));
        self.coordinator.give_up();
    }
}

impl Actor for CoordinatorActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        self.queue_turn(Ok(()), context);
    }
}

impl Drop for CoordinatorActor {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.milestones.send(Milestone::Failed(internal("the coordinator panicked")));
        }
        let _ = self.milestones.send(Milestone::Done);
    }
}

impl Handler<Reported> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, Reported(task, report): Reported, context: &mut Self::Context) {
        if let Report::Stopped { .. } = report {
            self.coordinator.host.tasks.remove(&task);
        }
        let heard = self.coordinator.hear(task, report);
        self.queue_turn(heard, context);
    }
}

impl Handler<Stop> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, Stop(reason): Stop, context: &mut Self::Context) {
        let begun = reason.and_then(|()| self.coordinator.shut_down());
        self.queue_turn(begun, context);
    }
}

impl Handler<Turn> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, _: Turn, context: &mut Self::Context) {
        self.is_turn_queued = false;
        let progress = self.coordinator.work().unwrap_or_else(|error| {
            self.fail(error);
            Progress::Rest(Duration::ZERO)
        });
        if self.coordinator.has_left() && !std::mem::replace(&mut self.has_told_of_leaving, true) {
            let _ = self.milestones.send(Milestone::Left);
        }
        self.alarm.take().map(|alarm| context.cancel_future(alarm));
        match progress {
            Progress::Done => context.stop(),
            Progress::Rest(Duration::ZERO) => self.queue_turn(Ok(()), context),
            Progress::Rest(time) => {
                self.alarm = Some(context.run_later(time, |actor, context| actor.queue_turn(Ok(()), context)));
            }
        }
    }
}

/// The arbiters that carry tasks.
struct Threads {
    deployment: Arc<Deployment>,
    arbiters: Vec<ArbiterHandle>,
    /// Each live task's arbiter and address.
    tasks: HashMap<TaskId, (usize, Addr<TaskActor>)>,
    trims: Trims,
    address: Addr<CoordinatorActor>,
}

impl Host for Threads {
    fn start(&mut self, task: TaskId, careful: bool) {
        // Stages differ in cost, so each is spread evenly by itself.
        let load = |arbiter: &usize| {
            let carried = || self.tasks.iter().filter(|(_, (on, _))| on == arbiter);
            (carried().filter(|(other, _)| other.stage == task.stage).count(), carried().count())
        };
        let arbiter = (0..self.arbiters.len()).min_by_key(load).unwrap_or_default();
        let (deployment, coordinator) = (self.deployment.clone(), self.address.clone());
        let actor = move |_: &mut Context<TaskActor>| TaskActor::new(task, careful, deployment, coordinator);
        self.tasks.insert(task, (arbiter, TaskActor::start_in_arbiter(&self.arbiters[arbiter], actor)));
    }

    fn tell(&mut self, task: TaskId, command: Command) {
        if let Some((_, actor)) = self.tasks.get(&task) {
            actor.do_send(command);
        }
    }

    fn trim(&mut self, topic: &Arc<Topic>, partition: u32, offset: u64) {
        self.trims.allow(topic, partition, offset);
    }
}

//! The actor that carries one task: it restores it off its thread, and then works it one slice for each poll.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFuture, Addr, AsyncContext, Context, Handler, Message};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, Sleep, sleep};

use super::coordinator_actor::{CoordinatorActor, Reported};
use super::{Cancel, internal};
use crate::Result;
use crate::runtime::restore::Restored;
use crate::runtime::{Command, Deployment, Report, Task, TaskId, restore};

pub(super) struct TaskActor {
    id: TaskId,
    careful: bool,
    deployment: Arc<Deployment>,
    coordinator: Addr<CoordinatorActor>,
    cancel: Cancel,
    phase: Phase,
}

enum Phase {
    Restoring(JoinHandle<Result<Restored>>),
    Running(Box<Task>),
    Stopped,
}

impl TaskActor {
    pub fn new(id: TaskId, careful: bool, deployment: Arc<Deployment>, coordinator: Addr<CoordinatorActor>) -> Self {
        let cancel = Cancel::default();
        let (shared, cancelled) = (deployment.clone(), cancel.clone());
        let restoring = spawn_blocking(move || restore(&shared, id, &mut |time| cancelled.pause(time)));
        Self { id, careful, deployment, coordinator, cancel, phase: Phase::Restoring(restoring) }
    }

    fn report(&mut self, report: Report) {
        if let Report::Stopped { .. } = report {
            // The next incarnation must find the readers closed.
            self.phase = Phase::Stopped;
        }
        self.coordinator.do_send(Reported(self.id, report));
    }

    /// Returns how long the task can rest, if it is running.
    fn work(&mut self, waker: &mut task::Context<'_>) -> Result<Option<Duration>> {
        if let Phase::Restoring(restoring) = &mut self.phase {
            let Poll::Ready(restored) = Pin::new(restoring).poll(waker) else { return Ok(None) };
            if self.cancel.is_set() {
                drop(restored);
                self.report(Report::Stopped { careful: self.careful });
                return Ok(None);
            }
            let (deployment, restored) = (self.deployment.clone(), restored.map_err(internal)??);
            let task = Task::new(deployment, self.id, restored, self.careful, waker.waker().clone())?;
            self.phase = Phase::Running(Box::new(task));
        }
        let Phase::Running(task) = &mut self.phase else { return Ok(None) };
        let rest = task.work();
        task.take_reports().into_iter().for_each(|report| self.report(report));
        Ok(Some(rest))
    }

    /// A panic would end the actor in silence, and leave its slot stuck.
    fn guarded<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> T {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        outcome.unwrap_or_else(|_| Err(internal("a task panicked"))).unwrap_or_else(|error| {
            self.report(Report::Failed(error));
            self.report(Report::Stopped { careful: false });
            T::default()
        })
    }
}

impl Actor for TaskActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        context.spawn(Pump(Box::pin(sleep(Duration::ZERO))));
    }
}

impl Message for Command {
    type Result = ();
}

impl Handler<Command> for TaskActor {
    type Result = ();

    fn handle(&mut self, command: Command, _: &mut Self::Context) {
        self.guarded(|actor| {
            match &mut actor.phase {
                Phase::Running(task) => {
                    task.obey(command);
                    task.take_reports().into_iter().for_each(|report| actor.report(report));
                }
                // It has asked for no barrier and sealed nothing, so it can only be told to end.
                Phase::Restoring(_) => {
                    actor.cancel.set();
                    actor.report(Report::Finished);
                }
                Phase::Stopped => {}
            }
            Ok(())
        });
    }
}

/// Runs after each command, and whenever the task's readers or its alarm wake the actor.
struct Pump(Pin<Box<Sleep>>);

impl ActorFuture<TaskActor> for Pump {
    type Output = ();

    fn poll(
        mut self: Pin<&mut Self>,
        actor: &mut TaskActor,
        context: &mut Context<TaskActor>,
        waker: &mut task::Context<'_>,
    ) -> Poll<()> {
        let rest = actor.guarded(|actor| actor.work(waker));
        if let Phase::Stopped = actor.phase {
            context.stop();
            return Poll::Ready(());
        }
        let is_due = rest.is_some_and(|rest| {
            rest.is_zero() || {
                self.0.as_mut().reset(Instant::now() + rest);
                self.0.as_mut().poll(waker).is_ready()
            }
        });
        if is_due {
            waker.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

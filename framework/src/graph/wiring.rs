//! Turns a stage's nodes into one task's operators. It works from the sinks up, so that each operator owns the next.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::{Node, NodeId, Port};
use crate::Result;
use crate::operators::{Downstream, Intake, Step};
use crate::runtime::{Deployment, Outbox, TaskId};

/// The parts of a task's operators that the task itself drives.
#[derive(Default)]
pub(crate) struct Chains {
    pub intakes: Vec<(NodeId, Box<dyn Intake>)>,
    /// In topological order.
    pub steps: Vec<(NodeId, Rc<RefCell<dyn Step>>)>,
}

pub(crate) struct Wiring<'a> {
    pub deployment: &'a Deployment,
    pub task: TaskId,
    pub outbox: &'a mut Outbox,
    /// Wakes the task.
    pub waker: &'a Waker,
    /// The node being built.
    pub id: NodeId,
    consumers: HashMap<Port, Box<dyn Any>>,
    chains: Chains,
}

impl<'a> Wiring<'a> {
    pub fn build(deployment: &'a Deployment, task: TaskId, outbox: &'a mut Outbox, waker: &'a Waker) -> Result<Chains> {
        let mut wiring =
            Self { deployment, task, outbox, waker, id: 0, consumers: HashMap::new(), chains: Chains::default() };
        for &id in deployment.plan.stages[task.stage].nodes.iter().rev() {
            wiring.id = id;
            (wiring.node().build)(&mut wiring)?;
        }
        wiring.chains.intakes.reverse();
        wiring.chains.steps.reverse();
        Ok(wiring.chains)
    }

    pub fn node(&self) -> &'a Node {
        &self.deployment.plan.graph.nodes[self.id]
    }

    pub fn name(&self) -> Arc<str> {
        self.node().name.clone()
    }

    /// How many tasks the stage has.
    pub fn partitions(&self) -> u32 {
        self.deployment.stages[self.task.stage].partitions
    }

    /// The operator that takes this node's port `index`, as a boxed [`Downstream`].
    pub fn untyped_output(&mut self, index: usize) -> Box<dyn Any> {
        self.consumers.remove(&Port { node: self.id, index }).expect("the plan has a consumer for every port")
    }

    pub fn output<T: 'static>(&mut self, index: usize) -> Downstream<T> {
        *self.untyped_output(index).downcast().expect("a stream has one type")
    }

    pub fn connect<T: 'static>(&mut self, input: Port, operator: Downstream<T>) {
        self.consumers.insert(input, Box::new(operator));
    }

    pub fn add_intake(&mut self, intake: impl Intake + 'static) {
        self.chains.intakes.push((self.id, Box::new(intake)));
    }

    /// Hands a step to the task, and returns the handle through which records reach it.
    pub fn add_step<S: Step + 'static>(&mut self, step: S) -> Rc<RefCell<S>> {
        let step = Rc::new(RefCell::new(step));
        self.chains.steps.push((self.id, step.clone()));
        step
    }
}

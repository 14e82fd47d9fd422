//! Carries watermarks through a task's steps, and fires their timers.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Effects, Place};
use crate::graph::{NodeId, Plan};
use crate::operators::Step;
use crate::{Result, Timestamp};

/// Timers fire in slices of this many, so that barriers get through.
const SLICE: usize = 1_024;

pub(super) struct TimeFlow {
    /// In topological order.
    steps: Vec<TimedStep>,
    /// The watermark that each node has passed on.
    watermarks: Vec<Timestamp>,
    /// Whether timers are due. No record is taken until they have fired.
    pub is_behind: bool,
    /// Whether only calls hear of the wall clock, so that the task can come to rest.
    pub holds_wall_timers: bool,
}

struct TimedStep {
    node: NodeId,
    inputs: Vec<NodeId>,
    step: Rc<RefCell<dyn Step>>,
}

impl TimeFlow {
    pub fn new(plan: &Plan, steps: Vec<(NodeId, Rc<RefCell<dyn Step>>)>) -> Self {
        let steps = steps.into_iter().map(|(node, step)| TimedStep { node, inputs: plan.time_inputs(node), step });
        let watermarks = vec![Timestamp::MIN; plan.graph.nodes.len()];
        Self { steps: steps.collect(), watermarks, is_behind: true, holds_wall_timers: false }
    }

    /// Learns an input's watermark.
    #[inline]
    pub fn observe(&mut self, input: NodeId, watermark: Timestamp) {
        self.is_behind |= std::mem::replace(&mut self.watermarks[input], watermark) != watermark;
    }

    /// Fires a slice of the timers that are due, stopping early once the output has `room` bytes. Returns how many.
    pub fn advance(&mut self, effects: &mut Effects, room: usize) -> Result<usize> {
        let mut fired = 0;
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            for TimedStep { node, inputs, step } in &self.steps {
                let watermark = inputs.iter().map(|input| self.watermarks[*input]).min().unwrap_or(Timestamp::MIN);
                let wall = if self.hears_the_clock(step) { effects.wall } else { Timestamp::MIN };
                while step.borrow_mut().take_due(watermark, wall, &mut effects.store)? {
                    let origin = step.borrow().due_origin();
                    let origin = origin.as_ref().map(Place::from);
                    if !effects.skips(origin) {
                        let failure = effects.try_out(origin, |effects| step.borrow_mut().fire(effects))?;
                        let has_failed = failure.is_some();
                        effects.conclude(&step.borrow().due(), origin, failure)?;
                        if has_failed {
                            step.borrow_mut().go_on(effects)?;
                        }
                    }
                    fired += 1;
                    if fired == SLICE || effects.outbox.bytes() >= room {
                        self.is_behind = true;
                        return Ok(fired);
                    }
                }
                self.watermarks[*node] = step.borrow().watermark();
                has_more |= step.borrow().holds_back();
            }
        }
        (self.is_behind, effects.timer_due) = (false, false);
        Ok(fired)
    }

    /// For each step, the least watermark that gives it something to do.
    pub fn next_timers(&self) -> impl Iterator<Item = Timestamp> {
        self.steps.iter().map(|timed| timed.step.borrow().next_timer())
    }

    /// When the wall clock next gives a step something to do.
    pub fn next_wake(&self) -> Timestamp {
        let steps = self.steps.iter().filter(|timed| self.hears_the_clock(&timed.step));
        steps.map(|timed| timed.step.borrow().next_wake()).min().unwrap_or(Timestamp::MAX)
    }

    #[inline]
    fn hears_the_clock(&self, step: &RefCell<dyn Step>) -> bool {
        !self.holds_wall_timers || step.borrow().is_calling()
    }
}

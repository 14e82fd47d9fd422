//! A task's side of a [drain](crate::runtime::drain): it stops the sources and the wall-clock timers, takes time to its
//! end where a source ends, and tells when the task is at rest.

use std::time::Duration;

use super::Effects;
use super::input::Input;
use super::time_flow::TimeFlow;
use crate::Timestamp;
use crate::runtime::drain::{DrainId, END_OF_INPUT};
use crate::runtime::{Deployment, TaskId};

#[derive(Default)]
pub(super) struct Brake {
    /// Whether the task has been at the end of all its inputs. Until then a global table's source goes on, since the
    /// tasks that load the table read nothing else.
    has_caught_up: bool,
    /// The drain that has stopped all of the task's sources.
    applied: Option<DrainId>,
    /// What the last checkpoint said.
    sealed: Option<DrainId>,
}

impl Brake {
    /// Returns whether the task has news for its next checkpoint.
    pub fn adjust(
        &mut self,
        deployment: &Deployment,
        task: TaskId,
        inputs: &mut [Input],
        time: &mut TimeFlow,
        effects: &Effects,
    ) -> bool {
        self.has_caught_up |= inputs.iter().all(Input::is_caught_up);
        let (drain, is_bounded) = (deployment.drains.current(effects.uptime), deployment.drains.is_bounded);
        let (mut are_stopped, mut have_ended, mut has_news) = (true, is_bounded, false);
        for (input, layout) in inputs.iter_mut().zip(&deployment.stages[task.stage].inputs) {
            if layout.is_shuffle {
                let is_timeless = deployment.plan.graph.nodes[input.node].is_timeless;
                have_ended &= is_timeless || input.intake.watermark() == Timestamp::MAX;
                continue;
            }
            if input.is_at_its_end() && input.intake.watermark() < Timestamp::MAX {
                input.intake.raise_watermark(Timestamp::MAX);
                time.observe(input.node, Timestamp::MAX);
                has_news = true;
            }
            let is_loading = layout.is_table && !self.has_caught_up;
            let ends_once_loaded = is_bounded && layout.end.is_none();
            input.is_stopped = input.is_at_its_end() || !is_loading && (drain.is_some() || ends_once_loaded);
            are_stopped &= input.is_stopped;
            have_ended &= input.is_at_its_end() || ends_once_loaded && !is_loading;
        }
        self.applied = drain.filter(|_| are_stopped).or(have_ended.then_some(END_OF_INPUT));
        time.holds_wall_timers = self.applied.is_some();
        has_news || self.rest(time, effects).is_some_and(|drain| Some(drain) != self.sealed)
    }

    /// The drain in which the checkpoint being sealed leaves the task at rest.
    pub fn seal(&mut self, time: &TimeFlow, effects: &Effects) -> Option<DrainId> {
        self.sealed = self.rest(time, effects);
        self.sealed
    }

    fn rest(&self, time: &TimeFlow, effects: &Effects) -> Option<DrainId> {
        let mut steps = effects.steps().iter().map(|step| step.borrow());
        self.applied.filter(|_| !time.is_behind && !steps.any(|it| it.is_calling() || it.wants_barrier(Duration::MAX)))
    }
}

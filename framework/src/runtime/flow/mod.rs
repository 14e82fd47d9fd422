//! What a task cannot judge by itself: whether a partition is idle, whether a source runs far ahead of others, and
//! whether a shuffle is full.
//!
//! Tasks post where they stand on the worker's [`Board`], and read their answers from it. The [`Lookout`] adds what
//! takes a blocking call to learn.
//!
//! Pausing an input only bounds state and disk, and cannot deadlock. A shuffle's reader pauses only for a full shuffle
//! further down the graph, so the last full one always drains. A source pauses only for a full shuffle, or for an input
//! that is behind it in event time and has unread data, so the slowest always goes on.

mod backlog;
mod board;
mod lookout;
mod notes;
mod silence;
mod sources;
mod stalls;

use std::collections::BTreeMap;

use parking_lot::Mutex;

use backlog::Backlog;
pub(super) use board::{Board, Standing};
pub(crate) use lookout::Lookout;
pub(super) use sources::{Quiet, SourceRules};
pub(super) use stalls::Stalls;

use super::deployment::StageLayout;
use super::protocol::Output;
use crate::graph::{NodeId, Plan, Role};
use crate::settings::Settings;

pub(crate) struct Flow {
    /// The sources whose watermarks some step with state follows.
    pub(super) sources: BTreeMap<NodeId, SourceRules>,
    pub(super) board: Mutex<Board>,
}

impl Flow {
    pub fn new(plan: &Plan, settings: &Settings, stages: &[StageLayout]) -> Self {
        let inputs = || stages.iter().flat_map(|stage| &stage.inputs);
        let backlog = |node: NodeId, topic| {
            let Role::ShuffleIn { sender, .. } = plan.graph.nodes[node].role else { return None };
            let (stage, limit) = (plan.stage_of(sender), settings.shuffles.max_backlog);
            Some((sender, Backlog::new(topic, stage, stages[stage].partitions, limit)))
        };
        let backlogs = inputs().filter_map(|input| backlog(input.node, input.topic.clone())).collect();
        let sources = inputs().filter_map(|input| Some((input.node, SourceRules::of(input.node, plan, settings)?)));
        Self { sources: sources.collect(), board: Mutex::new(Board::new(backlogs)) }
    }

    /// Counts a checkpoint's output against the shuffles that it went to.
    pub(super) fn committed(&self, outputs: &[Output]) {
        for backlog in self.board.lock().backlogs.values_mut() {
            outputs.iter().for_each(|output| backlog.count(output));
        }
    }
}

//! Checks a graph and cuts it into stages at its exchanges.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{Graph, Node, NodeId, Port, Role};
use crate::log::Log;
use crate::{Error, ErrorKind, Result};

const MAX_NAME: usize = 80;

pub(crate) struct Plan {
    pub graph: Graph,
    pub log: Arc<dyn Log>,
    pub stages: Vec<Stage>,
}

/// Nodes that are chained into direct calls.
pub(crate) struct Stage {
    /// In topological order.
    pub nodes: Vec<NodeId>,
}

fn invalid(cause: impl std::fmt::Display, remedy: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Graph, cause).with_remedy(remedy)
}

impl Plan {
    pub fn new(mut graph: Graph) -> Result<Self> {
        if let Some(mistake) = graph.mistake.take() {
            return Err(mistake);
        }
        check_names(&graph)?;
        check_every_stream_is_used(&graph)?;
        Ok(Self { log: only_log(&graph)?, stages: cut(&graph), graph })
    }

    pub fn nodes_of(&self, stage: usize) -> impl Iterator<Item = (NodeId, &Node)> {
        self.stages[stage].nodes.iter().map(|&id| (id, &self.graph.nodes[id]))
    }

    pub fn stage_of(&self, node: NodeId) -> usize {
        self.stages.iter().position(|stage| stage.nodes.contains(&node)).expect("every node is in a stage")
    }

    /// The users' topics that the job writes, each with the step that does.
    pub fn written_topics(&self) -> impl Iterator<Item = (&str, &str)> {
        let sinks = self.graph.nodes.iter().filter_map(|node| match &node.role {
            Role::Sink { topic, .. } => Some((&*node.name, &**topic)),
            _ => None,
        });
        sinks.chain(self.graph.dead_letters.iter().map(|(_, topic)| ("dead letters", &**topic)))
    }

    /// Whether a stage does nothing but send a global table to the tasks that use it.
    pub fn only_sends_a_table(&self, stage: usize) -> bool {
        self.nodes_of(stage).any(|(_, node)| node.is_timeless)
            && self.nodes_of(stage).all(|(_, node)| match node.role {
                Role::ShuffleOut => node.is_timeless,
                _ => matches!(node.role, Role::Source { .. } | Role::Stateless),
            })
    }

    /// The nearest nodes upstream that have a watermark. The least of theirs is this node's.
    pub fn time_inputs(&self, node: NodeId) -> Vec<NodeId> {
        let nearest = |port: &Port| match self.graph.nodes[port.node].keeps_time() {
            true => vec![port.node],
            false => self.time_inputs(port.node),
        };
        let mut inputs: Vec<_> = self.graph.nodes[node].inputs.iter().flat_map(nearest).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// Whether any step follows this node's watermark.
    pub fn is_timed(&self, node: NodeId) -> bool {
        let keepers = self.graph.nodes.iter().enumerate().filter(|(_, other)| other.keeps_time());
        keepers.into_iter().any(|(id, _)| self.time_inputs(id).contains(&node))
    }
}

fn cut(graph: &Graph) -> Vec<Stage> {
    // Each node is labelled with the first node that it is connected to.
    let mut labels: Vec<NodeId> = (0..graph.nodes.len()).collect();
    for (id, node) in graph.nodes.iter().enumerate() {
        for input in &node.inputs {
            let (kept, replaced) = (labels[id].min(labels[input.node]), labels[id].max(labels[input.node]));
            labels.iter_mut().filter(|label| **label == replaced).for_each(|label| *label = kept);
        }
    }
    let mut stages = BTreeMap::<_, Vec<_>>::new();
    for (id, label) in labels.into_iter().enumerate() {
        stages.entry(label).or_default().push(id);
    }
    stages.into_values().map(|nodes| Stage { nodes }).collect()
}

/// Names become parts of topic names and paths.
fn check_names(graph: &Graph) -> Result<()> {
    let mut steps = HashSet::new();
    for node in graph.nodes.iter().filter(|node| !matches!(node.role, Role::Stateless | Role::ShuffleIn { .. })) {
        let (name, place) = (&*node.name, node.added_at);
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_');
        if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(allowed) {
            let remedy = format!("use 1 to {MAX_NAME} ASCII letters, digits, `-` and `_`");
            return Err(invalid(format!("`{name}` cannot name a step, at {place}"), remedy));
        }
        if !steps.insert(name) {
            return Err(invalid(format!("a second step is named `{name}`, at {place}"), "give each step its own name"));
        }
        if let Role::Stateful { states, .. } = &node.role {
            let mut names = HashSet::new();
            if let Some(twice) = states.iter().find(|state| !names.insert(&state.name)) {
                let cause = format!("step `{name}` has two states named `{}`", twice.name);
                return Err(invalid(cause, "give each state its own name"));
            }
        }
    }
    Ok(())
}

fn check_every_stream_is_used(graph: &Graph) -> Result<()> {
    let used: HashSet<_> = graph.nodes.iter().flat_map(|node| &node.inputs).collect();
    for (id, node) in graph.nodes.iter().enumerate() {
        if (0..node.ports).any(|index| !used.contains(&Port { node: id, index })) {
            let cause = format!("a stream from `{}` goes nowhere, at {}", node.name, node.added_at);
            return Err(invalid(cause, "end it in a `sink`, or in `discard` if its records are not wanted"));
        }
    }
    Ok(())
}

/// One transaction cannot span two clusters.
fn only_log(graph: &Graph) -> Result<Arc<dyn Log>> {
    let logs = graph.nodes.iter().filter_map(|node| match &node.role {
        Role::Source { spec, .. } => Some(&spec.log),
        Role::Sink { log, .. } => Some(log),
        _ => None,
    });
    let mut logs = logs.chain(graph.dead_letters.iter().map(|(log, _)| log));
    let first = logs.next().ok_or_else(|| invalid("the job has no source", "add one with `job.source`"))?;
    match logs.all(|other| Arc::ptr_eq(first, other)) {
        true => Ok(first.clone()),
        false => Err(invalid("the job uses more than one connection", "make all sources and sinks from the same one")),
    }
}

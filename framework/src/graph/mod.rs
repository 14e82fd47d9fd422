//! A job's logical graph, and its planning into stages.
//!
//! Nodes are kept in the order in which they were added, which is topological, since a stream must exist before a step
//! can take it. Each port has one consumer, since using a [`Stream`] consumes it.

mod job;
mod plan;
mod stream;
mod wiring;

use std::panic::Location;
use std::sync::Arc;

pub use job::Job;
pub(crate) use plan::Plan;
pub use stream::{Keyed, KeyedStream, Stream, Unkeyed};
pub(crate) use wiring::Wiring;

use crate::log::Log;
use crate::state::Declaration;
use crate::topics::SourceSpec;
use crate::{Error, ErrorKind, Result};

pub(crate) type NodeId = usize;

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub node: NodeId,
    pub index: usize,
}

/// Makes a node's operator for one task.
pub(crate) type Build = Box<dyn Fn(&mut Wiring<'_>) -> Result<()> + Send + Sync>;

pub(crate) struct Node {
    /// The name that the user gave, or else the operator and its place in the code.
    pub name: Arc<str>,
    pub role: Role,
    pub inputs: Vec<Port>,
    /// The names of its ports after the first.
    pub side_outputs: Vec<&'static str>,
    pub ports: usize,
    /// Whether it is an end of an exchange that has no part in event time.
    pub is_timeless: bool,
    /// Whether it puts records in event-time order.
    pub sorts: bool,
    pub added_at: &'static Location<'static>,
    pub build: Build,
}

pub(crate) enum Role {
    Source {
        spec: SourceSpec,
    },
    /// The sending side of an exchange.
    ShuffleOut,
    /// The receiving side, which starts a stage. It has the name of its sender.
    ShuffleIn {
        sender: NodeId,
        partitions: Option<u32>,
        format: String,
    },
    /// A step with keyed state and timers. `shape` describes whatever else gives its state meaning.
    Stateful {
        states: Vec<Declaration>,
        shape: String,
    },
    Sink {
        log: Arc<dyn Log>,
        topic: String,
    },
    Stateless,
}

impl Node {
    /// Whether it has a watermark of its own. The others pass on their inputs'.
    pub fn keeps_time(&self) -> bool {
        !self.is_timeless && !matches!(self.role, Role::Stateless | Role::Sink { .. })
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub dead_letters: Option<(Arc<dyn Log>, String)>,
    /// Whether any step sends late records to the job's own topic.
    pub has_late_topic: bool,
    /// Steps and states that the user has declared gone.
    pub dropped: Vec<String>,
    /// Old and new names of steps.
    pub renamed: Vec<(String, String)>,
    /// The first mistake made while building. Reporting it later keeps `?` out of every line of a job.
    mistake: Option<Error>,
}

impl Graph {
    #[track_caller]
    pub fn add(&mut self, name: &str, role: Role, inputs: Vec<Port>, ports: usize, build: Build) -> NodeId {
        let added_at = Location::caller();
        let name = match role {
            Role::Stateless => format!("{name} at {}:{}", added_at.file(), added_at.line()),
            _ => name.to_owned(),
        };
        let (name, side_outputs) = (name.into(), Vec::new());
        self.nodes.push(Node {
            name,
            role,
            inputs,
            side_outputs,
            ports,
            is_timeless: false,
            sorts: false,
            added_at,
            build,
        });
        self.nodes.len() - 1
    }

    #[track_caller]
    pub fn refuse(&mut self, cause: impl std::fmt::Display, remedy: &str) {
        let cause = format!("{cause}, at {}", Location::caller());
        self.mistake.get_or_insert_with(|| Error::new(ErrorKind::Graph, cause).with_remedy(remedy));
    }
}

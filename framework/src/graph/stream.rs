use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::{Graph, NodeId, Port, Role, Wiring};
use crate::operators::{Downstream, Exchange};
use crate::{Partitioner, Result};

/// An endless series of records of type `T`. Each has an event time and may have a key.
///
/// Using a stream consumes it; [`fork`](Self::fork) gives two.
#[must_use = "a stream must end in a sink, or in `discard`"]
pub struct Stream<T, K = Unkeyed> {
    pub(crate) graph: Rc<RefCell<Graph>>,
    pub(crate) port: Port,
    /// How a keyed stream's keys are spread over its tasks.
    pub(crate) placement: Partitioner,
    /// An exchange that the records cross before the next step. Until then they have their new keys, but are not placed.
    pub(crate) exchange: Option<Exchange<T>>,
    types: PhantomData<fn() -> (T, K)>,
}

/// A stream in which all records with the same key of type `K` reach the same task, so that steps can keep state for it.
pub type KeyedStream<K, T> = Stream<T, Keyed<K>>;

/// Marks a [`Stream`] that is not keyed.
pub enum Unkeyed {}

/// Marks a [`KeyedStream`].
pub struct Keyed<K>(PhantomData<K>);

impl<T: 'static, K> Stream<T, K> {
    pub(crate) fn new(graph: Rc<RefCell<Graph>>, node: NodeId, placement: Partitioner) -> Self {
        Self { graph, port: Port { node, index: 0 }, placement, exchange: None, types: PhantomData }
    }

    /// Another port of the node that this stream comes from.
    pub(crate) fn sibling<U>(&self, index: usize) -> Stream<U, K> {
        let port = Port { index, ..self.port };
        Stream { graph: self.graph.clone(), port, placement: self.placement, exchange: None, types: PhantomData }
    }

    /// The same stream, marked otherwise.
    pub(crate) fn retag<L>(self) -> Stream<T, L> {
        Stream {
            graph: self.graph,
            port: self.port,
            placement: self.placement,
            exchange: self.exchange,
            types: PhantomData,
        }
    }

    /// Adds a node that takes this stream and has `ports` outputs, and returns the first.
    #[track_caller]
    pub(crate) fn then<U: 'static>(
        self,
        name: &str,
        role: Role,
        ports: usize,
        build: impl Fn(&mut Wiring<'_>) -> Result<Downstream<T>> + Send + Sync + 'static,
    ) -> Stream<U, K> {
        let Self { graph, port: input, placement, .. } = self.exchanged();
        let build = move |wiring: &mut Wiring<'_>| {
            let operator = build(wiring)?;
            wiring.connect(input, operator);
            Ok(())
        };
        let node = graph.borrow_mut().add(name, role, vec![input], ports, Box::new(build));
        Stream::new(graph, node, placement)
    }
}

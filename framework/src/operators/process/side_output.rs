use std::any::Any;
use std::marker::PhantomData;

use crate::graph::Role;
use crate::operators::{Downstream, Meta};
use crate::runtime::Effects;
use crate::{Error, ErrorKind, Key, KeyedStream, Result};

/// Names a further output of a process function, with records of its own type.
///
/// The function sends to it with [`Context::emit_to`](crate::Context::emit_to).
///
/// ```
/// # use tidegate::prelude::*;
/// const REJECTED: SideOutput<String> = SideOutput::new("rejected");
///
/// # fn build<P: Process>(orders: KeyedStream<P::Key, P::In>, check: P, good: Sink<P::Out>, bad: Sink<String>) {
/// let checked = orders.process("check", check);
/// checked.side_output(REJECTED).sink("write-rejected", bad);
/// checked.sink("write-accepted", good);
/// # }
/// ```
pub struct SideOutput<T> {
    name: &'static str,
    records: PhantomData<fn(T)>,
}

impl<T> SideOutput<T> {
    /// A side output with this name, which must be unique within its step.
    pub const fn new(name: &'static str) -> Self {
        Self { name, records: PhantomData }
    }
}

impl<T> Clone for SideOutput<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SideOutput<T> {}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// A [`SideOutput`] of the step that this stream comes straight from.
    #[track_caller]
    pub fn side_output<U: 'static>(&self, output: SideOutput<U>) -> KeyedStream<K, U> {
        let mut graph = self.graph.borrow_mut();
        let node = &mut graph.nodes[self.port.node];
        let valid = matches!(node.role, Role::Stateful { .. }) && !node.side_outputs.contains(&output.name);
        node.side_outputs.push(output.name);
        node.ports += 1;
        let index = node.ports - 1;
        if !valid {
            let cause = format!("side output `{}` is not there to be taken", output.name);
            graph.refuse(cause, "call `side_output` once for each, on the stream that `process` returns");
        }
        self.sibling(index)
    }
}

/// A step's side outputs by name, each a boxed [`Downstream`].
pub(super) struct Sides(pub Vec<(&'static str, Box<dyn Any>)>);

/// A record on its way to a side output.
pub(super) type Aside = Box<dyn FnOnce(&mut Sides, &Meta<'_>, &mut Effects) -> Result<()>>;

pub(super) fn aside<T: 'static>(output: SideOutput<T>, record: T) -> Aside {
    Box::new(move |sides, meta, effects| {
        let named = sides.0.iter_mut().find(|(name, _)| *name == output.name);
        match named.and_then(|(_, next)| next.downcast_mut::<Downstream<T>>()) {
            Some(next) => next.push(record, meta, effects),
            None => Err(Error::new(ErrorKind::Graph, format_args!("nothing reads side output `{}`", output.name))
                .with_remedy("take it with `side_output`, and end it in a `sink` or in `discard`")),
        }
    })
}

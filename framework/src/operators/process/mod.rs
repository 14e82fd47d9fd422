//! Process functions: user code with keyed state and timers.

mod context;
mod side_output;
mod step;
mod two_inputs;

use std::sync::Arc;

pub use context::Context;
pub use side_output::SideOutput;
use step::ProcessStep;
pub use two_inputs::CoProcess;
pub(crate) use two_inputs::Either;

use crate::graph::Role;
use crate::state::States;
use crate::{BoxError, Key, KeyedStream, Result};

/// A function over one keyed stream, with state and timers for each key.
///
/// Callbacks take `&self`: fields are configuration, and whatever changes belongs in `State`, which is checkpointed.
///
/// ```
/// use tidegate::prelude::*;
///
/// /// Numbers each key's records.
/// struct Count;
///
/// impl Process for Count {
///     type Key = String;
///     type In = String;
///     type Out = u64;
///     type State = ValueState<u64>;
///
///     fn state(&self) -> Self::State {
///         ValueState::new("count", Json)
///     }
///
///     fn on_record(&self, _: String, count: &mut Self::State, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
///         let count = count.or_default(ctx)?;
///         *count += 1;
///         ctx.emit(*count);
///         Ok(())
///     }
/// }
///
/// fn counts(pages: KeyedStream<String, String>) -> KeyedStream<String, u64> {
///     pages.process("count-pages", Count)
/// }
/// ```
pub trait Process: Send + Sync + 'static {
    /// What the input is keyed by.
    type Key: Key;
    /// The records that it takes.
    type In: 'static;
    /// The records that it emits.
    type Out: 'static;
    /// A state handle, a tuple of them, or `()`.
    type State: States;

    /// Declares the state. It is called once for each task.
    fn state(&self) -> Self::State;

    /// Takes a record. Records come in the order in which they arrive, late ones included.
    fn on_record(
        &self,
        record: Self::In,
        state: &mut Self::State,
        ctx: &mut Context<'_, Self::Key, Self::Out>,
    ) -> Result<(), BoxError>;

    /// Takes a timer that is due, by its name.
    fn on_timer(
        &self,
        timer: &str,
        state: &mut Self::State,
        ctx: &mut Context<'_, Self::Key, Self::Out>,
    ) -> Result<(), BoxError> {
        let _ = (state, ctx);
        Err(unhandled(timer))
    }

    /// Is told of a timer that has failed and gone to the dead letters, with the state as it was before. That timer will
    /// not fire again, so this is the place to remove what it would have, or to set the next. An error stops the job.
    fn after_failed_timer(
        &self,
        timer: &str,
        state: &mut Self::State,
        ctx: &mut Context<'_, Self::Key, Self::Out>,
    ) -> Result<(), BoxError> {
        let _ = (timer, state, ctx);
        Ok(())
    }
}

fn unhandled(timer: &str) -> BoxError {
    format!("timer `{timer}` is due, but the function has no `on_timer`").into()
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Runs a [`Process`] function. Its output keeps the key. `name` identifies its state, so it must stay the same
    /// from one release of the job to the next.
    #[track_caller]
    pub fn process<P: Process<Key = K, In = T>>(self, name: &str, function: P) -> KeyedStream<K, P::Out> {
        self.process_shaped(name, "", function)
    }

    /// For built-in operators whose state means something else once a parameter changes, such as a window's size.
    #[track_caller]
    pub(crate) fn process_shaped<P: Process<Key = K, In = T>>(
        self,
        name: &str,
        parameters: &str,
        function: P,
    ) -> KeyedStream<K, P::Out> {
        let shape = format!("keys: {} by {}; {parameters}", K::name(), self.placement.name());
        let role = Role::Stateful { states: step::declarations(&function), shape };
        let function = Arc::new(function);
        self.then(name, role, 1, move |wiring| {
            let step = ProcessStep::new(function.clone(), wiring);
            Ok(Box::new(wiring.add_step(step)))
        })
    }

    /// Pairs each record with its key.
    #[track_caller]
    pub fn with_key(self) -> KeyedStream<K, (K, T)> {
        self.transform("with_key", |record, meta| {
            Ok([(K::decode(meta.key.unwrap_or_default()).map_err(crate::Error::from_callback)?, record)])
        })
    }

    /// Forgets that the stream is keyed, so that it can merge with one that is not. Records keep their keys.
    pub fn unkeyed(self) -> crate::Stream<T> {
        let mut stream = self.retag();
        stream.placement = crate::Partitioner::default();
        stream
    }
}

use super::{Context, Process, unhandled};
use crate::state::States;
use crate::{BoxError, Key, KeyedStream};

/// A [`Process`] function over two streams with the same keys. Both callbacks see the same state and timers, and event
/// time is that of the slower input.
pub trait CoProcess: Send + Sync + 'static {
    /// What both inputs are keyed by.
    type Key: Key;
    /// The records of the first input.
    type Left: 'static;
    /// The records of the second input.
    type Right: 'static;
    /// The records that it emits.
    type Out: 'static;
    /// A state handle, a tuple of them, or `()`.
    type State: States;

    /// Declares the state. It is called once for each task.
    fn state(&self) -> Self::State;

    /// Takes a record of the first input.
    fn on_left(
        &self,
        record: Self::Left,
        state: &mut Self::State,
        ctx: &mut Context<'_, Self::Key, Self::Out>,
    ) -> Result<(), BoxError>;

    /// Takes a record of the second input.
    fn on_right(
        &self,
        record: Self::Right,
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

    /// As [`Process::after_failed_timer`].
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

/// A record of either of two inputs.
pub(crate) enum Either<L, R> {
    Left(L),
    Right(R),
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Runs a [`CoProcess`] function, with this stream on its left. The order in which the two inputs' records meet
    /// varies from run to run, so wait for a timer before drawing a conclusion.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn join<P: CoProcess>(orders: KeyedStream<P::Key, P::Left>, payments: KeyedStream<P::Key, P::Right>, settle: P)
    /// # -> KeyedStream<P::Key, P::Out> {
    /// orders.process_with("settle", payments, settle)
    /// # }
    /// ```
    #[track_caller]
    pub fn process_with<P: CoProcess<Key = K, Left = T>>(
        self,
        name: &str,
        right: KeyedStream<K, P::Right>,
        function: P,
    ) -> KeyedStream<K, P::Out> {
        self.either(right).process(name, Dispatch(function))
    }

    #[track_caller]
    pub(crate) fn either<R: 'static>(self, right: KeyedStream<K, R>) -> KeyedStream<K, Either<T, R>> {
        self.map(Either::Left).merge(right.map(Either::Right))
    }
}

struct Dispatch<P>(P);

impl<P: CoProcess> Process for Dispatch<P> {
    type Key = P::Key;
    type In = Either<P::Left, P::Right>;
    type Out = P::Out;
    type State = P::State;

    fn state(&self) -> P::State {
        self.0.state()
    }

    fn on_record(
        &self,
        record: Self::In,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Left(record) => self.0.on_left(record, state, ctx),
            Either::Right(record) => self.0.on_right(record, state, ctx),
        }
    }

    fn on_timer(
        &self,
        timer: &str,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        self.0.on_timer(timer, state, ctx)
    }

    fn after_failed_timer(
        &self,
        timer: &str,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        self.0.after_failed_timer(timer, state, ctx)
    }
}

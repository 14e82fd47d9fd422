//! Both sides are sorted together, so the table needs only each key's present row.

use std::marker::PhantomData;
use std::sync::Arc;

use super::tables::apply;
use super::{Changes, Join, Pair, Sides};
use crate::operators::process::Either;
use crate::state::ValueState;
use crate::{BoxError, Codec, Context, Key, KeyedStream, Process};

/// Marks the [`Join`] of [`as_of_join`](crate::Stream::as_of_join).
pub struct AsOf(());

impl<K: Key, L: 'static> KeyedStream<K, L> {
    /// Pairs each record with the row that its key had in `table` at the record's time. A change counts from its own
    /// millisecond on. `codecs` encode the records while they wait, and the rows.
    ///
    /// A record waits until the watermarks of both sides reach it, so it never misses a row that was fetched late.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// fn in_euros(job: &Job, amounts: KeyedStream<String, f64>, rates: Source<f64>) -> KeyedStream<String, f64> {
    ///     let rates = job.table("read-rates", rates);
    ///     amounts.as_of_join(rates, (Json, Json)).inner("rate").map(|(amount, rate)| amount * rate)
    /// }
    /// ```
    #[track_caller]
    pub fn as_of_join<R: Clone + 'static>(
        self,
        table: KeyedStream<K, Option<R>>,
        codecs: (impl Codec<L>, impl Codec<R>),
    ) -> Join<K, L, Option<R>, AsOf> {
        Join::new(self, table, Sides::new(codecs.0, Changes(Arc::new(codecs.1))), AsOf(()))
    }
}

impl<K: Key, L: 'static, R: Clone + 'static> Join<K, L, Option<R>, AsOf> {
    /// Gives the records that have a row, each with it.
    #[track_caller]
    pub fn inner(self, name: &str) -> KeyedStream<K, (L, R)> {
        self.look_up(name, super::inner)
    }

    /// Gives every record, with its row if it has one.
    #[track_caller]
    pub fn left(self, name: &str) -> KeyedStream<K, (L, Option<R>)> {
        self.look_up(name, super::left)
    }

    #[track_caller]
    fn look_up<Out: 'static>(self, name: &str, pair: Pair<L, R, Out>) -> KeyedStream<K, Out> {
        let function = LookUp { rows: self.codecs.right.clone(), pair, keys: PhantomData };
        self.in_order(name).run(name, "as-of join", function)
    }
}

struct LookUp<K, L, R, Out> {
    rows: Arc<dyn Codec<Option<R>>>,
    pair: Pair<L, R, Out>,
    keys: PhantomData<fn(K)>,
}

impl<K: Key, L: 'static, R: Clone + 'static, Out: 'static> Process for LookUp<K, L, R, Out> {
    type Key = K;
    type In = Either<L, Option<R>>;
    type Out = Out;
    type State = ValueState<Option<R>>;

    fn state(&self) -> Self::State {
        ValueState::new("row", self.rows.clone())
    }

    fn on_record(
        &self,
        record: Self::In,
        row: &mut Self::State,
        ctx: &mut Context<'_, K, Out>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Left(record) => {
                if let Some(result) = (self.pair)(Some(record), row.get(ctx)?.cloned().flatten()) {
                    ctx.emit(result);
                }
            }
            Either::Right(change) => apply(change, row, ctx)?,
        }
        Ok(())
    }
}

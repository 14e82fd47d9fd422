//! Tables, and the join of two. Their changes are sorted together, so the result's changes are the same on every run.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Changes, Join, Pair, Sides};
use crate::operators::process::Either;
use crate::state::{Access, ValueState};
use crate::{BoxError, Codec, Context, Job, Key, KeyedStream, Process, Result, Source};

/// Marks the [`Join`] of [`table_join`](crate::Stream::table_join).
pub struct Tables(());

impl Job {
    /// Reads a topic as a table: each message sets its key's row, and a tombstone deletes it. As for
    /// [`keyed_source`](Self::keyed_source), the topic must be partitioned by those keys.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn read(job: &Job, topic: Source<f64>) -> KeyedStream<String, Option<f64>> {
    /// job.table::<String, _>("read-rates", topic)
    /// # }
    /// ```
    #[track_caller]
    pub fn table<K: Key, V: 'static>(&self, name: &str, source: Source<V>) -> KeyedStream<K, Option<V>> {
        self.keyed_source(name, source.records()).map(|record| record.value)
    }
}

impl<K: Key, L: Clone + 'static> KeyedStream<K, Option<L>> {
    /// Joins two tables by key. The result is a table too: each change to either gives the key's new joined row, or
    /// `None` if it had one and has none now. `codecs` encode the rows.
    ///
    /// Changes are applied in event-time order, once the watermarks of both sides reach them.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// fn profiles(
    ///     names: KeyedStream<u64, Option<String>>,
    ///     ages: KeyedStream<u64, Option<u8>>,
    /// ) -> KeyedStream<u64, Option<(String, Option<u8>)>> {
    ///     names.table_join(ages, (Text, Json)).left("profiles")
    /// }
    /// ```
    #[track_caller]
    pub fn table_join<R: Clone + 'static>(
        self,
        right: KeyedStream<K, Option<R>>,
        codecs: (impl Codec<L>, impl Codec<R>),
    ) -> Join<K, Option<L>, Option<R>, Tables> {
        Join::new(self, right, Sides::new(Changes(Arc::new(codecs.0)), Changes(Arc::new(codecs.1))), Tables(()))
    }
}

impl<K: Key, L: Clone + 'static, R: Clone + 'static> Join<K, Option<L>, Option<R>, Tables> {
    /// Gives a row for each key that is in both tables.
    #[track_caller]
    pub fn inner(self, name: &str) -> KeyedStream<K, Option<(L, R)>> {
        self.rows(name, super::inner)
    }

    /// Gives a row for each key that is in the left table.
    #[track_caller]
    pub fn left(self, name: &str) -> KeyedStream<K, Option<(L, Option<R>)>> {
        self.rows(name, super::left)
    }

    /// Gives a row for each key that is in either table.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would hide what the rows are")]
    pub fn outer(self, name: &str) -> KeyedStream<K, Option<(Option<L>, Option<R>)>> {
        self.rows(name, super::outer)
    }

    #[track_caller]
    fn rows<Out: 'static>(self, name: &str, pair: Pair<L, R, Out>) -> KeyedStream<K, Option<Out>> {
        let function = Rows { codecs: self.codecs.clone(), pair, keys: PhantomData };
        self.in_order(name).run(name, "table join", function)
    }
}

/// A deleted row leaves nothing behind.
pub(super) fn apply<'a, V>(
    change: Option<V>,
    row: &mut ValueState<Option<V>>,
    ctx: &mut impl Access<'a>,
) -> Result<()> {
    if change.is_some() { row.set(ctx, change) } else { row.clear(ctx) }
}

struct Rows<K, L, R, Out> {
    codecs: Arc<Sides<Option<L>, Option<R>>>,
    pair: Pair<L, R, Out>,
    keys: PhantomData<fn(K)>,
}

impl<K: Key, L: Clone + 'static, R: Clone + 'static, Out: 'static> Process for Rows<K, L, R, Out> {
    type Key = K;
    type In = Either<Option<L>, Option<R>>;
    type Out = Option<Out>;
    type State = (ValueState<Option<L>>, ValueState<Option<R>>);

    fn state(&self) -> Self::State {
        (ValueState::new("left", self.codecs.left.clone()), ValueState::new("right", self.codecs.right.clone()))
    }

    fn on_record(
        &self,
        change: Self::In,
        (left, right): &mut Self::State,
        ctx: &mut Context<'_, K, Option<Out>>,
    ) -> Result<(), BoxError> {
        let before = (left.get(ctx)?.cloned().flatten(), right.get(ctx)?.cloned().flatten());
        let joined = match &change {
            Either::Left(row) if row.is_some() || before.0.is_some() => (self.pair)(row.clone(), before.1.clone()),
            Either::Right(row) if row.is_some() || before.1.is_some() => (self.pair)(before.0.clone(), row.clone()),
            // A delete of what is not there.
            _ => return Ok(()),
        };
        if joined.is_some() || (self.pair)(before.0, before.1).is_some() {
            ctx.emit(joined);
        }
        Ok(match change {
            Either::Left(change) => apply(change, left, ctx),
            Either::Right(change) => apply(change, right, ctx),
        }?)
    }
}

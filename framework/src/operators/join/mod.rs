//! Joins of two streams with the same keys.
//!
//! | start with | joins | ends with |
//! |---|---|---|
//! | [`interval_join`](crate::Stream::interval_join) | records that are close in time | `inner`, `left`, `outer` |
//! | [`window_join`](crate::Stream::window_join) | records in the same window | `inner` |
//! | [`as_of_join`](crate::Stream::as_of_join) | a record and a table's row at its time | `inner`, `left` |
//! | [`table_join`](crate::Stream::table_join) | the rows of two tables | `inner`, `left`, `outer` |
//!
//! A *table* is a keyed stream of changes: `Some(row)` sets the key's row and `None` deletes it.
//! [`Job::table`](crate::Job::table) reads one from a topic.

mod as_of;
mod buffers;
mod codecs;
mod interval;
mod tables;
mod window;

use std::sync::Arc;

pub use as_of::AsOf;
pub(crate) use codecs::Changes;
use codecs::Sides;
pub use interval::Interval;
pub use tables::Tables;
pub use window::InWindows;

use super::in_order::Tie;
use super::process::Either;
use super::{Late, OnTime};
use crate::{Context, Key, KeyedStream, Process, SideOutput};

/// Two streams that are to be joined. `inner`, `left` or `outer` gives the results, and takes the name of the step.
#[must_use = "end it with `inner`, `left` or `outer`"]
pub struct Join<K, L, R, Kind> {
    inputs: KeyedStream<K, Either<L, R>>,
    codecs: Arc<Sides<L, R>>,
    late: Option<(SideOutput<L>, SideOutput<R>)>,
    /// Within a millisecond the right comes first, so that a table's row holds from its own time on.
    ties: (Tie, Tie),
    kind: Kind,
}

impl<K: Key, L: 'static, R: 'static, Kind> Join<K, L, R, Kind> {
    #[track_caller]
    fn new(left: KeyedStream<K, L>, right: KeyedStream<K, R>, codecs: Arc<Sides<L, R>>, kind: Kind) -> Self {
        let tie = |precedence, keeps_its_place| Tie { precedence, keeps_its_place };
        let ties = (tie(1, left.is_sorted()), tie(0, right.is_sorted()));
        Self { inputs: left.either(right), codecs, late: None, ties, kind }
    }

    /// Sends each side's late records to a side output of the result, instead of the job's own topic.
    pub fn late_to(self, left: SideOutput<L>, right: SideOutput<R>) -> Self {
        Self { late: Some((left, right)), ..self }
    }

    /// Sorts both sides together.
    #[track_caller]
    fn in_order(self, name: &str) -> Self {
        let (left, right) = self.ties;
        let inputs = self.inputs.sorted(name, self.codecs.clone(), move |record| match record {
            Either::Left(_) => left,
            Either::Right(_) => right,
        });
        Self { inputs, ..self }
    }

    /// Runs a function over the records that are on time.
    #[track_caller]
    fn run<P: Process<Key = K, In = Either<L, R>>>(
        self,
        name: &str,
        parameters: &str,
        function: P,
    ) -> KeyedStream<K, P::Out> {
        let (left, right) = self.late.unzip();
        let (left, right) = (Late::new(left, &self.inputs), Late::new(right, &self.inputs));
        let set_aside = move |record, ctx: &mut Context<'_, K, P::Out>| match record {
            Either::Left(record) => left.send(record, ctx),
            Either::Right(record) => right.send(record, ctx),
        };
        self.inputs.process_shaped(name, parameters, OnTime { function, set_aside })
    }
}

/// Makes a result of what each side has, if that is enough.
type Pair<L, R, Out> = fn(Option<L>, Option<R>) -> Option<Out>;

fn inner<L, R>(left: Option<L>, right: Option<R>) -> Option<(L, R)> {
    left.zip(right)
}

fn left<L, R>(left: Option<L>, right: Option<R>) -> Option<(L, Option<R>)> {
    Some((left?, right))
}

fn outer<L, R>(left: Option<L>, right: Option<R>) -> Option<(Option<L>, Option<R>)> {
    (left.is_some() || right.is_some()).then_some((left, right))
}

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/joins.md")]
struct Manual;

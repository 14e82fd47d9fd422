use std::ops::RangeInclusive;
use std::time::Duration;

use super::buffers::{Buffers, Meeting, Side};
use super::{Join, Pair, Sides};
use crate::{BoxError, Codec, Key, KeyedStream, Timestamp};

/// Marks the [`Join`] of [`interval_join`](crate::Stream::interval_join).
#[derive(Clone, Copy)]
pub struct Interval {
    before: Duration,
    after: Duration,
}

impl<K: Key, L: Clone + 'static> KeyedStream<K, L> {
    /// Pairs each record with those of `right` that are dated from `before` it to `after` it, both ends included.
    /// `codecs` encode each side's records while they wait.
    ///
    /// A pair is emitted once both records are there, dated as the later one. A record without a partner is emitted
    /// when the watermark reaches the last time that one could have had, and is dated then.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tidegate::prelude::*;
    /// # type Order = String;
    /// # type Payment = u64;
    /// fn settle(
    ///     orders: KeyedStream<u64, Order>,
    ///     payments: KeyedStream<u64, Payment>,
    /// ) -> KeyedStream<u64, (Order, Option<Payment>)> {
    ///     orders.interval_join(payments, (Json, Json), Duration::ZERO, Duration::from_secs(600)).left("settle")
    /// }
    /// ```
    #[track_caller]
    pub fn interval_join<R: Clone + 'static>(
        self,
        right: KeyedStream<K, R>,
        codecs: (impl Codec<L>, impl Codec<R>),
        before: Duration,
        after: Duration,
    ) -> Join<K, L, R, Interval> {
        Join::new(self, right, Sides::new(codecs.0, codecs.1), Interval { before, after })
    }
}

impl<K: Key, L: Clone + 'static, R: Clone + 'static> Join<K, L, R, Interval> {
    /// Gives the pairs.
    #[track_caller]
    pub fn inner(self, name: &str) -> KeyedStream<K, (L, R)> {
        self.pairs(name, "inner", &[], super::inner)
    }

    /// Gives the pairs, and each left record that has no partner.
    #[track_caller]
    pub fn left(self, name: &str) -> KeyedStream<K, (L, Option<R>)> {
        self.pairs(name, "left", &[Side::Left], super::left)
    }

    /// Gives the pairs, and each record that has no partner.
    #[track_caller]
    pub fn outer(self, name: &str) -> KeyedStream<K, (Option<L>, Option<R>)> {
        self.pairs(name, "outer", &[Side::Left, Side::Right], super::outer)
    }

    #[track_caller]
    fn pairs<Out: 'static>(
        self,
        name: &str,
        kind: &str,
        kept: &'static [Side],
        pair: Pair<L, R, Out>,
    ) -> KeyedStream<K, Out> {
        let (before, after) = (self.kind.before.as_millis(), self.kind.after.as_millis());
        let function = Buffers::new(self.codecs.clone(), Nearby { interval: self.kind, kept, pair });
        self.run(name, &format!("{kind} join from {before} ms before to {after} ms after"), function)
    }
}

struct Nearby<L, R, Out> {
    interval: Interval,
    kept: &'static [Side],
    pair: Pair<L, R, Out>,
}

impl<L: Clone + 'static, R: Clone + 'static, Out: 'static> Meeting<L, R> for Nearby<L, R, Out> {
    type Out = Out;

    fn partners(&self, side: Side, time: Timestamp) -> Result<Option<RangeInclusive<Timestamp>>, BoxError> {
        let Interval { before, after } = self.interval;
        Ok(Some(match side {
            Side::Left => time - before..=time + after,
            Side::Right => time - after..=time + before,
        }))
    }

    fn meet(&self, left: (Timestamp, &L), right: (Timestamp, &R), mut emit: impl FnMut(Timestamp, Out)) {
        if let Some(result) = (self.pair)(Some(left.1.clone()), Some(right.1.clone())) {
            emit(left.0.max(right.0), result);
        }
    }

    fn keeps_unmatched(&self, side: Side) -> bool {
        self.kept.contains(&side)
    }

    fn unmatched(&self, left: Option<L>, right: Option<R>) -> Option<Out> {
        (self.pair)(left, right)
    }
}

//! What crosses a shuffle behind a combiner.

use std::sync::Arc;
use std::time::Duration;

use super::Aggregate;
use crate::codec::varint::{read_number, write_number};
use crate::time::millis;
use crate::{BoxError, Codec, Timestamp};

pub(crate) enum Input<T, Total> {
    Record(T),
    /// The total of a [`Group`](super::Group). It travels with the timestamp and source watermark of the group's first
    /// record, so the receiver finds the same windows for it as for each of them.
    Partial {
        total: Total,
        /// How far its records reach either side of that timestamp.
        before: Duration,
        after: Duration,
    },
}

impl<T, Total: Clone> Input<T, Total> {
    pub fn record(&self) -> Option<&T> {
        match self {
            Self::Record(record) => Some(record),
            Self::Partial { .. } => None,
        }
    }

    /// The earliest and the latest of its records' timestamps.
    pub fn reach(&self, at: Timestamp) -> (Timestamp, Timestamp) {
        match *self {
            Self::Record(_) => (at, at),
            Self::Partial { before, after, .. } => (at - before, at + after),
        }
    }

    #[inline]
    pub fn total(&self, aggregate: &impl Aggregate<T, Total = Total>) -> Result<Total, BoxError> {
        match self {
            Self::Record(record) => aggregate.first(record),
            Self::Partial { total, .. } => Ok(total.clone()),
        }
    }

    #[inline]
    pub fn add_to(&self, sum: &mut Total, aggregate: &impl Aggregate<T, Total = Total>) -> Result<(), BoxError> {
        match self {
            Self::Record(record) => aggregate.add(sum, record),
            Self::Partial { total, .. } => aggregate.merge(sum, total),
        }
    }
}

pub(super) const RECORD: &[u8] = &[0];

/// [`RECORD`] and a record; or `before` plus one, `after`, and a total.
pub(super) struct InputCodec<T, Total> {
    name: String,
    pub records: Arc<dyn Codec<T>>,
    pub totals: Arc<dyn Codec<Total>>,
}

impl<T: 'static, Total: 'static> InputCodec<T, Total> {
    pub fn new(records: Arc<dyn Codec<T>>, totals: Arc<dyn Codec<Total>>) -> Self {
        Self { name: format!("{} or {}", records.name(), totals.name()), records, totals }
    }
}

impl<T: 'static, Total: 'static> Codec<Input<T, Total>> for InputCodec<T, Total> {
    fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    fn encode(&self, input: &Input<T, Total>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        match input {
            Input::Record(record) => {
                out.extend_from_slice(RECORD);
                self.records.encode(record, out)
            }
            Input::Partial { total, before, after } => {
                write_number(millis(*before).unsigned_abs() + 1, out);
                write_number(millis(*after).unsigned_abs(), out);
                self.totals.encode(total, out)
            }
        }
    }

    #[inline]
    fn decode(&self, mut bytes: &[u8]) -> Result<Input<T, Total>, BoxError> {
        let Some(before) = read_number(&mut bytes)?.checked_sub(1).map(Duration::from_millis) else {
            return self.records.decode(bytes).map(Input::Record);
        };
        let after = Duration::from_millis(read_number(&mut bytes)?);
        Ok(Input::Partial { total: self.totals.decode(bytes)?, before, after })
    }
}

//! Aggregates, which windows and running totals share.

mod combine;
mod partial;
mod ready;

pub(crate) use combine::Group;
pub(crate) use partial::Input;
pub use ready::Number;
pub(crate) use ready::{Count, Extreme, Fold, LittleEndian, Many, Reduce, Sum, Top};

use crate::BoxError;

/// Sums up records in a total that can be merged with another.
///
/// Records are grouped and merged in no fixed order, so the total must not depend on it. In return they are combined
/// before a shuffle, and a sliding window costs one update for each.
///
/// ```
/// use tidegate::prelude::*;
///
/// /// The number of readings and their sum.
/// struct Mean;
///
/// impl Aggregate<f64> for Mean {
///     type Total = (u64, f64);
///
///     fn first(&self, reading: &f64) -> Result<(u64, f64), BoxError> {
///         Ok((1, *reading))
///     }
///
///     fn merge(&self, total: &mut (u64, f64), other: &(u64, f64)) -> Result<(), BoxError> {
///         *total = (total.0 + other.0, total.1 + other.1);
///         Ok(())
///     }
/// }
///
/// fn means(readings: KeyedStream<String, f64>) -> KeyedStream<String, f64> {
///     readings.running().aggregate("mean", Json, Mean).map(|(count, sum)| sum / count as f64)
/// }
/// ```
pub trait Aggregate<T>: Send + Sync + 'static {
    /// What is kept for one or more records.
    type Total: Clone + 'static;

    /// The total of one record.
    fn first(&self, record: &T) -> Result<Self::Total, BoxError>;

    /// Adds the total of other records.
    fn merge(&self, total: &mut Self::Total, other: &Self::Total) -> Result<(), BoxError>;

    /// Adds a record. Override it if [`first`](Self::first) is costly, as when it allocates.
    #[inline]
    fn add(&self, total: &mut Self::Total, record: &T) -> Result<(), BoxError> {
        self.merge(total, &self.first(record)?)
    }
}

//! Event time and the wall clock.

mod clock;
mod timestamp;
mod timing;
mod watermark;

pub(crate) use clock::Clock;
pub use timestamp::Timestamp;
pub(crate) use timestamp::millis;
pub(crate) use timing::Timing;
pub(crate) use watermark::PartitionWatermark;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/time.md")]
struct Manual;

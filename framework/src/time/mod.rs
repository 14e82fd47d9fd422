//! Event time and the wall clock.

mod clock;
mod timestamp;

pub(crate) use clock::Clock;
pub use timestamp::Timestamp;
pub(crate) use timestamp::millis;

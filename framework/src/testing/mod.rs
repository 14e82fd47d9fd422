//! Tools for testing jobs with no broker.

#[cfg(test)]
mod formats;
pub(crate) mod inline_worker;
mod memory_log;
#[cfg(test)]
mod simulation;
mod test_job;
mod test_topic;

pub use memory_log::{Fault, MemoryLog};
pub use test_job::TestJob;
pub use test_topic::TestTopic;

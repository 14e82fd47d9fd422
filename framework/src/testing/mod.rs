//! Tools for testing jobs with no broker.

mod memory_log;

pub use memory_log::{Fault, MemoryLog};

//! How a job reads and writes topics. A connector makes these for its own [`Log`](crate::log::Log).

mod partitioner;
mod record;
mod sink;
mod source;

pub use partitioner::Partitioner;
pub use record::{Header, Record};
pub(crate) use sink::Draft;
pub use sink::Sink;
pub use source::Source;
pub(crate) use source::SourceSpec;

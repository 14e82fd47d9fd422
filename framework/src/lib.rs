//! Stateful, exactly-once stream processing services as a library.
//!
//! A [`Job`] is a graph of named steps from sources to sinks. [`Stream`] has the operators, [`Process`] is how to
//! write one with [`state`] and timers, and [`testing::TestJob`] runs a job with no broker.

pub mod codec;
mod error;
mod graph;
pub mod log;
mod memory;
mod operators;
mod runtime;
pub mod settings;
pub mod state;
pub mod testing;
mod time;
mod topics;

pub use codec::{Codec, Key};
pub use error::{BoxError, Error, ErrorKind, Origin, Result};
pub use graph::{Job, Keyed, KeyedStream, Stream, Unkeyed};
pub use operators::aggregate::{Aggregate, Number};
pub use operators::broadcast::{Broadcast, GlobalTable};
pub use operators::call::{CallError, CallOptions};
pub use operators::pattern::{Match, Pattern, PatternSearch, Skip};
pub use operators::process::{CoProcess, Context, Process, SideOutput};
pub use operators::{InOrder, Running, join, window};
pub use runtime::{Removal, Savepoint, Then};
pub use settings::{Config, End, Start};
pub use time::Timestamp;
pub use topics::{Header, Partitioner, Record, Sink, Source};

/// What most jobs need.
pub mod prelude {
    pub use crate::codec::{Bytes, Json, Protobuf, Text};
    pub use crate::state::{AggregatingState, ListState, MapState, ReducingState, Ttl, ValueState};
    pub use crate::window::{Calendar, Counted, Early, Firing, Global, Session, Sliding, Tumbling, Windowed};
    pub use crate::{
        Aggregate, BoxError, Config, Job, KeyedStream, Record, Result, Sink, Source, Start, Stream, Timestamp,
    };
    pub use crate::{Broadcast, GlobalTable, Match, Pattern, Skip};
    pub use crate::{CallError, CallOptions};
    pub use crate::{CoProcess, Context, Process, SideOutput};
}

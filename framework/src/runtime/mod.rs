//! Runs a plan on a log.
//!
//! [`Task`] and [`Coordinator`] are plain values that never wait for each other: commands go one way, and reports the
//! other. `worker` carries them in actix actors, and [`TestJob`](crate::testing::TestJob) drives them on one thread.

mod coordinator;
mod deployment;
mod drain;
mod flow;
mod journal;
mod manifest;
mod patience;
mod protocol;
mod remote;
mod reset;
mod restore;
mod savepoint;
mod snapshots;
mod task;
mod worker;

pub(crate) use coordinator::{Coordinator, Host, Progress, join};
pub(crate) use deployment::{Deployment, Home, Topic};
pub(crate) use flow::Lookout;
pub(crate) use protocol::{Command, Report, TaskId};
pub use reset::Removal;
pub(crate) use restore::{Standby, restore};
pub use savepoint::{Savepoint, Then};
pub(crate) use task::{Effects, Lane, Outbox, Place, Task};
pub(crate) use worker::run;

//! A harness for whole processes against a real Kafka broker on loopback.
//!
//! Its methods panic on failure, as assertions do. Whatever it starts ends with the test process, however that ends.

mod broker;
mod cluster;
mod process;
mod proxy;
mod s3;
mod topics;
mod wait;
mod worker;

pub use broker::Broker;
pub use cluster::Cluster;
pub use process::Scratch;
pub use proxy::{Api, Fate, Proxy};
pub use s3::S3;
pub use topics::Message;
pub use wait::{PATIENCE, eventually};
pub use worker::{Exit, Worker};

//! Stateful, exactly-once stream processing services as a library.

pub mod codec;
mod error;
pub mod log;
mod memory;
pub mod settings;
pub mod state;
pub mod testing;
mod time;

pub use error::{BoxError, Error, ErrorKind, Origin, Result};
pub use settings::{Config, Start};
pub use time::Timestamp;

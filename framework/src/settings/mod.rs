//! Settings: defaults, then a TOML file, then the environment.
//!
//! Every section belongs to whoever reads it: the runtime, a connector or the user's own code. A section that nobody
//! has read when the job starts is refused, so a misspelling is never ignored.

mod config;
mod end;
mod entry;
mod refusal;
mod sections;
mod snapshots;
mod start;
#[cfg(test)]
mod tests;
mod units;

pub use config::Config;
pub use end::End;
pub(crate) use sections::Settings;
pub(crate) use snapshots::{Location, S3Settings};
pub use start::Start;
pub use units::{Size, Span};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/settings.md")]
struct Manual;

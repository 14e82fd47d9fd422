use serde::de::{Deserialize, Deserializer, Error};

use super::Start;
use crate::Timestamp;

/// Where a source ends. Its time then goes to the end, so windows close. Once all sources have ended and all output is
/// committed, [`Job::run`](crate::Job::run) returns.
///
/// In settings it is `"latest"`, a time in UTC such as `"2026-03-01T09:00:00Z"`, or offsets such as `[120, 98]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// After the record that was the newest when the job first ran with this end.
    Latest,
    /// Before the first record whose timestamp is not before this. It must be in the past.
    At(Timestamp),
    /// Before these offsets, one for each partition.
    Offsets(Vec<u64>),
}

impl<'de> Deserialize<'de> for End {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Start::deserialize(deserializer) {
            Ok(Start::Latest) => Ok(Self::Latest),
            Ok(Start::At(time)) => Ok(Self::At(time)),
            Ok(Start::Offsets(offsets)) => Ok(Self::Offsets(offsets)),
            Ok(Start::Earliest) | Err(_) => Err(D::Error::custom(
                "expected \"latest\", a time in UTC such as \"2026-03-01T09:00:00Z\", or offsets such as [120, 98]",
            )),
        }
    }
}

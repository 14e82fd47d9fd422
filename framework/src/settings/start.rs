use std::time::UNIX_EPOCH;

use serde::de::{Deserialize, Deserializer, Error};

use crate::Timestamp;
use crate::time::millis;

/// Where a source starts the first time that its job runs. After that it goes on from its checkpoint.
///
/// In settings it is `"earliest"`, `"latest"`, a time in UTC such as `"2026-03-01T09:00:00Z"`, or offsets such as
/// `[120, 98]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At the oldest record that the topic still holds.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// At the first record whose timestamp is not before this.
    At(Timestamp),
    /// At these offsets, one for each partition.
    Offsets(Vec<u64>),
}

impl<'de> Deserialize<'de> for Start {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(deserializer)?;
        if written.is_array() {
            let offsets = Vec::deserialize(written).map_err(|_| D::Error::custom("offsets are whole numbers from 0"));
            return offsets.map(Self::Offsets);
        }
        let text = super::units::text(written).map_err(D::Error::custom)?;
        match text.to_ascii_uppercase().as_str() {
            "EARLIEST" => Ok(Self::Earliest),
            "LATEST" => Ok(Self::Latest),
            time => humantime::parse_rfc3339_weak(time)
                .ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
                .map(|since_epoch| Self::At(Timestamp::from_millis(millis(since_epoch))))
                .ok_or_else(|| {
                    D::Error::custom(format_args!(
                        "`{text}` is not \"earliest\", \"latest\", a time in UTC such as \"2026-03-01T09:00:00Z\", \
                         or offsets such as [120, 98]"
                    ))
                }),
        }
    }
}

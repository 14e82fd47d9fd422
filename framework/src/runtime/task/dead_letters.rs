//! What becomes of a bad record.

use std::time::Duration;

use parking_lot::Mutex;

use crate::log::{Message, PackedHeaders};
use crate::{Error, Origin, Result};

/// An error's text can quote the record, and the letter must still fit in a message.
const MAX_ERROR_BYTES: usize = 2_000;

/// The original message, with headers that say what happened.
pub(super) fn letter<'a>(message: &Message<'a>, failure: &Error, headers: &'a mut Vec<u8>) -> Message<'a> {
    let cause = failure.cause();
    let mut added = vec![("tidegate-error", cause[..cause.floor_char_boundary(MAX_ERROR_BYTES)].to_owned())];
    added.extend(failure.step().map(|step| ("tidegate-step", step.to_owned())));
    if let Some(Origin { topic, partition, offset }) = failure.origin() {
        added.push(("tidegate-topic", topic.clone()));
        added.push(("tidegate-partition", partition.to_string()));
        added.push(("tidegate-offset", offset.to_string()));
    }
    let added = added.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
    // The letter is stamped as it is written: with an old or absurd date, retention could remove it at once or never.
    Message { timestamp: None, headers: PackedHeaders::pack(message.headers.iter().chain(added), headers), ..*message }
}

/// Adds the remedies that every bad record has.
pub(super) fn with_ways_out(error: Error) -> Error {
    or_else(with_skip(error), "set failures aside with `job.dead_letters`")
}

pub(super) fn with_skip(error: Error) -> Error {
    let Some(Origin { topic, partition, offset }) = error.origin() else { return error };
    let skip = format!("pass over this record with `records.skip = [\"{topic}:{partition}:{offset}\"]`");
    or_else(error, &skip)
}

fn or_else(error: Error, remedy: &str) -> Error {
    let own = error.remedy().map(|own| format!("{own}; or ")).unwrap_or_default();
    error.with_remedy(own + remedy)
}

/// A worker's dead letters in the current minute.
#[derive(Default)]
pub(crate) struct DeadLetterRate(Mutex<(Duration, u32)>);

impl DeadLetterRate {
    /// Fails once there are more than `limit`, since a job that fails on everything should not empty its input.
    pub(super) fn count(&self, now: Duration, limit: u32, failure: &Error) -> Result<()> {
        let (since, count) = &mut *self.0.lock();
        if *count == 0 || now >= *since + Duration::from_secs(60) {
            (*since, *count) = (now, 0);
            tracing::warn!("setting a dead letter aside, the first in this minute: {failure}");
        }
        *count += 1;
        if *count <= limit {
            return Ok(());
        }
        Err(failure.clone().with_remedy(format_args!(
            "more than {limit} records failed in a minute, so mend the cause, or raise \
             `records.max_dead_letters_per_minute`"
        )))
    }
}

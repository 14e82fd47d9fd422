use std::time::Duration;

use super::{Layout, MAX_SPAN, Windows, positive_millis};
use crate::BoxError;

/// Windows that last while a key's records keep coming. Records exactly a gap apart are in the same session.
///
/// A session runs from its first record to a gap after its last.
#[derive(Clone, Copy, Debug)]
pub struct Session(Duration);

impl Session {
    /// Sessions that end at a pause of more than `gap`.
    pub fn with_gap(gap: Duration) -> Self {
        Self(gap)
    }

    /// Sessions that each record keeps open for a time of its own, in whole milliseconds and one at least.
    pub fn with_gap_of<T>(gap: impl Fn(&T) -> Duration + Send + Sync + 'static) -> Windows<T> {
        Windows::timed(Ok(Layout::Sessions(Gap::Each(Box::new(gap)))))
    }
}

impl<T> From<Session> for Windows<T> {
    fn from(Session(gap): Session) -> Self {
        Self::timed(positive_millis("the sessions' gap", gap).map(|_| Layout::Sessions(Gap::Fixed(gap))))
    }
}

pub(crate) enum Gap<T> {
    Fixed(Duration),
    Each(Box<dyn Fn(&T) -> Duration + Send + Sync>),
}

impl<T> Gap<T> {
    /// Only a fixed gap can do without the record.
    pub fn after(&self, record: Option<&T>) -> Result<Duration, BoxError> {
        match self {
            Self::Fixed(gap) => Ok(*gap),
            Self::Each(gap) => match gap(record.ok_or("a gap cannot be found for combined records")?) {
                gap if (Duration::from_millis(1)..=MAX_SPAN).contains(&gap) => Ok(gap),
                gap => Err(format!("the record's session gap is {gap:?}, not from 1 ms to 10,000 years").into()),
            },
        }
    }
}

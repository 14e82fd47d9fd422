//! Windows of one size at regular steps.

use std::fmt;
use std::time::Duration;

use super::{Layout, MAX_TIME, Refusal, Window, Windows, check_overlap, in_range, positive_millis, whole_millis};
use crate::{BoxError, Timestamp};

/// Windows of one size, back to back, counted from the epoch. Each record is in one.
#[derive(Clone, Copy, Debug)]
pub struct Tumbling(Sliding);

impl Tumbling {
    /// Windows of this size.
    pub fn of(size: Duration) -> Self {
        Self(Sliding::of(size, size))
    }

    /// Starts them this much later: hours from a quarter past, say. For local days, see [`Calendar`](super::Calendar).
    pub fn offset(self, offset: Duration) -> Self {
        Self(self.0.offset(offset))
    }
}

/// Windows of one size that start at regular steps, counted from the epoch, and so may overlap.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    size: Duration,
    slide: Duration,
    offset: Duration,
}

impl Sliding {
    /// Windows of `size`, one starting every `slide`. If that is longer, records between two windows count for none.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self { size, slide, offset: Duration::ZERO }
    }

    /// Starts them this much later.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    fn grid(self) -> Result<Grid, Refusal> {
        let size = positive_millis("the windows' size", self.size)?;
        let slide = positive_millis("the windows' slide", self.slide)?;
        check_overlap(size.unsigned_abs(), slide.unsigned_abs())?;
        Ok(Grid { size, slide, offset: whole_millis("the windows' offset", self.offset)? % slide })
    }
}

impl<T> From<Tumbling> for Windows<T> {
    fn from(tumbling: Tumbling) -> Self {
        tumbling.0.into()
    }
}

impl<T> From<Sliding> for Windows<T> {
    fn from(sliding: Sliding) -> Self {
        Self::timed(sliding.grid().map(Layout::Grid))
    }
}

/// In milliseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Grid {
    pub size: i64,
    pub slide: i64,
    offset: i64,
}

/// The windows that a record counts for.
pub(crate) enum Span {
    /// Those that end at these times, and all between.
    Ends { first: i64, last: i64 },
    /// All of its windows are past.
    Late,
    /// It falls between two windows.
    Between,
}

impl Grid {
    /// Windows whose last millisecond is `expired` or earlier are past.
    #[inline]
    pub fn span(self, at: Timestamp, expired: Timestamp) -> Result<Span, BoxError> {
        let at = in_range(at)?;
        let last = at - (at - self.offset).rem_euclid(self.slide) + self.size;
        // A window is past if it ends at this time or before.
        let past = at.max(expired.as_millis().min(2 * MAX_TIME) + 1);
        Ok(match last - past {
            _ if last <= at => Span::Between,
            ..=0 => Span::Late,
            ahead if ahead <= self.slide => Span::Ends { first: last, last },
            ahead => Span::Ends { first: last - (ahead - 1) / self.slide * self.slide, last },
        })
    }

    #[inline]
    pub fn ending_at(self, end: i64) -> Window {
        Window::of_millis(end - self.size, end)
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "windows of {} ms, every {} ms from {} ms", self.size, self.slide, self.offset)
    }
}

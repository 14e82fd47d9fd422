//! The ways to cut a stream into windows.

mod assigner;
mod calendar;
mod counted;
mod grid;
mod session;

use std::sync::Arc;
use std::time::Duration;

pub use assigner::{Assigner, Global};
pub use calendar::Calendar;
pub(super) use calendar::Periods;
pub use counted::Counted;
pub(crate) use grid::{Grid, Span};
pub use grid::{Sliding, Tumbling};
pub(super) use session::Gap;
pub use session::Session;

use super::Window;
use crate::operators::aggregate::Group;
use crate::time::millis;
use crate::{BoxError, Timestamp};

/// The longest window, gap or lateness: 10,000 years.
const MAX_SPAN: Duration = Duration::from_secs(10_000 * 366 * 86_400);
/// Within this many milliseconds of the epoch, no window's bounds overflow.
const MAX_TIME: i64 = 1 << 60;
/// The most sliding windows that one record may be in.
const MAX_OVERLAP: u64 = 100_000;

/// Any kind of windows, for records of type `T`. Each kind converts into it.
pub struct Windows<T>(pub(super) Result<Kind<T>, Refusal>);

pub(super) enum Kind<T> {
    Timed(Layout<T>),
    Counted(Counted),
}

pub(crate) struct Refusal {
    pub cause: String,
    pub remedy: &'static str,
}

/// Windows in event time.
pub(super) enum Layout<T> {
    Grid(Grid),
    Calendar(Periods),
    Assigned(Arc<dyn Assigner<T>>),
    Sessions(Gap<T>),
}

impl<T> Windows<T> {
    fn timed(layout: Result<Layout<T>, Refusal>) -> Self {
        Self(layout.map(Kind::Timed))
    }

    /// For a join, which takes no other kind.
    pub(crate) fn into_grid(self) -> Result<Grid, Refusal> {
        match self.0? {
            Kind::Timed(Layout::Grid(grid)) => Ok(grid),
            _ => {
                Err(Refusal { cause: "a join cannot take such windows".into(), remedy: "use `Tumbling` or `Sliding`" })
            }
        }
    }
}

impl<T: 'static> Layout<T> {
    /// Whatever gives stored windows their meaning.
    pub fn describe(&self) -> String {
        match self {
            Self::Grid(grid) => grid.to_string(),
            Self::Calendar(periods) => periods.to_string(),
            Self::Assigned(assigner) => format!("windows `{}`", assigner.name()),
            Self::Sessions(Gap::Fixed(gap)) => format!("sessions with a gap of {} ms", millis(*gap)),
            Self::Sessions(Gap::Each(_)) => "sessions with a gap for each record".into(),
        }
    }

    /// The watermark at which no record that is on time can join `window` any more.
    #[inline]
    pub fn closes(&self, window: Window) -> Timestamp {
        match self {
            // A record dated exactly at its end still extends a session.
            Self::Sessions(_) => window.end,
            _ => window.end.previous(),
        }
    }

    /// How a combiner can group records, unless that takes more than their times.
    pub fn grouping(&self, lateness: Duration) -> Grouping {
        let by = match self {
            Self::Grid(grid) => GroupBy::Grid(*grid),
            Self::Calendar(periods) => GroupBy::Calendar(periods.clone()),
            Self::Sessions(Gap::Fixed(gap)) => GroupBy::Gap(millis(*gap)),
            Self::Sessions(Gap::Each(_)) | Self::Assigned(_) => GroupBy::Nothing,
        };
        Grouping { by, lateness }
    }
}

#[derive(Clone)]
pub(super) struct Grouping {
    by: GroupBy,
    lateness: Duration,
}

#[derive(Clone)]
enum GroupBy {
    Grid(Grid),
    Calendar(Periods),
    Gap(i64),
    Nothing,
}

impl Grouping {
    pub const NONE: Self = Self { by: GroupBy::Nothing, lateness: Duration::ZERO };

    /// A record that is late or bad has no group.
    #[inline]
    pub fn group(&self, at: Timestamp, source_watermark: Timestamp) -> Option<Group> {
        let expired = source_watermark - self.lateness;
        match &self.by {
            GroupBy::Grid(grid) => match grid.span(at, expired).ok()? {
                Span::Ends { first, last } => Some((first, last)),
                Span::Late | Span::Between => None,
            },
            GroupBy::Calendar(periods) => periods
                .window(at)
                .ok()
                .filter(|window| window.end.previous() > expired)
                .map(|it| (it.end.as_millis(), 0)),
            // Records less than a gap apart are in one session, whatever else comes.
            GroupBy::Gap(gap) => (at > expired).then_some((in_range(at).ok()?.div_euclid(*gap), 0)),
            GroupBy::Nothing => None,
        }
    }
}

#[inline]
pub(super) fn in_range(at: Timestamp) -> Result<i64, BoxError> {
    Some(at.as_millis()).filter(|at| (-MAX_TIME..MAX_TIME).contains(at)).ok_or_else(|| out_of_range(at))
}

#[cold]
fn out_of_range(at: Timestamp) -> BoxError {
    crate::Error::new(crate::ErrorKind::BadRecord, format_args!("the record is dated {at}, where there are no windows"))
        .with_remedy("check that its timestamp is in milliseconds since 1970")
        .into()
}

/// The milliseconds in a parameter that may be zero.
pub(super) fn whole_millis(what: &str, span: Duration) -> Result<i64, Refusal> {
    if span > MAX_SPAN || !span.subsec_nanos().is_multiple_of(1_000_000) {
        let remedy = "give whole milliseconds, and no more than 10,000 years";
        return Err(Refusal { cause: format!("{what} is {span:?}"), remedy });
    }
    Ok(millis(span))
}

fn positive_millis(what: &str, span: Duration) -> Result<i64, Refusal> {
    match whole_millis(what, span)? {
        0 => Err(Refusal { cause: format!("{what} is zero"), remedy: "give 1 ms or more" }),
        millis => Ok(millis),
    }
}

fn check_overlap(size: u64, slide: u64) -> Result<(), Refusal> {
    match size.div_ceil(slide) {
        ..=MAX_OVERLAP => Ok(()),
        overlap => Err(Refusal {
            cause: format!("each record would be in {overlap} sliding windows, and the limit is {MAX_OVERLAP}"),
            remedy: "slide in longer steps",
        }),
    }
}

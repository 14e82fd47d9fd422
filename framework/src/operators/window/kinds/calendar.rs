//! Local days, weeks and months. The zones' rules are compiled in, so the host's never matter.

use std::fmt;

use jiff::ToSpan;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::{Layout, Refusal, Window, Windows, out_of_range};
use crate::{BoxError, Timestamp};

/// Days, weeks or months in a time zone, such as `Europe/Berlin`. They start at local midnight, so their length varies.
#[derive(Clone, Debug)]
pub struct Calendar {
    period: Period,
    zone: String,
}

#[derive(Clone, Copy, Debug)]
enum Period {
    Day,
    WeekFrom(Weekday),
    Month,
}

impl Calendar {
    /// Days.
    pub fn days(zone: &str) -> Self {
        Self { period: Period::Day, zone: zone.into() }
    }

    /// Weeks from Monday.
    pub fn weeks(zone: &str) -> Self {
        Self { period: Period::WeekFrom(Weekday::Monday), zone: zone.into() }
    }

    /// Weeks from Sunday.
    pub fn weeks_from_sunday(zone: &str) -> Self {
        Self { period: Period::WeekFrom(Weekday::Sunday), zone: zone.into() }
    }

    /// Months.
    pub fn months(zone: &str) -> Self {
        Self { period: Period::Month, zone: zone.into() }
    }
}

impl<T> From<Calendar> for Windows<T> {
    fn from(Calendar { period, zone: name }: Calendar) -> Self {
        let zone = TimeZoneDatabase::bundled().get(name.trim()).ok().filter(|zone| !zone.is_unknown());
        Self::timed(zone.map(|zone| Layout::Calendar(Periods { period, zone })).ok_or_else(|| Refusal {
            cause: format!("there is no time zone `{name}`"),
            remedy: "give a name from the IANA database, such as `Europe/Berlin` or `UTC`",
        }))
    }
}

#[derive(Clone)]
pub(crate) struct Periods {
    period: Period,
    zone: TimeZone,
}

impl Periods {
    pub fn window(&self, at: Timestamp) -> Result<Window, BoxError> {
        self.around(at.as_millis()).map_err(|_| out_of_range(at))
    }

    fn around(&self, at: i64) -> Result<Window, jiff::Error> {
        let date = self.zone.to_datetime(jiff::Timestamp::from_millisecond(at)?).date();
        let (mut first, length) = match self.period {
            Period::Day => (date, 1.day()),
            Period::WeekFrom(weekday) => (date.checked_sub(date.weekday().since(weekday).days())?, 7.days()),
            Period::Month => (date.first_of_month(), 1.month()),
        };
        // Where clocks change across midnight, the local date can be that of a neighbour.
        loop {
            let next = first.checked_add(length)?;
            match (self.start_of(first)?, self.start_of(next)?) {
                (start, _) if at < start => first = first.checked_sub(length)?,
                (_, end) if at >= end => first = next,
                (start, end) => return Ok(Window::of_millis(start, end)),
            }
        }
    }

    /// The first midnight if there are two, and the moment after it if it is skipped.
    fn start_of(&self, date: Date) -> Result<i64, jiff::Error> {
        Ok(self.zone.to_timestamp(date.to_datetime(Time::midnight()))?.as_millisecond())
    }
}

impl fmt::Display for Periods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let periods = match self.period {
            Period::Day => "days",
            Period::WeekFrom(Weekday::Sunday) => "weeks from Sunday",
            Period::WeekFrom(_) => "weeks",
            Period::Month => "months",
        };
        write!(f, "{periods} in {}", self.zone.iana_name().unwrap_or_default())
    }
}

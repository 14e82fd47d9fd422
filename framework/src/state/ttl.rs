use std::time::Duration;

use super::Times;
use crate::Timestamp;

/// The expiry of what was written without a TTL.
pub(super) const NEVER: Timestamp = Timestamp::MAX;

/// How long a value, or each element of a list or map, lives after it was last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl {
    millis: i64,
    by_wall_clock: bool,
    refreshed_on_read: bool,
}

impl Ttl {
    /// Expires once the step's watermark is `lifetime` past the record that wrote it.
    pub fn event_time(lifetime: Duration) -> Self {
        Self { millis: crate::time::millis(lifetime).max(1), by_wall_clock: false, refreshed_on_read: false }
    }

    /// Expires `lifetime` after it was written, on the wall clock.
    pub fn wall_clock(lifetime: Duration) -> Self {
        Self { by_wall_clock: true, ..Self::event_time(lifetime) }
    }

    /// Makes a read start the lifetime again, as a write does. Each such read then costs as much as a write.
    #[must_use]
    pub fn refreshed_on_read(self) -> Self {
        Self { refreshed_on_read: true, ..self }
    }

    pub(super) fn lifetime(self) -> Duration {
        Duration::from_millis(self.millis.unsigned_abs())
    }
}

/// A state's TTL, applied to one moment.
#[derive(Clone, Copy)]
pub struct Moment {
    /// What expires at or before this is gone.
    pub now: Timestamp,
    /// The expiry of what is written now.
    pub expiry: Timestamp,
    pub reads_refresh: bool,
}

impl Moment {
    #[inline]
    pub fn of(ttl: Option<Ttl>, times: Times) -> Self {
        let Some(ttl) = ttl else { return Self { now: Timestamp::MIN, expiry: NEVER, reads_refresh: false } };
        // When input ends the watermark leaps to the end of time. The last timers see state as of their own time.
        let event = if times.event == Timestamp::MAX { times.record.previous().previous() } else { times.event };
        // A late record's write lives from the watermark on, or it could be gone before the callback has returned.
        let (now, start) = if ttl.by_wall_clock { (times.wall, times.wall) } else { (event, event.max(times.record)) };
        let expiry = Timestamp::from_millis(start.as_millis().saturating_add(ttl.millis)).min(NEVER.previous());
        Self { now, expiry, reads_refresh: ttl.refreshed_on_read }
    }

    /// The moment for work that no record has caused.
    pub fn between_records(ttl: Option<Ttl>, times: Times) -> Self {
        Self::of(ttl, Times { record: Timestamp::MIN, ..times })
    }

    #[inline]
    pub fn sees(self, expiry: Timestamp) -> bool {
        expiry > self.now
    }

    /// The expiry after a write. A record that is out of order does not shorten it.
    #[inline]
    pub fn renew(self, expiry: Timestamp) -> Timestamp {
        if expiry == NEVER { self.expiry } else { expiry.max(self.expiry) }
    }

    /// Whether clean-up has work here: the value has expired, or is older than the TTL and has no expiry yet.
    pub fn is_due(self, expiry: Timestamp) -> bool {
        !self.sees(expiry) || expiry == NEVER
    }
}

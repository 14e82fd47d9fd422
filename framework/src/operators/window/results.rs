use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A stretch of event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// Its first millisecond.
    pub start: Timestamp,
    /// The first millisecond after it.
    pub end: Timestamp,
}

impl Window {
    pub(super) const ALL_TIME: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };

    pub(super) fn of_millis(start: i64, end: i64) -> Self {
        Self { start: Timestamp::from_millis(start), end: Timestamp::from_millis(end) }
    }

    /// The least window that holds both.
    pub(super) fn cover(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// Why a result was given. Each result holds all of its window's records so far, and so replaces those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Firing {
    /// A trigger asked for it while the window was open.
    Early,
    /// The window has closed, but its allowed lateness has yet to pass.
    OnTime,
    /// A record came within the allowed lateness.
    Update,
    /// Nothing can change the window any more.
    Final,
}

/// A result for one key's window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Windowed<T> {
    /// The window.
    pub window: Window,
    /// Whether more results may follow for it.
    pub firing: Firing,
    /// What the window's function made of its records.
    pub value: T,
}

impl<T> Windowed<T> {
    /// Whether it is the window's last result.
    pub fn is_final(&self) -> bool {
        self.firing == Firing::Final
    }

    /// The same result with another value.
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Windowed<U> {
        Windowed { window: self.window, firing: self.firing, value: map(self.value) }
    }
}

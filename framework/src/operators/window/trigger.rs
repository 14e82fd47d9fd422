//! Triggers: results before a window closes.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Window;
use crate::codec::Json;
use crate::time::millis;
use crate::{BoxError, Codec, Timestamp};

/// Decides when a window gives results beside those that it always gives.
///
/// ```
/// use tidegate::prelude::*;
/// use tidegate::window::{Action, Trigger, TriggerContext};
///
/// /// Reports whenever a reading is ten away from the last one that did.
/// struct Jumps;
///
/// impl Trigger<i64> for Jumps {
///     fn on_record(&self, reading: &i64, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError> {
///         if ctx.recall::<i64>()?.is_some_and(|last| last.abs_diff(*reading) < 10) {
///             return Ok(Action::Wait);
///         }
///         ctx.remember(reading)?;
///         Ok(Action::Fire)
///     }
/// }
/// ```
pub trait Trigger<T>: Send + Sync + 'static {
    /// Is told of a record that has just been added to a window.
    fn on_record(&self, record: &T, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError>;

    /// Is told that the window's timer is due. By default that gives a result, if there is anything new.
    fn on_timer(&self, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError> {
        Ok(if ctx.unreported() > 0 { Action::Fire } else { Action::Wait })
    }
}

/// What a [`Trigger`] wants done with a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    Wait,
    /// Give a result.
    Fire,
    /// Forget the window, with its records, timer and what the trigger remembers. A later record starts it afresh.
    Purge,
    /// Give a result, and then purge.
    FireAndPurge,
}

/// What is stored with a window for its trigger.
#[derive(Clone, Default)]
pub(super) struct Progress {
    pub records: u64,
    pub unreported: u64,
    pub has_timer: bool,
    /// JSON, or empty.
    pub memory: Vec<u8>,
}

pub(super) enum Alarm {
    At(Timestamp),
    After(Duration),
}

/// What a [`Trigger`] can see of one window, and its one timer.
///
/// When sessions merge, their counts add up, and the earliest keeps its timer and what was remembered for it.
pub struct TriggerContext<'a> {
    pub(super) window: Window,
    pub(super) timestamp: Timestamp,
    pub(super) watermark: Timestamp,
    pub(super) progress: &'a mut Progress,
    pub(super) alarm: Option<Alarm>,
}

impl TriggerContext<'_> {
    /// The window.
    pub fn window(&self) -> Window {
        self.window
    }

    /// The record's event time, or the timer's.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// The step's event time.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// How many records the window has.
    pub fn records(&self) -> u64 {
        self.progress.records
    }

    /// How many of them have come since its last result.
    pub fn unreported(&self) -> u64 {
        self.progress.unreported
    }

    /// Whether the timer is set.
    pub fn has_timer(&self) -> bool {
        self.progress.has_timer
    }

    /// Sets the timer to fire once the watermark reaches `at`, or moves it. It ends with the window.
    pub fn set_timer(&mut self, at: Timestamp) {
        (self.alarm, self.progress.has_timer) = (Some(Alarm::At(at)), true);
    }

    /// Sets the timer to fire `after` this long on the wall clock, or moves it. It ends with the window.
    pub fn set_wall_timer(&mut self, after: Duration) {
        (self.alarm, self.progress.has_timer) = (Some(Alarm::After(after)), true);
    }

    /// Stores one small value with the window, as JSON.
    pub fn remember<V: Serialize + DeserializeOwned>(&mut self, value: &V) -> Result<(), BoxError> {
        self.progress.memory.clear();
        Json.encode(value, &mut self.progress.memory)
    }

    /// The value last remembered.
    pub fn recall<V: Serialize + DeserializeOwned>(&self) -> Result<Option<V>, BoxError> {
        Some(&self.progress.memory).filter(|memory| !memory.is_empty()).map(|memory| Json.decode(memory)).transpose()
    }
}

/// The triggers that come ready. None fires for a window that has had no record since its last result.
#[derive(Clone, Copy, Debug)]
pub struct Early {
    pace: Pace,
    action: Action,
}

#[derive(Clone, Copy, Debug)]
enum Pace {
    Records(u64),
    WallClock(Duration),
    EventTime(Duration),
}

impl Early {
    /// Fires after every `count` records.
    pub fn every_records(count: u64) -> Self {
        Self { pace: Pace::Records(count), action: Action::Fire }
    }

    /// Fires this long on the wall clock after the first record that no result has shown.
    pub fn every(interval: Duration) -> Self {
        Self { pace: Pace::WallClock(interval), action: Action::Fire }
    }

    /// Fires when the watermark ends an `interval`, counted from the epoch.
    pub fn every_event_time(interval: Duration) -> Self {
        Self { pace: Pace::EventTime(interval), action: Action::Fire }
    }

    /// Purges the window each time, so that every record is in just one of its results.
    pub fn purging(self) -> Self {
        Self { action: Action::FireAndPurge, ..self }
    }
}

impl<T> Trigger<T> for Early {
    fn on_record(&self, _: &T, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError> {
        match self.pace {
            Pace::Records(count) if ctx.unreported() >= count => return Ok(self.action),
            Pace::WallClock(interval) if !ctx.has_timer() => ctx.set_wall_timer(interval),
            Pace::EventTime(interval) if !ctx.has_timer() => {
                let (now, interval) =
                    (ctx.timestamp().max(ctx.watermark().next()).as_millis(), millis(interval).max(1));
                ctx.set_timer(Timestamp::from_millis(now.saturating_add(interval - 1 - now.rem_euclid(interval))));
            }
            _ => {}
        }
        Ok(Action::Wait)
    }

    fn on_timer(&self, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError> {
        Ok(if ctx.unreported() > 0 { self.action } else { Action::Wait })
    }
}

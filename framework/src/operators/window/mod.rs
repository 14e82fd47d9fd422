//! Windows: cut each key's records into groups, and give a result for each.
//!
//! ```
//! use std::time::Duration;
//! use tidegate::prelude::*;
//!
//! fn per_minute(pages: Stream<String>) -> KeyedStream<String, Windowed<u64>> {
//!     pages.key_by("by-page", Text, String::clone).window(Tumbling::of(Duration::from_secs(60))).count("views")
//! }
//! ```
//!
//! Which windows a record counts for depends only on the record and the watermark of its own source partition. So
//! final results and late records are the same at any partition count and in any order of fetching.

mod functions;
mod kinds;
mod plan;
mod results;
mod steps;
mod trigger;

use std::time::Duration;

pub use kinds::{Assigner, Calendar, Counted, Global, Session, Sliding, Tumbling, Windows};
pub(crate) use kinds::{Grid, Span};
pub use results::{Firing, Window, Windowed};
pub use trigger::{Action, Early, Trigger, TriggerContext};

use crate::{Key, KeyedStream, SideOutput};

/// A keyed stream in windows, which waits to be told what to make of each. See [`KeyedStream::window`].
#[must_use = "windows need a function, such as `count`"]
pub struct WindowedStream<K, T> {
    stream: KeyedStream<K, T>,
    windows: Windows<T>,
    lateness: Duration,
    trigger: Option<Box<dyn Trigger<T>>>,
    late: Option<SideOutput<T>>,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Puts each key's records in [`Tumbling`], [`Sliding`], [`Session`], [`Calendar`], [`Counted`] or [`Global`]
    /// windows. By default each window that has a record gives one result, when nothing can change it any more.
    ///
    /// ```
    /// # use {std::time::Duration, tidegate::prelude::*};
    /// # fn visits(pages: KeyedStream<String, String>) -> KeyedStream<String, Windowed<Vec<String>>> {
    /// pages.window(Session::with_gap(Duration::from_secs(1_800))).contents("visits", Text)
    /// # }
    /// ```
    pub fn window(self, windows: impl Into<Windows<T>>) -> WindowedStream<K, T> {
        WindowedStream { stream: self, windows: windows.into(), lateness: Duration::ZERO, trigger: None, late: None }
    }
}

impl<K: Key, T: 'static> WindowedStream<K, T> {
    /// Keeps each window for this much event time after it has closed. It then gives an [`OnTime`](Firing::OnTime)
    /// result when it closes, an [`Update`](Firing::Update) for each record after that, and the final result at the end.
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Adds results before a window closes, such as those of [`Early`]. A trigger sees every record, so they are not
    /// combined before the shuffle.
    pub fn trigger(self, trigger: impl Trigger<T>) -> Self {
        Self { trigger: Some(Box::new(trigger)), ..self }
    }

    /// Sends late records here instead of to the topic `<job>-late`. Take it from the results with
    /// [`side_output`](KeyedStream::side_output).
    pub fn late_to(self, output: SideOutput<T>) -> Self {
        Self { late: Some(output), ..self }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/windows.md")]
struct Manual;

//! Trending items: the most viewed of the last while, brought up to date at regular steps.
//!
//! Each item's views are counted where they are read, so a hot item sends few records through the shuffle. The counts of
//! one window then meet in one task, again combined: each sender passes on only its own best.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate::prelude::*;

/// Someone looked at an item.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// The item's name.
    pub item: String,
}

/// An item's place in a chart. Its fields are in the order that ranks it.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Ranked {
    /// Its views in the chart's period.
    pub views: u64,
    /// The item's name.
    pub item: String,
}

/// The most viewed items of one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// When the period ended.
    pub until: Timestamp,
    /// The most viewed first.
    pub items: Vec<Ranked>,
}

/// Gives a chart of `places` items every `step`, over the views of the last `period`.
pub fn charts(views: Stream<View>, period: Duration, step: Duration, places: usize) -> Stream<Chart> {
    views
        .key_by("by-item", Json, |view| view.item.clone())
        .window(Sliding::of(period, step))
        .count("views")
        .with_key()
        .map(|(item, counted)| counted.map(|views| Ranked { views, item }))
        .key_by("by-period", Json, |counted| counted.window.end.as_millis())
        // All the counts of a period are dated its last millisecond.
        .window(Tumbling::of(Duration::from_millis(1)))
        .top("chart", places, Json, |counted| counted.value.clone())
        .map(|chart| Chart { until: chart.window.end, items: chart.value })
        .unkeyed()
}

#[cfg(test)]
mod tests;

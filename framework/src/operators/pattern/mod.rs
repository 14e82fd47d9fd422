//! Patterns: sequences of records to find for each key, in event-time order.

mod definition;
mod found;
mod matcher;
mod partial;

use std::marker::PhantomData;
use std::sync::Arc;

pub use definition::{Pattern, Skip};
pub use found::Match;
use matcher::{Matcher, Outlets};

use crate::{Codec, InOrder, Key, KeyedStream, SideOutput};

/// A pattern and the stream to find it in. It comes from [`pattern`](crate::Stream::pattern).
#[must_use = "end it with `matches`"]
pub struct PatternSearch<K, T> {
    input: InOrder<K, T>,
    codec: Arc<dyn Codec<T>>,
    pattern: Pattern<T>,
    outlets: Outlets<T>,
}

impl<K: Key, T: Clone + 'static> KeyedStream<K, T> {
    /// Looks for a pattern among each key's records, in event-time order. `codec` encodes the records that are kept.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use tidegate::prelude::*;
    ///
    /// /// Three failures in a row and then a success, in under a minute.
    /// fn break_ins(logins: KeyedStream<String, bool>) -> KeyedStream<String, Match<bool>> {
    ///     let guessed = Pattern::begin("failures", |succeeded: &bool| !succeeded)
    ///         .times(3..=3)
    ///         .consecutive()
    ///         .next("success", |succeeded| *succeeded)
    ///         .within(Duration::from_secs(60));
    ///     logins.pattern(guessed, Json).matches("break-ins")
    /// }
    /// ```
    #[track_caller]
    pub fn pattern(self, pattern: Pattern<T>, codec: impl Codec<T>) -> PatternSearch<K, T> {
        if let Err((cause, remedy)) = pattern.check() {
            self.graph.borrow_mut().refuse(cause, remedy);
        }
        let codec: Arc<dyn Codec<T>> = Arc::new(codec);
        let outlets = Outlets { timed_out: None, overflow: None, limit: 1_000 };
        PatternSearch { input: self.in_event_time_order(codec.clone()), codec, pattern, outlets }
    }
}

impl<K: Key, T: Clone + 'static> PatternSearch<K, T> {
    /// Sends late records to a side output of the result, instead of the job's own topic.
    pub fn late_to(self, output: SideOutput<T>) -> Self {
        Self { input: self.input.late_to(output), ..self }
    }

    /// Sends partial matches whose time is up to a side output of the result, instead of discarding them.
    pub fn timed_out_to(mut self, output: SideOutput<Match<T>>) -> Self {
        self.outlets.timed_out = Some(output);
        self
    }

    /// Sets how many partial matches a key may have, and how many records each. The default is 1,000. A record that
    /// would pass the limit is a bad record, unless there is an [overflow](Self::overflow_to).
    pub fn limit(mut self, most: usize) -> Self {
        self.outlets.limit = most;
        self
    }

    /// Keeps to the [limit](Self::limit) by giving up a key's oldest partial matches, and those that are too long. They
    /// go to a side output of the result.
    pub fn overflow_to(mut self, output: SideOutput<Match<T>>) -> Self {
        self.outlets.overflow = Some(output);
        self
    }

    /// Gives the matches, each dated when it became one. `name` identifies the state.
    #[track_caller]
    pub fn matches(self, name: &str) -> KeyedStream<K, Match<T>> {
        let Self { input, codec, pattern, outlets } = self;
        input.process_shaped(name, &pattern.shape(), Matcher { pattern, codec, outlets, keys: PhantomData })
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/patterns.md")]
struct Manual;

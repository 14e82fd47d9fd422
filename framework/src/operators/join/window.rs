use std::ops::RangeInclusive;

use super::buffers::{Buffers, Meeting, Side};
use super::{Join, Sides};
use crate::operators::window::{Firing, Grid, Span, Windowed, Windows};
use crate::{BoxError, Codec, Key, KeyedStream, Timestamp};

/// Marks the [`Join`] of [`window_join`](crate::Stream::window_join).
pub struct InWindows(Grid);

impl<K: Key, L: Clone + 'static> KeyedStream<K, L> {
    /// Pairs each record with those of `right` in the same window, once for each window that holds both. The windows
    /// are [`Tumbling`](crate::window::Tumbling) or [`Sliding`](crate::window::Sliding). `codecs` encode each side's
    /// records while they wait.
    ///
    /// A pair is emitted once both records are there, dated at its window's last millisecond.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tidegate::prelude::*;
    /// fn quotes(bids: KeyedStream<u64, u32>, asks: KeyedStream<u64, u32>) -> KeyedStream<u64, Windowed<(u32, u32)>> {
    ///     bids.window_join(asks, (Json, Json), Tumbling::of(Duration::from_secs(1))).inner("quotes")
    /// }
    /// ```
    #[track_caller]
    pub fn window_join<R: Clone + 'static>(
        self,
        right: KeyedStream<K, R>,
        codecs: (impl Codec<L>, impl Codec<R>),
        windows: impl Into<Windows<L>>,
    ) -> Join<K, L, R, InWindows> {
        let grid = match windows.into().into_grid() {
            Ok(grid) => grid,
            Err(refusal) => {
                self.graph.borrow_mut().refuse(refusal.cause, refusal.remedy);
                // The job will not start.
                Grid::default()
            }
        };
        Join::new(self, right, Sides::new(codecs.0, codecs.1), InWindows(grid))
    }
}

impl<K: Key, L: Clone + 'static, R: Clone + 'static> Join<K, L, R, InWindows> {
    /// Gives the pairs.
    #[track_caller]
    pub fn inner(self, name: &str) -> KeyedStream<K, Windowed<(L, R)>> {
        let grid = self.kind.0;
        let function = Buffers::new(self.codecs.clone(), InWindows(grid));
        self.run(name, &format!("join in {grid}"), function)
    }
}

impl<L: Clone + 'static, R: Clone + 'static> Meeting<L, R> for InWindows {
    type Out = Windowed<(L, R)>;

    fn partners(&self, _: Side, time: Timestamp) -> Result<Option<RangeInclusive<Timestamp>>, BoxError> {
        let Span::Ends { first, last } = self.0.span(time, Timestamp::MIN)? else { return Ok(None) };
        Ok(Some(self.0.ending_at(first).start..=self.0.ending_at(last).end.previous()))
    }

    fn meet(&self, left: (Timestamp, &L), right: (Timestamp, &R), mut emit: impl FnMut(Timestamp, Self::Out)) {
        // The earlier record's windows that reach the later one.
        let (earlier, later) = (left.0.min(right.0), left.0.max(right.0));
        let Ok(Span::Ends { first, last }) = self.0.span(earlier, later.previous()) else { return };
        for window in (first..=last).step_by(self.0.slide as usize).map(|end| self.0.ending_at(end)) {
            let value = (left.1.clone(), right.1.clone());
            emit(window.end.previous(), Windowed { window, firing: Firing::Final, value });
        }
    }
}

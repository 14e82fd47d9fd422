//! The sample join: labels each ad impression with whether it was clicked.
//!
//! Impressions and clicks are keyed by request, and either may be read first. So the job only collects what it hears of
//! a request, and draws its conclusion when event time says that nothing more can come.

#[cfg(test)]
mod tests;

use std::time::Duration;

use tidegate::prelude::*;

pub use ads::{Click, Impression, Pending, Sample};

#[allow(missing_docs, reason = "generated from proto/ads.proto")]
mod ads {
    include!(concat!(env!("OUT_DIR"), "/ads.rs"));
}

const LATE_IMPRESSIONS: SideOutput<Impression> = SideOutput::new("late-impressions");
const LATE_CLICKS: SideOutput<Click> = SideOutput::new("late-clicks");

/// What comes out of the join.
pub struct Labelled {
    /// One for each request with an impression.
    pub samples: KeyedStream<String, Sample>,
    /// Impressions further out of order than their source allows. Their request may have its sample already.
    pub late_impressions: KeyedStream<String, Impression>,
    /// Clicks that are too far out of order to be counted.
    pub late_clicks: KeyedStream<String, Click>,
}

/// Gives one sample for each impression, however often it was sent. It is clicked if a click on its request came at
/// most `window` after it.
pub fn label(
    impressions: KeyedStream<String, Impression>,
    clicks: KeyedStream<String, Click>,
    window: Duration,
) -> Labelled {
    let samples = impressions.process_with("label", clicks, Label { window });
    Labelled {
        late_impressions: samples.side_output(LATE_IMPRESSIONS),
        late_clicks: samples.side_output(LATE_CLICKS),
        samples,
    }
}

struct Label {
    window: Duration,
}

impl CoProcess for Label {
    type Key = String;
    type Left = Impression;
    type Right = Click;
    type Out = Sample;
    type State = ValueState<Pending>;

    fn state(&self) -> Self::State {
        ValueState::new("pending", Protobuf)
    }

    fn on_left(
        &self,
        impression: Impression,
        pending: &mut Self::State,
        ctx: &mut Context<'_, String, Sample>,
    ) -> Result<(), BoxError> {
        if ctx.is_late() {
            ctx.emit_to(LATE_IMPRESSIONS, impression);
            return Ok(());
        }
        let pending = pending.or_default(ctx)?;
        if pending.impression.is_none() {
            pending.impression = Some(impression);
            ctx.set_timer("close", ctx.timestamp() + self.window)?;
        }
        Ok(())
    }

    fn on_right(
        &self,
        click: Click,
        pending: &mut Self::State,
        ctx: &mut Context<'_, String, Sample>,
    ) -> Result<(), BoxError> {
        if ctx.is_late() {
            ctx.emit_to(LATE_CLICKS, click);
            return Ok(());
        }
        let pending = pending.or_default(ctx)?;
        // An impression comes before its clicks in event time, so none is awaited past the last of them.
        if pending.impression.is_none() && pending.clicks_ms.iter().all(|other| *other < click.time_ms) {
            ctx.set_timer("close", ctx.timestamp())?;
        }
        pending.clicks_ms.push(click.time_ms);
        Ok(())
    }

    fn on_timer(
        &self,
        _close: &str,
        pending: &mut Self::State,
        ctx: &mut Context<'_, String, Sample>,
    ) -> Result<(), BoxError> {
        if let Some(Pending { impression: Some(impression), clicks_ms }) = pending.take(ctx)? {
            let window = impression.time_ms..=ctx.timestamp().as_millis();
            let first = clicks_ms.into_iter().filter(|click| window.contains(click)).min();
            ctx.emit(Sample {
                clicked: first.is_some(),
                click_delay_ms: first.map_or(0, |click| click - impression.time_ms),
                impression: Some(impression),
            });
        }
        Ok(())
    }
}

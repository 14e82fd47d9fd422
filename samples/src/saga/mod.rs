//! An order saga: wait for the payment, ask the warehouse to ship, and undo what has been done if a step fails.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate::prelude::*;

/// What customers do. An event's key is its order's id.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// An order for this item.
    Placed(String),
    /// Its payment.
    Paid,
}

/// How an order, or a payment without one, ends.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It is on its way, under this tracking number.
    Shipped(String),
    /// It was not paid in time.
    Expired,
    /// The payment must go back, for this reason.
    Refund(String),
    /// The warehouse never confirmed, and may have shipped. Someone must ask.
    InDoubt,
}

/// A request to the warehouse. It can come twice, so the warehouse ships once for each `order`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shipment {
    /// The order's id.
    pub order: String,
    /// What to ship.
    pub item: String,
}

const UNSHIPPED: SideOutput<Outcome> = SideOutput::new("unshipped");

/// `ship` gives a tracking number, or `None` if the item is sold out. Its errors are retried.
pub fn fulfil<F: Future<Output = Result<Option<String>, BoxError>> + 'static>(
    events: KeyedStream<String, Event>,
    pay_within: Duration,
    ship: impl Fn(Shipment) -> F + Send + Sync + 'static,
) -> KeyedStream<String, Outcome> {
    let paid = events.process("await-payment", AwaitPayment { pay_within });
    let unshipped = paid.side_output(UNSHIPPED);
    // Only committed records cross a shuffle, so no crash can take back the decision behind a call.
    paid.key_by("to-ship", Json, |shipment| shipment.order.clone())
        .call("ship", Json, CallOptions::default().timeout(Duration::from_secs(5)).retries(2), ship)
        .map(|(_, reply)| match reply {
            Ok(Some(tracking)) => Outcome::Shipped(tracking),
            Ok(None) => Outcome::Refund("sold out".into()),
            Err(_) => Outcome::InDoubt,
        })
        .merge(unshipped)
}

struct AwaitPayment {
    pay_within: Duration,
}

impl Process for AwaitPayment {
    type Key = String;
    type In = Event;
    type Out = Shipment;
    /// An unpaid order's item and deadline.
    type State = ValueState<(String, Timestamp)>;

    fn state(&self) -> Self::State {
        ValueState::new("unpaid", Json)
    }

    fn on_record(
        &self,
        event: Event,
        unpaid: &mut Self::State,
        ctx: &mut Context<'_, String, Shipment>,
    ) -> Result<(), BoxError> {
        if let Event::Placed(item) = event {
            let deadline = ctx.timestamp() + self.pay_within;
            unpaid.set(ctx, (item, deadline))?;
            return Ok(ctx.set_timer("expire", deadline)?);
        }
        // The watermark trails the records, so an overdue payment can come before the timer.
        let in_time = unpaid.get(ctx)?.is_some_and(|(_, deadline)| ctx.timestamp() <= *deadline);
        if in_time && let Some((item, _)) = unpaid.take(ctx)? {
            ctx.cancel_timer("expire")?;
            ctx.emit(Shipment { order: ctx.key().clone(), item });
        } else {
            ctx.emit_to(UNSHIPPED, Outcome::Refund("no order awaits it".into()));
        }
        Ok(())
    }

    fn on_timer(
        &self,
        _: &str,
        unpaid: &mut Self::State,
        ctx: &mut Context<'_, String, Shipment>,
    ) -> Result<(), BoxError> {
        unpaid.take(ctx)?;
        ctx.emit_to(UNSHIPPED, Outcome::Expired);
        Ok(())
    }
}

//! Takes orders through payment and shipping. Events are `{"placed":"kite"}` and `"paid"`, keyed by the order's id.

use std::time::Duration;

use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::saga::{Shipment, fulfil};

/// The `[saga]` section of the settings.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    events: String,
    outcomes: String,
    pay_within: Span,
}

/// Stands in for a warehouse's HTTP client, so that the sample needs only Kafka. It has no dodos.
async fn ship(shipment: Shipment) -> Result<Option<String>, BoxError> {
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok((shipment.item != "dodo").then(|| format!("parcel-{}", shipment.order)))
}

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/order-saga.toml"))?;
    let settings: Settings = job.config().section("saga")?;
    let kafka = Kafka::new(job.config())?;

    let events = job.keyed_source("read", kafka.source(&settings.events, Json));
    fulfil(events, settings.pay_within.0, ship).sink("write", kafka.sink(&settings.outcomes, Json));
    job.run()
}

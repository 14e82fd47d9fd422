//! Reads payments, keyed by card, and rules, keyed by currency, and writes alerts.

use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::fraud;

/// The `[fraud]` section of the settings.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    within: Span,
}

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/fraud-detection.toml"))?;
    let settings: Settings = job.config().section("fraud")?;
    let kafka = Kafka::new(job.config())?;

    let payments = job.keyed_source("read-payments", kafka.source("payments", Json));
    let rules = job.global_table("read-rules", kafka.source("fraud-rules", Json), Json);
    fraud::detect(payments, rules, settings.within.0).sink("write-alerts", kafka.sink("fraud-alerts", Json));
    job.run()
}

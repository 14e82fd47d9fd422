//! Reads ad impressions and clicks, and writes labelled training samples. `scripts/demo` runs it.

use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::join::{self, Click, Impression};

/// The `[join]` section of the settings.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    window: Span,
}

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/sample-join.toml"))?;
    let settings: Settings = job.config().section("join")?;
    let kafka = Kafka::new(job.config())?;

    let impressions =
        kafka.source("impressions", Protobuf).event_time(|shown: &Impression| Timestamp::from_millis(shown.time_ms));
    let clicks = kafka.source("clicks", Protobuf).event_time(|click: &Click| Timestamp::from_millis(click.time_ms));

    let labelled = join::label(
        job.keyed_source("read-impressions", impressions),
        job.keyed_source("read-clicks", clicks),
        settings.window.0,
    );
    labelled.samples.sink("write-samples", kafka.sink("samples", Protobuf));
    labelled.late_impressions.sink("write-late-impressions", kafka.sink("late-impressions", Protobuf));
    labelled.late_clicks.sink("write-late-clicks", kafka.sink("late-clicks", Protobuf));
    job.run()
}

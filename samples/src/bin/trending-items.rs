//! Reads views of items, such as `{"item": "kite"}`, and writes charts of the most viewed.

use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::trending::charts;

/// The `[trending]` section of the settings.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    period: Span,
    step: Span,
    places: usize,
}

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/trending-items.toml"))?;
    let Settings { period, step, places } = job.config().section("trending")?;
    let kafka = Kafka::new(job.config())?;

    let views = job.source("read-views", kafka.source("views", Json));
    charts(views, period.0, step.0, places).sink("write-charts", kafka.sink("charts", Json));
    job.run()
}

//! Copies a topic without its repeats. A message's key is its identity; its value and headers pass through unread.

use tidegate::prelude::*;
use tidegate::settings::Span;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::dedup::drop_repeats;

/// The `[dedup]` section of the settings.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    input: String,
    output: String,
    remember: Span,
}

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/dedup.toml"))?;
    let settings: Settings = job.config().section("dedup")?;
    let kafka = Kafka::new(job.config())?;

    let messages = job.keyed_source("read", kafka.source(&settings.input, Bytes).records());
    drop_repeats(messages, settings.remember.0).sink("write", kafka.sink(&settings.output, Bytes).records());
    job.run()
}

//! One instance of a benchmark workload, on the public API and the default settings. `RIG_*` variables describe it.

mod profile;
mod window;

use std::time::Duration;

use tidegate::prelude::*;
use tidegate_benchmarks::workloads::Event;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::join;

const OUT_OF_ORDER: Duration = Duration::from_secs(2);
const JOIN_WINDOW: Duration = Duration::from_secs(30);

fn variable(name: &str) -> Result<String, BoxError> {
    std::env::var(name).map_err(|error| format!("{name}: {error}").into())
}

fn config() -> Result<Config, BoxError> {
    let config = Config::from_env()?
        .with("job.name", variable("RIG_JOB")?)
        .with("kafka.brokers", variable("RIG_BROKERS")?)
        .with("state.dir", variable("RIG_STATE_DIR")?)
        .with("worker.id", variable("RIG_INSTANCE")?)
        .with("worker.memory", variable("RIG_MEMORY_MIB")? + "MiB")
        .with("worker.session_timeout", variable("RIG_SESSION_MS")? + "ms");
    Ok(variable("RIG_CHECKPOINT_DIR").into_iter().fold(config, |config, dir| config.with("checkpoints.snapshots", dir)))
}

fn read<T: prost::Message + Default + 'static>(kafka: &Kafka, topic: &str) -> Source<T> {
    kafka.source(topic, Protobuf).out_of_order(OUT_OF_ORDER)
}

fn main() -> Result<(), BoxError> {
    let job = Job::new(config()?);
    let kafka = Kafka::new(job.config())?;
    let output = variable("RIG_OUTPUT")?;

    match variable("RIG_WORKLOAD")?.as_str() {
        "filter" => job
            .source("read-events", read::<Event>(&kafka, "events"))
            .filter(|event| event.amount % 2 == 0)
            .map(|event| Event { features: Default::default(), ..event })
            .sink("write-events", kafka.sink(&output, Protobuf)),
        "profile" => job
            .keyed_source("read-events", read(&kafka, "events"))
            .process("profiles", profile::Profiles)
            .sink("write-updates", kafka.sink(&output, Protobuf)),
        "join" => {
            let impressions = job.keyed_source("read-impressions", read(&kafka, "impressions"));
            let clicks = job.keyed_source("read-clicks", read(&kafka, "clicks"));
            let labelled = join::label(impressions, clicks, JOIN_WINDOW);
            labelled.late_impressions.discard();
            labelled.late_clicks.discard();
            labelled.samples.sink("write-samples", kafka.sink(&output, Protobuf));
        }
        "window" => window::item_windows(job.source("read-events", read(&kafka, "events")))
            .sink("write-windows", kafka.sink(&output, Protobuf)),
        other => return Err(format!("RIG_WORKLOAD is `{other}`, not `filter`, `profile`, `join` or `window`").into()),
    }
    Ok(job.run()?)
}

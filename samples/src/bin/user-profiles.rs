//! Reads purchases as JSON, and publishes each user's profile. Records that cannot be read go to a topic of their own.

use tidegate::prelude::*;
use tidegate_connectors::kafka::Kafka;
use tidegate_samples::profiles::Profiles;

fn main() -> Result<()> {
    let job = Job::from_config(tidegate_samples::settings_file("config/user-profiles.toml"))?;
    let profiles: Profiles = job.config().section("profiles")?;
    let kafka = Kafka::new(job.config())?;

    job.dead_letters(kafka.sink("bad-purchases", Bytes));
    job.keyed_source("read-purchases", kafka.source("purchases", Json).records())
        .process("profiles", profiles)
        .sink("write-profiles", kafka.sink("profiles", Json).records());
    job.run()
}

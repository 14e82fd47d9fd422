//! Describes topics, and creates the job's own with settings that keep their data.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tidegate::log::{Retention, TopicInfo};
use tidegate::{Error, ErrorKind, Result};

use super::cluster::Cluster;
use super::native::{Code, Reply};

/// Kafka's limit covers a whole batch, so this much is left for the framing around one message.
const FRAMING_BYTES: usize = 512;
const BROKER_DEFAULT_MESSAGE_BYTES: usize = 1_048_588;
/// How long a new topic may take to become known to every broker.
const PROPAGATION: Duration = Duration::from_secs(3);

type TopicSettings = BTreeMap<String, String>;

/// Any other value could lose data, so an existing topic must have these too.
fn required(retention: Retention) -> &'static [(&'static str, &'static str)] {
    const CLEAN_ELECTIONS: (&str, &str) = ("unclean.leader.election.enable", "false");
    match retention {
        Retention::UntilTrimmed => {
            &[("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1"), CLEAN_ELECTIONS]
        }
        Retention::LatestPerKey => &[("cleanup.policy", "compact"), CLEAN_ELECTIONS],
    }
}

/// Set on creation, so that nothing depends on the cluster's defaults.
fn preferred(retention: Retention) -> [(&'static str, &'static str); 4] {
    // Only whole segments are deleted or compacted.
    let segment_bytes = match retention {
        Retention::UntilTrimmed => "67108864",
        Retention::LatestPerKey => "4194304",
    };
    [
        ("segment.bytes", segment_bytes),
        ("max.message.bytes", "1049088"),
        ("message.timestamp.type", "CreateTime"),
        ("compression.type", "producer"),
    ]
}

impl Cluster {
    pub(super) fn describe_topic(&self, topic: &str) -> Result<Option<TopicInfo>> {
        Ok(self.inspect(topic)?.map(|(info, _)| info))
    }

    /// The settings are an error if the job may not read them, which it need not for a user's topic.
    fn inspect(&self, topic: &str) -> Result<Option<(TopicInfo, Reply<TopicSettings>)>> {
        let admin = self.admin()?;
        let found = admin.topic(topic).and_then(|(id, partitions)| {
            let settings = match admin.topic_settings(topic) {
                Err(failure) if failure.code != Code::TopicAuthorizationFailed => return Err(failure),
                settings => settings,
            };
            let limit = settings.as_ref().ok().and_then(|settings| settings.get("max.message.bytes")?.parse().ok());
            let limit = limit.unwrap_or(BROKER_DEFAULT_MESSAGE_BYTES).min(self.settings.max_message_bytes());
            Ok((TopicInfo { id, partitions, max_message_bytes: limit.saturating_sub(FRAMING_BYTES) }, settings))
        });
        match found {
            Ok(found) => Ok(Some(found)),
            Err(failure) if failure.is_missing_topic() => Ok(None),
            Err(failure) => Err(failure.while_trying(format_args!("describe topic `{topic}`"))),
        }
    }

    pub(super) fn ensure_topic(&self, topic: &str, partitions: u32, retention: Retention) -> Result<TopicInfo> {
        let (info, settings) = match self.inspect(topic)? {
            Some(found) => found,
            None => self.create(topic, partitions, retention)?,
        };
        let settings = settings.map_err(|failure| failure.while_trying(format_args!("describe topic `{topic}`")))?;
        for (name, safe) in required(retention) {
            if let Some(value) = settings.get(*name).filter(|value| value != safe) {
                let cause = format!("topic `{topic}` has `{name}={value}`, which can lose the job's data");
                let remedy = format!("set `{name}={safe}` on the topic, or give the job another name");
                return Err(Error::new(ErrorKind::Topic, cause).with_remedy(remedy));
            }
        }
        Ok(info)
    }

    fn create(&self, topic: &str, partitions: u32, retention: Retention) -> Result<(TopicInfo, Reply<TopicSettings>)> {
        let settings = required(retention).iter().copied().chain(preferred(retention));
        match self.admin()?.create(topic, partitions, self.settings.replication, settings) {
            Err(failure) if failure.code != Code::TopicAlreadyExists => {
                return Err(failure.while_trying(format_args!("create topic `{topic}`")));
            }
            _ => {}
        }
        let deadline = Instant::now() + PROPAGATION;
        while Instant::now() < deadline {
            if let Some(found) = self.inspect(topic)? {
                return Ok(found);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(Error::new(ErrorKind::Unavailable, format_args!("the new topic `{topic}` is not known to the brokers yet")))
    }
}

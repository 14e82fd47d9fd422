//! Apache Kafka as a job's log. `docs/kafka.md` has the settings.

mod clients;
mod cluster;
mod failure;
mod feed;
mod native;
mod padding;
mod session;
mod settings;
mod topics;

use std::fmt;
use std::sync::Arc;

use tidegate::log::Log;
use tidegate::{Codec, Config, Result, Sink, Source};

use self::cluster::Cluster;
use self::settings::Settings;

/// A Kafka cluster. Clones share their connections.
///
/// ```
/// use tidegate::Config;
/// use tidegate_connectors::kafka::Kafka;
///
/// let config = Config::from_toml("kafka.brokers = '127.0.0.1:9092'")?;
/// let kafka = Kafka::new(&config)?;
/// # Ok::<(), tidegate::Error>(())
/// ```
#[derive(Clone)]
pub struct Kafka {
    log: Arc<dyn Log>,
}

impl Kafka {
    /// Reads and checks the `[kafka]` settings. Nothing connects until the job runs.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { log: Arc::new(Cluster::new(Settings::read(config)?)) })
    }

    /// A topic to read, with the codec of its values.
    pub fn source<T: 'static>(&self, topic: impl Into<String>, codec: impl Codec<T>) -> Source<T> {
        Source::new(self.log(), topic, codec)
    }

    /// A topic to write, with the codec of its values.
    pub fn sink<T: 'static>(&self, topic: impl Into<String>, codec: impl Codec<T>) -> Sink<T> {
        Sink::new(self.log(), topic, codec)
    }

    /// The cluster as the runtime sees it.
    pub fn log(&self) -> Arc<dyn Log> {
        self.log.clone()
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka").finish_non_exhaustive()
    }
}

//! Reads a topic's partitions by hand, outside any group.

mod gear;
mod reader;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use tidegate::Result;
use tidegate::log::{Feed, Reader};

pub(super) use self::gear::Gear;
use self::reader::KafkaReader;
use super::native::{Consumer, Fetcher, Isolation, Reply};
use super::settings::Settings;

pub(super) struct KafkaFeed {
    consumers: Arc<Consumers>,
    /// The memory for one partition.
    share: usize,
}

/// A topic's clients, one for each gear that has been used.
struct Consumers {
    settings: Arc<Settings>,
    topic: String,
    by_gear: Mutex<BTreeMap<Gear, Arc<Consumer>>>,
}

impl KafkaFeed {
    pub fn new(settings: Arc<Settings>, topic: &str, share: usize) -> Self {
        Self { consumers: Arc::new(Consumers { settings, topic: topic.to_owned(), by_gear: Mutex::default() }), share }
    }
}

impl Feed for KafkaFeed {
    fn open(&self, partition: u32, offset: u64, waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KafkaReader::open(self.consumers.clone(), self.share, partition, offset, waker)?))
    }
}

impl Consumers {
    fn fetch(&self, gear: Gear, partition: u32, offset: u64, waker: Waker) -> Reply<Fetcher> {
        let mut by_gear = self.by_gear.lock();
        let consumer = match by_gear.get(&gear) {
            Some(consumer) => consumer.clone(),
            None => Consumer::new(&self.settings.for_fetching(gear, Isolation::Committed), &self.topic)?,
        };
        by_gear.entry(gear).or_insert(consumer).fetch(partition, offset, waker)
    }
}

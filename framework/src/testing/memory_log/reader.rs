//! Reading committed messages from a memory log.

use std::task::Waker;

use super::MemoryLog;
use crate::log::{Feed, Messages, Reader};
use crate::{Error, ErrorKind, Result};

pub(super) struct MemoryFeed {
    pub log: MemoryLog,
    pub topic: String,
}

impl Feed for MemoryFeed {
    fn open(&self, partition: u32, offset: u64, waker: Waker) -> Result<Box<dyn Reader>> {
        let id = self.log.with(|cluster| {
            let id = cluster.new_id();
            cluster.partition(&self.topic, partition)?.readers.insert(id, waker);
            Ok::<_, Error>(id)
        })?;
        let (log, topic) = (self.log.clone(), self.topic.clone());
        Ok(Box::new(MemoryReader { log, topic, partition, id, position: offset, caught_up: false }))
    }
}

struct MemoryReader {
    log: MemoryLog,
    topic: String,
    partition: u32,
    id: u64,
    position: u64,
    caught_up: bool,
}

impl Reader for MemoryReader {
    fn read(&mut self, into: &mut Messages, max_messages: usize, max_bytes: usize) -> Result<()> {
        let mut cluster = self.log.0.lock();
        let partition = cluster.partition(&self.topic, self.partition)?;
        self.caught_up = false;
        if partition.held {
            return Ok(());
        }
        let bounds = partition.bounds();
        let recreated = !partition.readers.contains_key(&self.id);
        if recreated || !(bounds.start..=bounds.end).contains(&self.position) {
            let cause = format!(
                "topic `{}`, partition {} no longer has offset {}: it holds {}..{}",
                self.topic, self.partition, self.position, bounds.start, bounds.end
            );
            return Err(Error::new(ErrorKind::DataLoss, cause).with_remedy("start afresh under another job name"));
        }
        self.position = partition.read(self.position, into, max_messages, max_bytes);
        self.caught_up = self.position >= bounds.stable_end;
        Ok(())
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn is_caught_up(&self) -> bool {
        self.caught_up
    }
}

impl Drop for MemoryReader {
    fn drop(&mut self) {
        // The waker is dropped after the lock is released, as it may own other readers.
        let _waker = self.log.with(|cluster| {
            cluster.partition(&self.topic, self.partition).map(|partition| partition.readers.remove(&self.id))
        });
    }
}

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::MemoryLog;
use crate::log::{Log, Message};
use crate::topics::Draft;
use crate::{Codec, Error, Partitioner, Record, Result, Sink, Source, Timestamp};

/// A topic of a [`TestJob`](super::TestJob), with the codec of its values.
pub struct TestTopic<T> {
    name: String,
    codec: Arc<dyn Codec<T>>,
    memory: MemoryLog,
    /// The same log, as the job's one connection.
    log: Arc<dyn Log>,
    /// For each partition, the first offset that has not been taken.
    taken: RefCell<Vec<u64>>,
    turn: Cell<u32>,
}

impl<T: 'static> TestTopic<T> {
    pub(super) fn new(
        memory: &MemoryLog,
        log: &Arc<dyn Log>,
        name: &str,
        partitions: u32,
        codec: impl Codec<T>,
    ) -> Self {
        memory.create(name, partitions);
        Self {
            name: name.to_owned(),
            codec: Arc::new(codec),
            memory: memory.clone(),
            log: log.clone(),
            taken: RefCell::new(vec![0; partitions as usize]),
            turn: Cell::new(0),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many partitions it has.
    pub fn partitions(&self) -> u32 {
        self.taken.borrow().len() as u32
    }

    /// For the job to read it.
    pub fn source(&self) -> Source<T> {
        Source::new(self.log.clone(), &self.name, self.codec.clone())
    }

    /// For the job to write it.
    pub fn sink(&self) -> Sink<T> {
        Sink::new(self.log.clone(), &self.name, self.codec.clone())
    }

    /// Appends a message, which the job finds the next time that it runs. One with a key is placed by murmur2, and
    /// others go to each partition in turn.
    pub fn write(&self, record: Record<T>) -> Result<()> {
        let by_key = record.key.as_ref().map(|key| Partitioner::Murmur2.partition(key, self.partitions()));
        self.write_to(by_key.unwrap_or_else(|| self.turn.replace((self.turn.get() + 1) % self.partitions())), record)
    }

    /// Appends a message to the given partition.
    pub fn write_to(&self, partition: u32, record: Record<T>) -> Result<()> {
        let (sink, mut draft) = (self.sink().records(), Draft::default());
        let message = sink.message(&record, None, Timestamp::default(), &mut draft).map_err(Error::unencodable)?;
        self.log.append(&self.name, partition, Message { timestamp: record.timestamp, ..message }).map(drop)
    }

    /// The messages committed since the last call, one partition after another.
    pub fn take(&self) -> Result<Vec<Record<T>>> {
        let (source, mut records) = (self.source().records(), Vec::new());
        for (taken, partition) in self.taken.borrow_mut().iter_mut().zip(0..) {
            for message in self.memory.read_committed(&self.name, partition, *taken).iter() {
                records.push((source.decode)(&message).map_err(Error::from_callback)?);
                *taken = message.offset + 1;
            }
        }
        Ok(records)
    }
}

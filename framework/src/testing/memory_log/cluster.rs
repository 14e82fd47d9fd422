//! All that a memory log holds: topics, groups, and each writer's transaction.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Waker;

use super::Fault;
use super::group::Group;
use super::partition::{Fate, Partition};
use crate::log::{Message, Messages, Position, Retention, TopicInfo};
use crate::{Error, ErrorKind, Result};

/// A topic's name and a partition's number.
pub(super) type Place = (String, u32);

pub(super) struct Topic {
    pub id: u64,
    pub retention: Retention,
    pub partitions: Vec<Partition>,
}

#[derive(Default)]
pub(super) struct Writer {
    /// Unique in the cluster. Only the session that knows it may write.
    pub epoch: u64,
    /// Where the open transaction has written.
    pub written: BTreeSet<Place>,
    /// The open transaction's offsets, by group and place.
    pub offsets: BTreeMap<(String, Place), Position>,
}

#[derive(Default)]
pub(super) struct Cluster {
    pub topics: BTreeMap<String, Topic>,
    writers: BTreeMap<String, Writer>,
    last_id: u64,
    pub groups: BTreeMap<String, Group>,
    pub faults: VecDeque<Fault>,
    pub max_message_bytes: Option<usize>,
    /// Readers to wake once the lock is released.
    pub due: Vec<Waker>,
}

fn missing(what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Topic, format_args!("{what} does not exist")).with_remedy("create it")
}

fn find<'a>(topics: &'a mut BTreeMap<String, Topic>, topic: &str, partition: u32) -> Result<&'a mut Partition> {
    let found = topics.get_mut(topic).and_then(|topic| topic.partitions.get_mut(partition as usize));
    found.ok_or_else(|| missing(format_args!("partition {partition} of topic `{topic}`")))
}

fn size_of_message(message: Message<'_>) -> usize {
    let headers = message.headers.iter().flat_map(|(name, value)| [Some(name), value]);
    headers.chain([message.key, message.value]).flatten().map(<[u8]>::len).sum()
}

impl Cluster {
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Returns the retention that the topic has, which differs if it existed with another.
    pub fn create(&mut self, topic: &str, partitions: u32, retention: Retention) -> Retention {
        let id = self.new_id();
        let new = || Topic { id, retention, partitions: (0..partitions).map(|_| Partition::default()).collect() };
        self.topics.entry(topic.to_owned()).or_insert_with(new).retention
    }

    pub fn grow(&mut self, topic: &str, more: u32) {
        if let Some(topic) = self.topics.get_mut(topic) {
            topic.partitions.extend((0..more).map(|_| Partition::default()));
        }
    }

    pub fn delete(&mut self, topic: &str) {
        let partitions = self.topics.remove(topic).into_iter().flat_map(|topic| topic.partitions);
        self.due.extend(partitions.flat_map(|partition| partition.readers.into_values()));
        self.groups.values_mut().for_each(|group| group.offsets.retain(|(name, _), _| name != topic));
    }

    pub fn describe(&self, topic: &str) -> Result<TopicInfo> {
        let found = self.topics.get(topic).ok_or_else(|| missing(format_args!("topic `{topic}`")))?;
        Ok(TopicInfo {
            id: found.id.to_string(),
            partitions: found.partitions.len() as u32,
            max_message_bytes: self.message_limit(),
        })
    }

    fn message_limit(&self) -> usize {
        self.max_message_bytes.unwrap_or(1 << 20)
    }

    pub fn partition(&mut self, topic: &str, partition: u32) -> Result<&mut Partition> {
        find(&mut self.topics, topic, partition)
    }

    /// A partition that is about to change, so its readers are woken.
    pub fn change(&mut self, topic: &str, partition: u32) -> Result<&mut Partition> {
        let partition = find(&mut self.topics, topic, partition)?;
        self.due.extend(partition.readers.values().cloned());
        Ok(partition)
    }

    pub fn append(&mut self, topic: &str, partition: u32, messages: &Messages, fate: Fate) -> Result<u64> {
        if let Some(size) = messages.iter().map(size_of_message).find(|size| *size > self.message_limit()) {
            let cause = format!("a message of {size} bytes is too large for topic `{topic}`");
            return Err(Error::new(ErrorKind::Refused, cause).with_remedy("raise the limit, or write smaller records"));
        }
        Ok(self.change(topic, partition)?.append(messages, fate))
    }

    pub fn group(&mut self, group: &str) -> &mut Group {
        self.groups.entry(group.to_owned()).or_default()
    }

    pub fn writer(&mut self, writer: &str) -> &mut Writer {
        self.writers.entry(writer.to_owned()).or_default()
    }

    /// Ends the writer's transaction, if it has one.
    pub fn decide(&mut self, writer: &str, fate: Fate) {
        let writer = self.writer(writer);
        let ended = std::mem::replace(writer, Writer { epoch: writer.epoch, ..Writer::default() });
        for (topic, partition) in ended.written {
            if let Ok(partition) = self.change(&topic, partition) {
                partition.decide(ended.epoch, fate);
            }
        }
        if fate == Fate::Committed {
            for ((group, place), position) in ended.offsets {
                self.group(&group).offsets.insert(place, position);
            }
        }
    }

    /// Returns the writer's new epoch.
    pub fn fence(&mut self, writer: &str) -> u64 {
        self.decide(writer, Fate::Aborted);
        let epoch = self.new_id();
        self.writer(writer).epoch = epoch;
        epoch
    }

    pub fn committed(&mut self, group: &str, topic: &str, partition: u32) -> Result<Option<Position>> {
        let key = (group.to_owned(), (topic.to_owned(), partition));
        if self.writers.values().any(|writer| writer.offsets.contains_key(&key)) {
            return Err(Error::new(ErrorKind::Unavailable, "an open transaction may yet change the offset"));
        }
        Ok(self.group(group).offsets.get(&key.1).cloned())
    }
}

//! All that a memory log has committed, as plain data that can be stored, damaged and loaded again.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::MemoryLog;
use super::partition::Partition;
use crate::Timestamp;
use crate::log::{Log, Message, Position, Retention};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TopicImage {
    id: u64,
    is_compacted: bool,
    pub partitions: Vec<PartitionImage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartitionImage {
    start: u64,
    end: u64,
    /// The group's offset and its note.
    pub committed: Option<(u64, String)>,
    pub messages: Vec<MessageImage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MessageImage {
    offset: u64,
    timestamp: Option<Timestamp>,
    pub key: Option<Hex>,
    pub value: Option<Hex>,
}

#[derive(Clone)]
pub(crate) struct Hex(pub Vec<u8>);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect::<String>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(Self((0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()))
    }
}

impl MemoryLog {
    pub(crate) fn image(&self, group: &str) -> BTreeMap<String, TopicImage> {
        let outline: Vec<_> = self
            .0
            .lock()
            .topics
            .iter()
            .map(|(name, it)| (name.clone(), it.id, it.retention, it.partitions.len()))
            .collect();
        let topics = outline.into_iter().map(|(name, id, retention, count)| {
            let partitions = (0..count as u32).map(|partition| self.partition_image(group, &name, partition)).collect();
            (name, TopicImage { id, is_compacted: retention == Retention::LatestPerKey, partitions })
        });
        topics.collect()
    }

    fn partition_image(&self, group: &str, topic: &str, partition: u32) -> PartitionImage {
        let (bounds, messages) = (self.bounds(topic, partition).unwrap(), self.read_committed(topic, partition, 0));
        let hex = |bytes: Option<&[u8]>| bytes.map(|bytes| Hex(bytes.into()));
        let image = |it: Message<'_>| MessageImage {
            offset: it.offset,
            timestamp: it.timestamp,
            key: hex(it.key),
            value: hex(it.value),
        };
        let committed = self.committed(group, topic, partition).unwrap().map(|it| (it.offset, it.note));
        PartitionImage {
            start: bounds.start,
            end: bounds.end,
            committed,
            messages: messages.iter().map(image).collect(),
        }
    }

    pub(crate) fn load(&self, group: &str, image: &BTreeMap<String, TopicImage>) {
        let cluster = &mut *self.0.lock();
        for (name, topic) in image {
            while cluster.new_id() < topic.id {}
            let retention = if topic.is_compacted { Retention::LatestPerKey } else { Retention::UntilTrimmed };
            let partitions = topic.partitions.iter().map(PartitionImage::load).collect();
            cluster.topics.insert(name.clone(), super::cluster::Topic { id: topic.id, retention, partitions });
            for (image, partition) in topic.partitions.iter().zip(0..) {
                let position = image.committed.clone().map(|(offset, note)| Position { offset, note });
                cluster.group(group).offsets.extend(position.map(|position| ((name.clone(), partition), position)));
            }
        }
    }
}

impl PartitionImage {
    fn load(&self) -> Partition {
        let messages = self.messages.iter().map(|MessageImage { offset, timestamp, key, value }| {
            let [key, value] = [key, value].map(|bytes| bytes.as_ref().map(|bytes| &bytes.0[..]));
            Message { offset: *offset, timestamp: *timestamp, key, value, ..Message::default() }
        });
        Partition::holding(self.start..self.end, messages)
    }
}

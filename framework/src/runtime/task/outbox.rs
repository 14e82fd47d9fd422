//! A task's output since its last barrier.

use std::sync::Arc;

use crate::log::{Message, Messages};
use crate::runtime::Topic;
use crate::runtime::protocol::Output;
use crate::{Error, ErrorKind, Partitioner, Result};

/// The most that one record or timer may lead to.
const MAX_ATTEMPT_BYTES: usize = 64 << 20;
/// Packed records fill a message up to this size.
pub(in crate::runtime) const PACK_BYTES: usize = 64 << 10;
/// What a message costs in memory beside its own bytes.
const MESSAGE_OVERHEAD: usize = 40;

/// One of the topics that an outbox writes.
#[derive(Clone, Copy)]
pub(crate) struct Lane(usize);

pub(crate) struct Outbox {
    /// The task's partition. Messages without a key follow it, so they keep their order.
    partition: u32,
    lanes: Vec<(Arc<Topic>, Vec<Messages>)>,
    bytes: usize,
    /// What the current attempt has added.
    added: Vec<Addition>,
    bytes_before: usize,
}

struct Addition {
    lane: Lane,
    partition: u32,
    /// By how much the last message grew; none if a message was added.
    extension: Option<usize>,
}

impl Outbox {
    pub fn new(partition: u32) -> Self {
        Self { partition, lanes: Vec::new(), bytes: 0, added: Vec::new(), bytes_before: 0 }
    }

    /// Steps that write one topic share a lane, so their messages stay in order.
    pub fn lane(&mut self, topic: Arc<Topic>) -> Lane {
        Lane(self.lanes.iter().position(|(known, _)| known.name == topic.name).unwrap_or_else(|| {
            let partitions = vec![Messages::default(); topic.info.partitions as usize];
            self.lanes.push((topic, partitions));
            self.lanes.len() - 1
        }))
    }

    /// Adds a message to the partition of its key.
    #[inline]
    pub fn send(&mut self, lane: Lane, message: Message<'_>) -> Result<()> {
        let partitions = self.lanes[lane.0].1.len() as u32;
        let partition =
            message.key.map_or(self.partition % partitions, |key| Partitioner::Murmur2.partition(key, partitions));
        self.push(lane, partition, message)
    }

    /// Appends `record` to the value of a partition's last message if that has room and this `key`, or else of a new one.
    #[inline]
    pub fn pack(&mut self, lane: Lane, partition: u32, key: &[u8], record: &[u8]) -> Result<()> {
        let (topic, partitions) = &mut self.lanes[lane.0];
        let messages = &mut partitions[partition as usize];
        let room = PACK_BYTES.min(topic.info.max_message_bytes);
        if messages.iter().next_back().is_none_or(|last| last.size() + record.len() > room || last.key != Some(key)) {
            return self.push(lane, partition, Message { key: Some(key), value: Some(record), ..Message::default() });
        }
        messages.extend_last(record);
        self.note(Addition { lane, partition, extension: Some(record.len()) }, record.len())
    }

    #[inline]
    fn push(&mut self, lane: Lane, partition: u32, message: Message<'_>) -> Result<()> {
        let (topic, partitions) = &mut self.lanes[lane.0];
        if message.size() > topic.info.max_message_bytes {
            return Err(too_large(topic, message.size()));
        }
        partitions[partition as usize].push(message);
        self.note(Addition { lane, partition, extension: None }, message.size() + MESSAGE_OVERHEAD)
    }

    #[inline]
    fn note(&mut self, addition: Addition, bytes: usize) -> Result<()> {
        self.added.push(addition);
        self.bytes += bytes;
        if self.bytes - self.bytes_before > MAX_ATTEMPT_BYTES { Err(too_much()) } else { Ok(()) }
    }

    /// Keeps all that has been added so far.
    #[inline]
    pub(super) fn keep(&mut self) {
        self.added.clear();
        self.bytes_before = self.bytes;
    }

    /// Takes back what has been added since [`keep`](Self::keep).
    pub(super) fn undo(&mut self) {
        for Addition { lane, partition, extension } in self.added.drain(..).rev() {
            let messages = &mut self.lanes[lane.0].1[partition as usize];
            match extension {
                Some(bytes) => messages.shorten_last(bytes),
                None => messages.truncate(messages.len() - 1),
            }
        }
        self.bytes = self.bytes_before;
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn take(&mut self) -> Vec<Output> {
        self.bytes = 0;
        self.keep();
        let mut outputs = Vec::new();
        for (topic, partitions) in &mut self.lanes {
            for (messages, partition) in partitions.iter_mut().zip(0..).filter(|(messages, _)| !messages.is_empty()) {
                outputs.push(Output { topic: topic.clone(), partition, messages: std::mem::take(messages) });
            }
        }
        outputs
    }
}

#[cold]
fn too_large(topic: &Topic, bytes: usize) -> Error {
    let (name, limit) = (&topic.name, topic.info.max_message_bytes);
    Error::new(ErrorKind::BadRecord, format_args!("a message of {bytes} bytes is past the {limit} that `{name}` takes"))
        .with_remedy("raise the topic's `max.message.bytes`, or emit smaller records")
}

#[cold]
fn too_much() -> Error {
    let cause = format_args!("one record or timer led to more than {} MiB of output", MAX_ATTEMPT_BYTES >> 20);
    Error::new(ErrorKind::Callback, cause).with_remedy("spread the output over several timers")
}

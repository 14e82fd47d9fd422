//! One partition: messages and transaction markers, each of which takes an offset.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Waker;

use crate::Timestamp;
use crate::log::{Bounds, Message, Messages};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Written under this writer's epoch, and undecided.
    Open(u64),
    Committed,
    Aborted,
}

struct Batch {
    first: u64,
    messages: Messages,
    fate: Fate,
}

impl Batch {
    fn end(&self) -> u64 {
        self.first + self.messages.len() as u64
    }
}

#[derive(Default)]
pub(super) struct Partition {
    start: u64,
    end: u64,
    /// In order of offset. Markers are the gaps between them.
    batches: VecDeque<Batch>,
    /// The first offset of each open transaction, by epoch.
    open: BTreeMap<u64, u64>,
    pub held: bool,
    /// The wakers of readers, by reader.
    pub readers: BTreeMap<u64, Waker>,
}

impl Partition {
    /// One with these committed messages, at their own offsets.
    #[cfg(test)]
    pub fn holding<'a>(offsets: std::ops::Range<u64>, messages: impl Iterator<Item = Message<'a>>) -> Self {
        let batch = |message: Message<'_>| {
            let mut messages = Messages::default();
            messages.push(message);
            Batch { first: message.offset, messages, fate: Fate::Committed }
        };
        Self { start: offsets.start, end: offsets.end, batches: messages.map(batch).collect(), ..Self::default() }
    }

    pub fn bounds(&self) -> Bounds {
        let stable_end = self.open.values().min().map_or(self.end, |first| self.start.max(*first));
        Bounds { start: self.start, stable_end, end: self.end }
    }

    pub fn append(&mut self, written: &Messages, fate: Fate) -> u64 {
        let first = self.end;
        let mut messages = Messages::default();
        for message in written.iter() {
            let timestamp = message.timestamp.or(Some(Timestamp::from_millis(0)));
            messages.push(Message { offset: self.end, timestamp, ..message });
            self.end += 1;
        }
        if let Fate::Open(epoch) = fate {
            self.open.entry(epoch).or_insert(first);
        }
        self.batches.push_back(Batch { first, messages, fate });
        first
    }

    /// Writes the marker that ends the transaction open under `epoch`.
    pub fn decide(&mut self, epoch: u64, fate: Fate) {
        let Some(first) = self.open.remove(&epoch) else { return };
        let tail = self.batches.iter_mut().rev().take_while(|batch| batch.first >= first);
        tail.filter(|batch| batch.fate == Fate::Open(epoch)).for_each(|batch| batch.fate = fate);
        self.end += 1;
    }

    /// Returns false if `offset` is past the end.
    pub fn trim(&mut self, offset: u64) -> bool {
        if offset <= self.end {
            self.start = self.start.max(offset);
            self.batches.drain(..self.batches.partition_point(|batch| batch.end() <= offset));
        }
        offset <= self.end
    }

    fn between(&self, from: u64, end: u64) -> impl Iterator<Item = (Message<'_>, Fate)> {
        let from = from.max(self.start);
        let batches = self.batches.range(self.batches.partition_point(|batch| batch.end() <= from)..);
        let messages = batches.flat_map(move |batch| {
            let indexes = from.saturating_sub(batch.first) as usize..;
            indexes.map_while(|index| Some((batch.messages.get(index)?, batch.fate)))
        });
        messages.take_while(move |(message, _)| message.offset < end)
    }

    /// Appends committed messages, and returns the offset at which to go on.
    pub fn read(&self, from: u64, into: &mut Messages, max_messages: usize, max_bytes: usize) -> u64 {
        let stable_end = self.bounds().stable_end;
        for (message, _) in self.between(from, stable_end).filter(|(_, fate)| *fate == Fate::Committed) {
            if into.len() >= max_messages || into.size() >= max_bytes {
                return message.offset;
            }
            into.push(message);
        }
        stable_end.max(from)
    }

    pub fn offset_at(&self, time: Timestamp) -> u64 {
        let stable_end = self.bounds().stable_end;
        let found = self.between(0, stable_end).find(|(message, _)| message.timestamp >= Some(time));
        found.map_or(stable_end, |(message, _)| message.offset)
    }

    pub fn unstable_keys(&self, end: u64) -> Vec<Vec<u8>> {
        let keys = self.between(self.bounds().stable_end, end).filter_map(|(message, _)| message.key);
        keys.collect::<BTreeSet<_>>().into_iter().map(<[u8]>::to_vec).collect()
    }
}

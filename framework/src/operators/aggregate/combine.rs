//! Combines records before a shuffle.
//!
//! A combiner has no state: all that it has gathered crosses by the next barrier, ahead of the watermark.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::partial::{InputCodec, RECORD};
use super::{Aggregate, Input};
use crate::graph::Role;
use crate::operators::{Downstream, Meta, Push, Step, guard};
use crate::runtime::Effects;
use crate::state::Store;
use crate::{BoxError, Codec, Error, Key, KeyedStream, Result, Timestamp};

/// A larger table would miss the processor's caches more than it saves.
const MAX_BYTES: usize = 4 << 20;
/// A total of this size gains little from growing, and must fit in a message.
const MAX_TOTAL_BYTES: usize = 64 << 10;
/// What a shuffle adds to each value, beside its key.
const FRAME_BYTES: usize = 16;
/// Combining is judged on this many records at least.
const TRIAL_RECORDS: usize = 8_192;
/// After a failed trial, this many times as many records cross as they are.
const PAUSE_FACTOR: usize = 8;

/// Records with the same key and group count for exactly the same results.
pub(crate) type Group = (i64, i64);

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Combines the stream if it has yet to be shuffled. `group` is given a record's timestamp and source watermark, and
    /// returns `None` for one that must cross as it is. `meaning` must change whenever the groups do.
    #[track_caller]
    pub(crate) fn combined<A: Aggregate<T>>(
        mut self,
        name: &str,
        meaning: &str,
        aggregate: Arc<A>,
        totals: Arc<dyn Codec<A::Total>>,
        group: impl Fn(Timestamp, Timestamp) -> Option<Group> + Clone + Send + Sync + 'static,
    ) -> KeyedStream<K, Input<T, A::Total>> {
        let Some(exchange) = self.exchange.take() else { return self.map(Input::Record) };
        let codec = Arc::new(InputCodec::new(exchange.codec(), totals));
        let exchange = exchange.carrying(format!("records and totals for {meaning}"), RECORD, codec.clone());
        let name = Arc::<str>::from(name);
        let mut combined = self.then("combine", Role::Stateless, 1, move |wiring| {
            let combiner = Combiner {
                name: name.clone(),
                group: group.clone(),
                next: wiring.output(0),
                gathered: Gathered {
                    aggregate: aggregate.clone(),
                    codec: codec.clone(),
                    entries: Vec::new(),
                    index: HashTable::new(),
                    hasher: RandomState::default(),
                    bytes: 0,
                    max_bytes: MAX_BYTES.min(wiring.deployment.allowance.for_one_task().0 / 2),
                    trial: Trial::default(),
                    scratch: Vec::new(),
                },
            };
            Ok(Box::new(wiring.add_step(combiner)))
        });
        combined.exchange = Some(exchange);
        combined
    }
}

struct Combiner<T, A: Aggregate<T>, G> {
    name: Arc<str>,
    group: G,
    gathered: Gathered<T, A>,
    next: Downstream<Input<T, A::Total>>,
}

struct Gathered<T, A: Aggregate<T>> {
    aggregate: Arc<A>,
    codec: Arc<InputCodec<T, A::Total>>,
    /// In the order of their making, so that those of the current window lie together in the processor's cache.
    entries: Vec<Entry<A::Total>>,
    index: HashTable<u32>,
    hasher: RandomState,
    bytes: usize,
    max_bytes: usize,
    trial: Trial,
    scratch: Vec<u8>,
}

struct Entry<Total> {
    key: SmallVec<[u8; 16]>,
    group: Group,
    /// The first record's.
    timestamp: Timestamp,
    watermark: Timestamp,
    earliest: Timestamp,
    latest: Timestamp,
    records: u32,
    /// The total's encoded size when `records` was last a power of two.
    bytes: u32,
    total: Total,
}

/// Finds out whether combining shrinks the data.
#[derive(Default)]
struct Trial {
    records: usize,
    /// What one record would have cost in the shuffle, and what the totals did.
    record_bytes: usize,
    sent_bytes: usize,
    /// How many more records cross as they are.
    pause: usize,
}

impl Trial {
    fn judge(&mut self) {
        if self.records >= TRIAL_RECORDS {
            let shrinks = self.sent_bytes * 10 <= self.records * self.record_bytes * 9;
            *self = Self { pause: if shrinks { 0 } else { self.records * PAUSE_FACTOR }, ..Self::default() };
        }
    }
}

impl<T: 'static, A: Aggregate<T>> Gathered<T, A> {
    /// Returns whether the table must be emptied.
    #[inline]
    fn add(&mut self, record: &T, group: Group, meta: &Meta<'_>) -> Result<bool, BoxError> {
        let Self { entries, index, hasher, scratch, .. } = self;
        let (key, at) = (meta.key.unwrap_or_default(), meta.timestamp);
        if self.trial.records == 0 {
            scratch.clear();
            self.codec.records.encode(record, scratch)?;
            self.trial.record_bytes = FRAME_BYTES + key.len() + scratch.len();
        }
        self.trial.records += 1;
        let hash = hasher.hash_one((key, group));
        let is_own = |entry: &Entry<_>| entry.group == group && *entry.key == *key;
        let entry = match index.find(hash, |place| is_own(&entries[*place as usize])) {
            Some(place) => {
                let entry = &mut entries[*place as usize];
                self.aggregate.add(&mut entry.total, record)?;
                (entry.earliest, entry.latest) = (entry.earliest.min(at), entry.latest.max(at));
                entry
            }
            None => {
                self.bytes += size_of::<Entry<A::Total>>() + key.len();
                let entry = Entry {
                    key: SmallVec::from_slice(key),
                    group,
                    timestamp: at,
                    watermark: meta.watermark,
                    earliest: at,
                    latest: at,
                    records: 0,
                    bytes: 0,
                    total: self.aggregate.first(record)?,
                };
                let rehash = |entry: &Entry<_>| hasher.hash_one((&*entry.key, entry.group));
                index.insert_unique(hash, entries.len() as u32, |place| rehash(&entries[*place as usize]));
                entries.push_mut(entry)
            }
        };
        entry.records = entry.records.wrapping_add(1);
        // A total that owns no memory cannot grow.
        if !std::mem::needs_drop::<A::Total>() {
            entry.bytes = size_of::<A::Total>() as u32;
        } else if entry.records.is_power_of_two() {
            scratch.clear();
            self.codec.totals.encode(&entry.total, scratch)?;
            self.bytes += scratch.len().saturating_sub(entry.bytes as usize);
            entry.bytes = scratch.len() as u32;
        }
        Ok(self.bytes >= self.max_bytes || entry.bytes as usize >= MAX_TOTAL_BYTES)
    }

    fn flush(&mut self, next: &mut Downstream<Input<T, A::Total>>, effects: &mut Effects) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        self.index.clear();
        for Entry { key, timestamp, watermark, earliest, latest, bytes, total, .. } in self.entries.drain(..) {
            self.trial.sent_bytes += FRAME_BYTES + key.len() + bytes as usize;
            let partial = Input::Partial { total, before: timestamp.since(earliest), after: latest.since(timestamp) };
            let meta = Meta { key: Some(&key), timestamp, watermark, origin: None };
            // A total that cannot be sent has no one record to blame, so its records are taken again one by one.
            next.push(partial, &meta, effects).inspect_err(|_| effects.taint())?;
        }
        self.trial.judge();
        Ok(())
    }
}

impl<T: 'static, A: Aggregate<T>, G: Fn(Timestamp, Timestamp) -> Option<Group>> Push<T> for Combiner<T, A, G> {
    #[inline]
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        let combines = self.gathered.trial.pause == 0 && !effects.is_careful();
        let Some(group) = combines.then(|| (self.group)(meta.timestamp, meta.watermark)).flatten() else {
            self.gathered.trial.pause = self.gathered.trial.pause.saturating_sub(1);
            return self.next.push(Input::Record(record), meta, effects);
        };
        effects.gathered = true;
        let is_full = guard(&self.name, || self.gathered.add(&record, group, meta).map_err(Error::from_callback))?;
        if is_full { self.seal(effects) } else { Ok(()) }
    }
}

impl<T: 'static, A: Aggregate<T>, G> Step for Combiner<T, A, G> {
    fn take_due(&mut self, _: Timestamp, _: Timestamp, _: &mut Store) -> Result<bool> {
        Ok(false)
    }

    /// No step asks a stateless one.
    fn watermark(&self) -> Timestamp {
        Timestamp::MIN
    }

    fn next_timer(&self) -> Timestamp {
        Timestamp::MAX
    }

    fn seal(&mut self, effects: &mut Effects) -> Result<()> {
        self.gathered.flush(&mut self.next, effects)
    }
}

//! Decodes a topic's messages, checks them, and keeps the partition's watermark.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::{Downstream, Intake, Meta, ShowKeys, guard};
use crate::error::with_sources;
use crate::graph::{Role, Wiring};
use crate::log::{Message, Messages};
use crate::runtime::{Effects, Place};
use crate::time::{PartitionWatermark, Timing};
use crate::{BoxError, Error, ErrorKind, Job, Key, KeyedStream, Partitioner, Result, Source, Stream, Timestamp};

impl Job {
    /// Reads a topic.
    ///
    /// ```
    /// # fn read(job: &tidegate::Job, topic: tidegate::Source<String>) -> tidegate::Stream<String> {
    /// job.source("read-lines", topic)
    /// # }
    /// ```
    #[track_caller]
    pub fn source<T: 'static>(&self, name: &str, source: Source<T>) -> Stream<T> {
        self.add_source::<(), T, _>(name, source, false)
    }

    /// Reads a topic that is already partitioned by its messages' keys, so that no shuffle is needed.
    ///
    /// A message without a key of type `K`, or in another partition than the source's
    /// [`partitioner`](Source::partitioner) would choose, is a bad record: it would split its key's state in two.
    ///
    /// ```
    /// # use tidegate::{Job, KeyedStream, Source};
    /// # fn read(job: &Job, topic: Source<String>) -> KeyedStream<String, String> {
    /// job.keyed_source::<String, _>("read-pages-by-user", topic)
    /// # }
    /// ```
    #[track_caller]
    pub fn keyed_source<K: Key, T: 'static>(&self, name: &str, source: Source<T>) -> KeyedStream<K, T> {
        self.add_source::<K, T, _>(name, source, true)
    }

    #[track_caller]
    fn add_source<K: Key, T: 'static, M>(&self, name: &str, source: Source<T>, keyed: bool) -> Stream<T, M> {
        let placement = if keyed { source.spec.partitioner } else { Partitioner::default() };
        let role = Role::Source { spec: source.spec.clone() };
        let source = Arc::new(source);
        let build = move |wiring: &mut Wiring<'_>| {
            let (name, settings) = (wiring.name(), &wiring.deployment.settings);
            let configured = settings.sources.get(&name).and_then(|source| source.out_of_order);
            let margin = settings.records.time_margin;
            let read = Read::<K, T> {
                name,
                source: source.clone(),
                partition: wiring.task.partition,
                keyed_over: keyed.then(|| wiring.partitions()),
                future_margin: wiring.deployment.plan.is_timed(wiring.id).then_some(margin),
                watermark: PartitionWatermark::new(configured.unwrap_or(source.spec.out_of_order), margin),
                next: wiring.output(0),
                key: PhantomData,
            };
            wiring.add_intake(read);
            Ok(())
        };
        let node = self.graph.borrow_mut().add(name, role, Vec::new(), 1, Box::new(build));
        Stream::new(self.graph.clone(), node, placement)
    }
}

struct Read<K, T> {
    name: Arc<str>,
    source: Arc<Source<T>>,
    partition: u32,
    /// The topic's partition count, if its keys' placement is relied on.
    keyed_over: Option<u32>,
    /// How far past the wall clock a record may be dated, if any step depends on event time.
    future_margin: Option<Duration>,
    watermark: PartitionWatermark,
    next: Downstream<T>,
    key: PhantomData<K>,
}

impl<K: Key, T> Intake for Read<K, T> {
    fn receive(&mut self, message: &Message<'_>, effects: &mut Effects) -> Result<Timestamp> {
        let source = &*self.source;
        if message.value.is_none() && source.spec.skip_tombstones {
            return Ok(self.watermark.current());
        }
        let origin = Some(Place { topic: &source.spec.topic, partition: self.partition, offset: message.offset });
        effects.attempt(message, origin, |effects| {
            guard(&self.name, || {
                if let Some(partitions) = self.keyed_over {
                    check_key::<K>(message.key, source.spec.partitioner, self.partition, partitions)?;
                }
                let record = (source.decode)(message).map_err(|error| undecodable(message, &error))?;
                let timestamp = source.event_time.as_ref().and_then(|time| time(&record)).or(message.timestamp);
                let in_time = |time: Timestamp| Some(time.max(self.watermark.current().next()));
                let timestamp = match source.spec.timing {
                    Timing::Event => timestamp,
                    Timing::Ingestion => in_time(timestamp.unwrap_or(effects.wall)),
                    Timing::Processing => in_time(effects.wall),
                };
                let timestamp = match self.future_margin {
                    Some(margin) => check_time(timestamp, effects.wall + margin)?,
                    None => timestamp.unwrap_or(effects.wall),
                };
                let meta = Meta { key: message.key, timestamp, watermark: self.watermark.current(), origin };
                self.next.push(record, &meta, effects)?;
                // Only now, so that a bad record leaves the watermark alone.
                self.watermark.observe(timestamp);
                Ok(())
            })
        })?;
        Ok(self.watermark.current())
    }

    fn keys(&self, batch: &Messages, show: ShowKeys<'_>) -> Result<()> {
        self.keyed_over.map_or(Ok(()), |_| show(&mut batch.iter().filter_map(|message| message.key)))
    }

    fn watermark(&self) -> Timestamp {
        self.watermark.current()
    }

    fn raise_watermark(&mut self, to: Timestamp) {
        self.watermark.raise(to);
    }

    fn save(&self) -> Vec<i64> {
        self.watermark.save()
    }

    fn load(&mut self, saved: &[i64]) {
        self.watermark.load(saved);
    }
}

#[cold]
fn bad_record(cause: std::fmt::Arguments<'_>, remedy: &str) -> Error {
    Error::new(ErrorKind::BadRecord, cause).with_remedy(remedy)
}

#[cold]
fn undecodable(message: &Message<'_>, error: &BoxError) -> Error {
    let remedy = match message.value {
        Some(_) => "check the source's codec and record type",
        None => "read the source with `.records()` or `.skip_tombstones()`",
    };
    bad_record(format_args!("the record cannot be decoded: {}", with_sources(&**error)), remedy)
}

#[inline]
fn check_key<K: Key>(key: Option<&[u8]>, partitioner: Partitioner, partition: u32, partitions: u32) -> Result<()> {
    const REMEDY: &str = "read the topic with `source` and then use `key_by`";
    let key = key.ok_or_else(|| bad_record(format_args!("the record has no key, but its source is keyed"), REMEDY))?;
    K::check(key).map_err(|error| {
        let remedy = format!("give `keyed_source` the keys' real type, or {REMEDY}");
        bad_record(format_args!("the record's key cannot be read as {}: {error}", K::name()), &remedy)
    })?;
    match partitioner.partition(key, partitions) {
        expected if expected == partition => Ok(()),
        expected => Err(bad_record(
            format_args!("the record is misplaced: {} puts its key in partition {expected}", partitioner.name()),
            &format!("declare the producer's partitioner with `.partitioner(..)`, or {REMEDY}"),
        )),
    }
}

#[inline]
fn check_time(timestamp: Option<Timestamp>, latest: Timestamp) -> Result<Timestamp> {
    match timestamp {
        Some(timestamp) if timestamp <= latest => Ok(timestamp),
        Some(timestamp) => Err(bad_record(
            format_args!("the record is dated {timestamp}, which is too far in the future"),
            "check that the producer writes milliseconds and that its clock is right, or raise `records.time_margin`",
        )),
        None => Err(bad_record(
            format_args!("the record has no timestamp"),
            "take the time from the payload with `.event_time(..)`",
        )),
    }
}

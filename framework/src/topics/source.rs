use std::sync::Arc;
use std::time::Duration;

use super::{Header, Partitioner, Record};
use crate::log::{Log, Message};
use crate::time::Timing;
use crate::{BoxError, Codec, End, Start, Timestamp};

type Decode<T> = dyn Fn(&Message<'_>) -> Result<T, BoxError> + Send + Sync;
type EventTime<T> = dyn Fn(&T) -> Option<Timestamp> + Send + Sync;

/// A topic to read, and how. Hand it to [`Job::source`](crate::Job::source) or
/// [`Job::keyed_source`](crate::Job::keyed_source).
#[must_use]
pub struct Source<T> {
    pub(crate) spec: SourceSpec,
    pub(crate) decode: Box<Decode<T>>,
    pub(crate) event_time: Option<Box<EventTime<T>>>,
}

/// What the runtime knows of a source, whatever its records' type.
#[derive(Clone)]
pub(crate) struct SourceSpec {
    pub log: Arc<dyn Log>,
    pub topic: String,
    pub start: Start,
    pub end: Option<End>,
    pub timing: Timing,
    pub out_of_order: Duration,
    pub idle_after: Option<Duration>,
    pub partitioner: Partitioner,
    pub skip_tombstones: bool,
}

impl<T: 'static> Source<T> {
    /// Reads `topic` from `log`. Connectors call this.
    pub fn new(log: Arc<dyn Log>, topic: impl Into<String>, codec: impl Codec<T>) -> Self {
        let spec = SourceSpec {
            log,
            topic: topic.into(),
            start: Start::Earliest,
            end: None,
            timing: Timing::Event,
            out_of_order: Duration::ZERO,
            idle_after: None,
            partitioner: Partitioner::default(),
            skip_tombstones: false,
        };
        let decode = move |message: &Message<'_>| codec.decode(message.value.ok_or("it is a tombstone")?);
        Self { spec, decode: Box::new(decode), event_time: None }
    }

    /// Where to start the first time that the job runs: by default, at the earliest offset. After that it always goes
    /// on from its last checkpoint.
    pub fn start(mut self, start: Start) -> Self {
        self.spec.start = start;
        self
    }

    /// Where to end, for a backfill. By default the source never does.
    pub fn end(mut self, end: End) -> Self {
        self.spec.end = Some(end);
        self
    }

    /// How much older than the latest record of its partition a record may be without being late. The default is zero.
    pub fn out_of_order(mut self, bound: Duration) -> Self {
        self.spec.out_of_order = bound;
        self
    }

    /// Takes event time from the payload instead of the message's timestamp.
    pub fn event_time(mut self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.event_time = Some(Box::new(move |record| Some(time(record))));
        self.spec.timing = Timing::Event;
        self
    }

    /// Dates each record by when it reached its partition: by the message's timestamp, raised where needed so that it is
    /// never late. A partition that has been read to its end follows the clock, as with an [`idle_after`](Self::idle_after)
    /// of one second.
    ///
    /// The broker sets that timestamp if the topic has `message.timestamp.type=LogAppendTime`, and else the producer does.
    pub fn ingestion_time(mut self) -> Self {
        (self.spec.timing, self.event_time) = (Timing::Ingestion, None);
        self
    }

    /// Dates each record by the wall clock as it is read, and lets the watermark follow that clock. No record is late,
    /// and one that is read again after a crash gets a new time.
    pub fn processing_time(mut self) -> Self {
        (self.spec.timing, self.event_time) = (Timing::Processing, None);
        self
    }

    /// Lets event time go on without a partition that has been read to its end and silent for this long. Its watermark
    /// then trails the wall clock by this much and [`out_of_order`](Self::out_of_order), so an older record that comes
    /// afterwards can be late. By default a silent partition holds time back.
    pub fn idle_after(mut self, silence: Duration) -> Self {
        self.spec.idle_after = Some(silence);
        self
    }

    /// How the topic's producers place keys, for a keyed source. The default is murmur2.
    pub fn partitioner(mut self, partitioner: Partitioner) -> Self {
        self.spec.partitioner = partitioner;
        self
    }

    /// Passes over messages without a value. Otherwise they are bad records, unless read with
    /// [`records`](Self::records).
    pub fn skip_tombstones(mut self) -> Self {
        self.spec.skip_tombstones = true;
        self
    }

    /// Reads whole messages: keys, headers, timestamps and tombstones too.
    pub fn records(self) -> Source<Record<T>> {
        let Self { spec, decode, event_time } = self;
        let decode = move |message: &Message<'_>| {
            Ok(Record {
                key: message.key.map(<[u8]>::to_vec),
                value: message.value.map(|_| decode(message)).transpose()?,
                headers: Header::unpack(message.headers),
                timestamp: message.timestamp,
            })
        };
        let event_time = event_time
            .map(|time| -> Box<EventTime<Record<T>>> { Box::new(move |record| record.value.as_ref().and_then(&time)) });
        Source { spec, decode: Box::new(decode), event_time }
    }
}

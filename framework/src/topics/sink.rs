use std::sync::Arc;

use super::{Header, Record};
use crate::log::{Log, Message, PackedHeaders};
use crate::{BoxError, Codec, Key, Timestamp};

type Fill<T> = dyn Fn(&T, &mut Draft) -> Result<(), BoxError> + Send + Sync;

/// A topic to write, and how. Hand it to [`Stream::sink`](crate::Stream::sink).
///
/// A message gets its record's key and event time. It is placed by murmur2 of its key, as Java's client would.
#[must_use]
pub struct Sink<T> {
    pub(crate) log: Arc<dyn Log>,
    pub(crate) topic: String,
    fill: Box<Fill<T>>,
}

/// A message in the making. Its buffers serve one record after another.
#[derive(Default)]
pub(crate) struct Draft {
    key: Vec<u8>,
    has_key: bool,
    value: Vec<u8>,
    has_value: bool,
    headers: Vec<u8>,
    timestamp: Option<Timestamp>,
}

impl Draft {
    fn new_key(&mut self) -> &mut Vec<u8> {
        self.has_key = true;
        self.key.clear();
        &mut self.key
    }
}

impl<T: 'static> Sink<T> {
    /// Writes `topic` in `log`. Connectors call this.
    pub fn new(log: Arc<dyn Log>, topic: impl Into<String>, codec: impl Codec<T>) -> Self {
        let fill = move |record: &T, draft: &mut Draft| {
            draft.has_value = true;
            codec.encode(record, &mut draft.value)
        };
        Self { log, topic: topic.into(), fill: Box::new(fill) }
    }

    /// Takes each message's key from its record, in place of the key that the record came with.
    pub fn key<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let Self { log, topic, fill } = self;
        let fill = move |record: &T, draft: &mut Draft| {
            key(record).encode(draft.new_key());
            fill(record, draft)
        };
        Self { log, topic, fill: Box::new(fill) }
    }

    /// Writes whole messages: keys, headers, timestamps and tombstones too. A [`Record`] without a key keeps the one
    /// that it came with.
    pub fn records(self) -> Sink<Record<T>> {
        let Self { log, topic, fill } = self;
        let fill = move |record: &Record<T>, draft: &mut Draft| {
            if let Some(key) = &record.key {
                draft.new_key().extend_from_slice(key);
            }
            Header::pack(&record.headers, &mut draft.headers);
            draft.timestamp = record.timestamp.or(draft.timestamp);
            record.value.iter().try_for_each(|value| fill(value, draft))
        };
        Sink { log, topic, fill: Box::new(fill) }
    }

    /// The message for a record that came with this key and event time.
    #[inline]
    pub(crate) fn message<'a>(
        &self,
        record: &T,
        key: Option<&'a [u8]>,
        timestamp: Timestamp,
        draft: &'a mut Draft,
    ) -> Result<Message<'a>, BoxError> {
        (draft.has_key, draft.has_value, draft.timestamp) = (false, false, Some(timestamp));
        draft.value.clear();
        draft.headers.clear();
        (self.fill)(record, draft)?;
        Ok(Message {
            offset: 0,
            // Kafka has no timestamps before the epoch.
            timestamp: draft.timestamp.filter(|time| time.as_millis() >= 0),
            key: if draft.has_key { Some(&draft.key) } else { key },
            value: draft.has_value.then_some(&draft.value),
            headers: PackedHeaders::from_packed(&draft.headers),
        })
    }
}

use crate::log::PackedHeaders;
use crate::{Key, Timestamp};

/// A whole message: see [`Source::records`](crate::Source::records) and [`Sink::records`](crate::Sink::records).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<T> {
    /// The key's bytes.
    pub key: Option<Vec<u8>>,
    /// The value; `None` is a tombstone.
    pub value: Option<T>,
    /// The headers, in order.
    pub headers: Vec<Header>,
    /// The message's timestamp. A record written without one gets its event time.
    pub timestamp: Option<Timestamp>,
}

/// One header of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Its name, which need not be unique.
    pub name: String,
    /// Its value.
    pub value: Option<Vec<u8>>,
}

impl<T> Record<T> {
    /// A record with this value, and no key or headers.
    pub fn new(value: T) -> Self {
        Self { key: None, value: Some(value), headers: Vec::new(), timestamp: None }
    }

    /// A record that deletes `key` from a compacted topic.
    pub fn tombstone(key: &impl Key) -> Self {
        Self { key: None, value: None, headers: Vec::new(), timestamp: None }.with_key(key)
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(mut self, key: &impl Key) -> Self {
        key.encode(self.key.insert(Vec::new()));
        self
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push(Header { name: name.into(), value: Some(value.into()) });
        self
    }

    /// Sets the timestamp.
    #[must_use]
    pub fn with_timestamp(self, timestamp: Timestamp) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.name == name)?.value.as_deref()
    }
}

impl Header {
    pub(crate) fn unpack(packed: PackedHeaders<'_>) -> Vec<Self> {
        let own = |(name, value): (&[u8], Option<&[u8]>)| Self {
            name: String::from_utf8_lossy(name).into_owned(),
            value: value.map(<[u8]>::to_vec),
        };
        packed.iter().map(own).collect()
    }

    pub(crate) fn pack<'a>(headers: &[Self], buffer: &'a mut Vec<u8>) -> PackedHeaders<'a> {
        PackedHeaders::pack(headers.iter().map(|header| (header.name.as_bytes(), header.value.as_deref())), buffer)
    }
}

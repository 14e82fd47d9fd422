//! Messages packed into one allocation, as they pass between a log and a task in both directions.

use crate::Timestamp;

/// One message, borrowed from a [`Messages`] or from a client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    /// Its offset. Only messages that were read have one.
    pub offset: u64,
    /// Its timestamp. Without one, the log stamps a message as it is written.
    pub timestamp: Option<Timestamp>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value; `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: PackedHeaders<'a>,
}

impl Message<'_> {
    /// The bytes of its key, value and headers.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.size()
    }
}

/// A message's headers, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PackedHeaders<'a>(&'a [u8]);

const ABSENT: u32 = u32::MAX;

fn length_of(part: Option<&[u8]>) -> u32 {
    part.map_or(ABSENT, |bytes| bytes.len() as u32)
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], length: u32) -> Option<&'a [u8]> {
    if length == ABSENT { None } else { bytes.split_off(..length as usize) }
}

impl<'a> PackedHeaders<'a> {
    /// Packs headers into `buffer`, replacing what it held.
    pub fn pack<'h>(headers: impl IntoIterator<Item = (&'h [u8], Option<&'h [u8]>)>, buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        for part in headers.into_iter().flat_map(|(name, value)| [Some(name), value]) {
            buffer.extend_from_slice(&length_of(part).to_le_bytes());
            buffer.extend_from_slice(part.unwrap_or_default());
        }
        Self(buffer)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each header's name and value.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut rest = self.0;
        let mut part = move || {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            Some(take(&mut rest, length))
        };
        std::iter::from_fn(move || Some((part()??, part()?)))
    }

    /// Headers that [`pack`](Self::pack) has written into `bytes`.
    pub(crate) fn from_packed(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }
}

/// A run of messages for one partition.
#[derive(Clone, Debug, Default)]
pub struct Messages {
    bytes: Vec<u8>,
    frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug)]
struct Frame {
    offset: u64,
    /// `Timestamp::MIN` stands for none.
    timestamp: Timestamp,
    start: usize,
    key: u32,
    value: u32,
    headers: u32,
}

impl Messages {
    /// None yet, with room for this many bytes of keys, values and headers.
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), frames: Vec::new() }
    }

    /// Lengthens the value of the last message, which must have a value and no headers.
    #[inline]
    pub(crate) fn extend_last(&mut self, more: &[u8]) {
        self.frames.last_mut().expect("there is a message to extend").value += more.len() as u32;
        self.bytes.extend_from_slice(more);
    }

    /// Takes back an [`extend_last`](Self::extend_last) of this many bytes.
    pub(crate) fn shorten_last(&mut self, bytes: usize) {
        self.frames.last_mut().expect("there is a message to shorten").value -= bytes as u32;
        self.bytes.truncate(self.bytes.len() - bytes);
    }

    /// Appends a copy of a message.
    #[inline]
    pub fn push(&mut self, message: Message<'_>) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(message.key.unwrap_or_default());
        self.bytes.extend_from_slice(message.value.unwrap_or_default());
        if !message.headers.is_empty() {
            self.bytes.extend_from_slice(message.headers.0);
        }
        self.frames.push(Frame {
            offset: message.offset,
            timestamp: message.timestamp.unwrap_or(Timestamp::MIN),
            start,
            key: length_of(message.key),
            value: length_of(message.value),
            headers: message.headers.size() as u32,
        });
    }

    /// The message at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Message<'_>> {
        self.frames.get(index).map(|frame| self.open(frame))
    }

    /// All messages, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Message<'_>> + DoubleEndedIterator {
        self.frames.iter().map(|frame| self.open(frame))
    }

    #[inline]
    fn open(&self, frame: &Frame) -> Message<'_> {
        let mut rest = &self.bytes[frame.start..];
        Message {
            offset: frame.offset,
            timestamp: (frame.timestamp != Timestamp::MIN).then_some(frame.timestamp),
            key: take(&mut rest, frame.key),
            value: take(&mut rest, frame.value),
            headers: PackedHeaders(&rest[..frame.headers as usize]),
        }
    }

    /// How many messages there are.
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// The bytes that they take in memory.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.frames.len() * size_of::<Frame>()
    }

    /// Keeps only the first `len` messages.
    pub fn truncate(&mut self, len: usize) {
        if let Some(frame) = self.frames.get(len) {
            self.bytes.truncate(frame.start);
            self.frames.truncate(len);
        }
    }

    /// Removes all messages and keeps the allocation.
    pub fn clear(&mut self) {
        self.truncate(0);
    }
}

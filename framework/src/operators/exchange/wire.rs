//! The format of a shuffle's messages. The client's cost is for each message, so one holds many frames.
//!
//! A message's key is the format (1 byte), the sending task's partition (4, big-endian), and the topic that its records
//! were read from. Its value is a run of frames, each a byte of flags and then varints:
//!
//! - a watermark: the time;
//! - a record: its time, its lead over its source's watermark, its origin's partition and offset if it has one, its key
//!   if it has one, and its value. Bytes come after their length.

use prost::encoding::{decode_varint, encode_varint};

use crate::operators::Meta;
use crate::runtime::Place;
use crate::{Error, ErrorKind, Result, Timestamp};

const FORMAT: u8 = 1;

const IS_WATERMARK: u8 = 1;
const HAS_ORIGIN: u8 = 2;
const HAS_KEY: u8 = 4;

/// The key of the messages that a task sends.
pub(super) struct Envelope(Vec<u8>);

impl Envelope {
    const TOPIC: usize = 5;

    pub fn new(sender: u32) -> Self {
        Self([FORMAT].into_iter().chain(sender.to_be_bytes()).collect())
    }

    #[inline]
    pub fn for_origin(&mut self, origin: Option<Place<'_>>) -> &[u8] {
        if let Some(Place { topic, .. }) = origin.filter(|origin| origin.topic.as_bytes() != &self.0[Self::TOPIC..]) {
            self.0.splice(Self::TOPIC.., topic.bytes());
        }
        &self.0
    }
}

pub(super) fn write_watermark(watermark: Timestamp, out: &mut Vec<u8>) {
    out.push(IS_WATERMARK);
    write_signed(watermark.as_millis(), out);
}

#[inline]
pub(super) fn write_record(meta: &Meta<'_>, value: &[u8], out: &mut Vec<u8>) {
    out.push(meta.origin.map_or(0, |_| HAS_ORIGIN) | meta.key.map_or(0, |_| HAS_KEY));
    write_signed(meta.timestamp.as_millis(), out);
    write_signed(meta.timestamp.as_millis().wrapping_sub(meta.watermark.as_millis()), out);
    if let Some(origin) = meta.origin {
        encode_varint(origin.partition.into(), out);
        encode_varint(origin.offset, out);
    }
    for bytes in meta.key.into_iter().chain([value]) {
        encode_varint(bytes.len() as u64, out);
        out.extend_from_slice(bytes);
    }
}

#[inline]
fn write_signed(number: i64, out: &mut Vec<u8>) {
    encode_varint((number << 1 ^ number >> 63).cast_unsigned(), out);
}

pub(super) enum Frame<'a> {
    Watermark(Timestamp),
    Record(Meta<'a>, &'a [u8]),
}

/// The frames of one message.
pub(super) struct Pack<'a> {
    pub sender: u32,
    topic: &'a str,
    rest: &'a [u8],
}

impl<'a> Pack<'a> {
    pub fn open(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Result<Self> {
        let ([FORMAT, sender @ ..], topic) = key.and_then(<[u8]>::split_first_chunk::<5>).ok_or_else(foreign)? else {
            return Err(foreign());
        };
        let topic = str::from_utf8(topic).map_err(|_| foreign())?;
        Ok(Self { sender: u32::from_be_bytes(*sender), topic, rest: value.unwrap_or_default() })
    }

    #[inline]
    fn frame(&mut self, flags: u8) -> Option<Frame<'a>> {
        let time = self.signed()?;
        let timestamp = Timestamp::from_millis(time);
        if flags & IS_WATERMARK != 0 {
            return Some(Frame::Watermark(timestamp));
        }
        let watermark = Timestamp::from_millis(time.wrapping_sub(self.signed()?));
        let mut meta = Meta { key: None, timestamp, watermark, origin: None };
        if flags & HAS_ORIGIN != 0 {
            meta.origin = Some(Place { topic: self.topic, partition: self.number()? as u32, offset: self.number()? });
        }
        if flags & HAS_KEY != 0 {
            meta.key = Some(self.bytes()?);
        }
        Some(Frame::Record(meta, self.bytes()?))
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        decode_varint(&mut self.rest).ok()
    }

    #[inline]
    fn signed(&mut self) -> Option<i64> {
        self.number().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?.try_into().ok()?;
        self.rest.split_off(..length)
    }
}

impl<'a> Iterator for Pack<'a> {
    type Item = Result<Frame<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let flags = *self.rest.split_off_first()?;
        Some(self.frame(flags).ok_or_else(foreign))
    }
}

#[cold]
pub(super) fn foreign() -> Error {
    Error::new(ErrorKind::Incompatible, "a message in a shuffle topic is damaged, or not in this build's format")
        .with_remedy("run the build that wrote it, and let nothing else write to the job's own topics")
}

//! How an entry is cut into messages.
//!
//! The header and each chunk of rows is a block, compressed if that pays and split over as many messages as it needs. A
//! message's key is its writer's transactional id. Its value is, with big-endian numbers:
//!
//! | format: 1 | CRC-32 of the rest: 4 | number: 8 | nonce: 8 | part: 4 | flags: 1 | payload |

use std::borrow::Cow;

use prost::Message as _;

use super::{CheckpointId, Header, broken};
use crate::log::{Message, Messages};
use crate::{Error, ErrorKind, Result};

const FORMAT: u8 = 1;
const PREFIX: usize = 26;

const COMPRESSED: u8 = 1;
const ENDS_BLOCK: u8 = 2;
const ENDS_ENTRY: u8 = 4;

/// LZ4 cannot do better, so a larger claim is damage.
const MAX_RATIO: usize = 255;

pub(crate) fn write_entry(header: &Header, chunks: Vec<Vec<u8>>, writer: &str, max_message: usize) -> Messages {
    let room = max_message.saturating_sub(PREFIX + writer.len()).max(1);
    let blocks = chunks.len() + 1;
    let mut entry = Messages::with_capacity(chunks.iter().map(|chunk| chunk.len() + 512).sum());
    for (index, block) in std::iter::once(header.encode_to_vec()).chain(chunks).enumerate() {
        let (block, compressed) = compress(block);
        let pieces = block.len().div_ceil(room).max(1);
        for piece in 0..pieces {
            let payload = &block[piece * room..block.len().min((piece + 1) * room)];
            let ends = match (piece + 1 == pieces, index + 1 == blocks) {
                (false, _) => 0,
                (true, false) => ENDS_BLOCK,
                (true, true) => ENDS_BLOCK | ENDS_ENTRY,
            };
            let prefix = prefix(header.id(), entry.len() as u32, compressed | ends, payload);
            entry.push(Message { key: Some(writer.as_bytes()), value: Some(&prefix), ..Message::default() });
            entry.extend_last(payload);
        }
    }
    entry
}

/// A sample tells whether the block is worth the time, since random values gain nothing.
fn compress(block: Vec<u8>) -> (Vec<u8>, u8) {
    let sample = &block[..block.len().min(8 << 10)];
    if sample.len() >= 512 && lz4_flex::compress(sample).len() * 3 < sample.len() * 2 {
        (lz4_flex::compress_prepend_size(&block), COMPRESSED)
    } else {
        (block, 0)
    }
}

fn prefix(id: CheckpointId, part: u32, flags: u8, payload: &[u8]) -> [u8; PREFIX] {
    let mut prefix = [FORMAT; PREFIX];
    prefix[5..13].copy_from_slice(&id.number.to_be_bytes());
    prefix[13..21].copy_from_slice(&id.nonce.to_be_bytes());
    prefix[21..25].copy_from_slice(&part.to_be_bytes());
    prefix[25] = flags;
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&prefix[5..]);
    checksum.update(payload);
    prefix[1..5].copy_from_slice(&checksum.finalize().to_be_bytes());
    prefix
}

struct Frame<'a> {
    id: CheckpointId,
    part: u32,
    flags: u8,
    payload: &'a [u8],
}

impl<'a> Frame<'a> {
    fn parse(value: &'a [u8]) -> Result<Self> {
        let Some((head, payload)) = value.split_first_chunk::<PREFIX>() else {
            return Err(broken("a journal message is cut short"));
        };
        if head[0] != FORMAT {
            return Err(Error::new(ErrorKind::Incompatible, format_args!("the journal has format {}", head[0]))
                .with_remedy("run the newer build that wrote it"));
        }
        let number = |at: std::ops::Range<usize>| head[at].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let id = CheckpointId { number: number(5..13), nonce: number(13..21) };
        let frame = Self { id, part: number(21..25) as u32, flags: head[25], payload };
        match prefix(id, frame.part, frame.flags, payload) == *head {
            true => Ok(frame),
            false => Err(broken("a journal message fails its checksum")),
        }
    }
}

/// A part of an entry.
pub(crate) enum Block<'a> {
    Header(Box<Header>),
    Rows(Cow<'a, [u8]>),
}

/// Puts blocks together again from a journal's messages.
#[derive(Default)]
pub(crate) struct EntryReader {
    /// The entry being read, and its next part.
    within: Option<(CheckpointId, u32)>,
    has_header: bool,
    pieces: Vec<u8>,
}

impl EntryReader {
    /// Takes the next message's value, and returns the block that it completes.
    pub fn read<'a>(&mut self, value: &'a [u8]) -> Result<Option<Block<'a>>> {
        let frame = Frame::parse(value)?;
        if self.within.unwrap_or((frame.id, 0)) != (frame.id, frame.part) {
            return Err(broken(format_args!("a part of checkpoint {} is missing from the journal", frame.id.number)));
        }
        self.within = (frame.flags & ENDS_ENTRY == 0).then_some((frame.id, frame.part.wrapping_add(1)));
        if frame.flags & ENDS_BLOCK == 0 {
            self.pieces.extend_from_slice(frame.payload);
            return Ok(None);
        }
        let mut block = Cow::Borrowed(frame.payload);
        if !self.pieces.is_empty() {
            self.pieces.extend_from_slice(frame.payload);
            block = Cow::Owned(std::mem::take(&mut self.pieces));
        }
        if frame.flags & COMPRESSED != 0 {
            block = Cow::Owned(decompress(&block).ok_or_else(|| broken("a journal entry cannot be decompressed"))?);
        }
        if std::mem::replace(&mut self.has_header, self.within.is_some()) {
            return Ok(Some(Block::Rows(block)));
        }
        let header = Header::decode(&*block).ok().filter(|header| header.id() == frame.id && header.is_sound());
        let header = header.ok_or_else(|| broken("a journal entry's header cannot be read"))?;
        Ok(Some(Block::Header(Box::new(header))))
    }

    /// Whether the last message ended an entry.
    pub fn is_between_entries(&self) -> bool {
        self.within.is_none()
    }
}

pub(crate) fn decompress(block: &[u8]) -> Option<Vec<u8>> {
    let (size, rest) = lz4_flex::block::uncompressed_size(block).ok()?;
    (size <= rest.len() * MAX_RATIO).then(|| lz4_flex::decompress(rest, size).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(random: &mut fastrand::Rng) -> (Header, Vec<Vec<u8>>, Messages) {
        let header = Header { number: random.u64(..), nonce: random.u64(..), ..Header::default() };
        let chunks: Vec<Vec<u8>> = (0..random.usize(..4))
            .map(|_| {
                let most = *random.choice(&[0, 255]).unwrap();
                (0..random.usize(..5_000)).map(|_| random.u8(..=most)).collect()
            })
            .collect();
        let limit = random.usize(40..3_000);
        let messages = write_entry(&header, chunks.clone(), "worker", limit);
        assert!(messages.iter().all(|message| message.size() <= limit));
        (header, chunks, messages)
    }

    #[test]
    fn entries_come_back_whole() {
        let (mut random, mut reader) = (fastrand::Rng::with_seed(1), EntryReader::default());
        for _ in 0..200 {
            let (header, chunks, messages) = entry(&mut random);
            let (mut headers, mut rows) = (Vec::new(), Vec::new());
            for message in messages.iter() {
                match reader.read(message.value.unwrap()).unwrap() {
                    Some(Block::Header(header)) => headers.push(*header),
                    Some(Block::Rows(chunk)) => rows.push(chunk.into_owned()),
                    None => {}
                }
            }
            assert_eq!((headers, rows), (vec![header], chunks));
            assert!(reader.is_between_entries());
        }
    }

    #[test]
    fn damage_is_noticed() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut values: Vec<_> =
                entry(&mut random).2.iter().map(|message| message.value.unwrap().to_vec()).collect();
            let victim = random.usize(..values.len());
            let at = random.usize(..values[victim].len());
            match random.u8(..3) {
                0 => values[victim][at] ^= random.u8(1..),
                1 => values[victim].truncate(at),
                _ if victim + 1 < values.len() => drop(values.remove(victim)),
                _ => continue,
            }
            let mut reader = EntryReader::default();
            assert!(values.iter().any(|value| reader.read(value).is_err()));
        }
    }
}

//! What a remote snapshot consists of, and how its objects are named.

use std::fmt;

use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::runtime::snapshots::{Label, checksummed, unchecksummed};

const FORMAT: u32 = 1;

/// Names an upload: its checkpoint's number, and the nonce of the owner that made it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub(crate) struct Name {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(fixed64, tag = "2")]
    pub nonce: u64,
}

/// Lists a snapshot's files. It is stored with a CRC-32 after it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Index {
    #[prost(uint32, tag = "1")]
    format: u32,
    #[prost(message, required, tag = "2")]
    pub label: Label,
    #[prost(message, repeated, tag = "3")]
    pub(super) files: Vec<StoredFile>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredFile {
    /// Relative to the snapshot's directory.
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(message, repeated, tag = "2")]
    pub pieces: Vec<Piece>,
}

/// A run of a file's bytes, stored as one object.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub(super) struct Piece {
    /// The upload that wrote it.
    #[prost(message, required, tag = "1")]
    pub origin: Name,
    #[prost(message, required, tag = "2")]
    pub content: Content,
}

/// Tells runs of bytes apart. File names cannot, as they repeat between restored copies of a store.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub(super) struct Content {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    #[prost(fixed64, tag = "2")]
    pub hash: u64,
}

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, hash: xxh3_64(bytes) }
    }
}

impl Index {
    pub(super) fn new(label: Label, files: Vec<StoredFile>) -> Self {
        Self { format: FORMAT, label, files }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        checksummed(self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let stays_inside = |file: &StoredFile| file.path.split('/').all(|part| !["", ".", ".."].contains(&part));
        unchecksummed::<Self>(bytes).filter(|index| index.format == FORMAT && index.files.iter().all(stays_inside))
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.files.iter().flat_map(|file| &file.pieces).copied()
    }

    pub fn bytes(&self) -> u64 {
        self.pieces().fold(0, |sum, piece| sum.saturating_add(piece.content.size))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}-{:016x}", self.number, self.nonce)
    }
}

impl Name {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (number, nonce) = text.split_once('-')?;
        Some(Self { number: number.parse().ok()?, nonce: u64::from_str_radix(nonce, 16).ok()? })
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.origin, self.content.hash)
    }
}

impl Piece {
    pub fn parse(text: &str, size: u64) -> Option<Self> {
        let (origin, hash) = text.rsplit_once('-')?;
        let content = Content { size, hash: u64::from_str_radix(hash, 16).ok()? };
        Some(Self { origin: Name::parse(origin)?, content })
    }
}

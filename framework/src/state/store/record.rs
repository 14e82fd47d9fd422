//! How a change is laid out in journals and write buffers.
//!
//! A record is a varint of the key's length and an operation, then the key. A put goes on with a varint of the value's
//! length, and the value.

use crate::state::backend::Change;
use crate::{Error, ErrorKind};

const PUT: usize = 0;
const DELETE: usize = 1;
const DELETE_PREFIX: usize = 2;

/// The most bytes that a record adds to its key and value.
pub const OVERHEAD: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Row(Change<'a>),
    /// Deletes every row whose key starts with these bytes.
    DeletePrefix(&'a [u8]),
}

#[inline]
pub fn write(record: Record<'_>, out: &mut Vec<u8>) {
    let (operation, key, value) = match record {
        Record::Row((key, value)) => (if value.is_some() { PUT } else { DELETE }, key, value),
        Record::DeletePrefix(prefix) => (DELETE_PREFIX, prefix, None),
    };
    write_varint(key.len() << 2 | operation, out);
    out.extend_from_slice(key);
    if let Some(value) = value {
        write_varint(value.len(), out);
        out.extend_from_slice(value);
    }
}

/// Takes one record off the front of `bytes`, unless they are damaged.
#[inline]
pub fn read<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let head = read_varint(bytes)?;
    let key = bytes.split_off(..head >> 2)?;
    match head & 3 {
        PUT => {
            let length = read_varint(bytes)?;
            Some(Record::Row((key, Some(bytes.split_off(..length)?))))
        }
        DELETE => Some(Record::Row((key, None))),
        DELETE_PREFIX => Some(Record::DeletePrefix(key)),
        _ => None,
    }
}

#[inline]
fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cold]
pub fn damaged() -> Error {
    Error::new(ErrorKind::DataLoss, "a stored row of state is damaged").with_remedy(
        "delete the state directory and restart; if the journal is damaged too, start a new job from a savepoint",
    )
}

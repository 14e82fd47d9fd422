//! The parts that built-in operators put around what the user's codecs write.

use prost::encoding::{decode_varint, encode_varint};

use crate::{BoxError, Timestamp};

#[inline]
pub(crate) fn write_number(number: u64, out: &mut Vec<u8>) {
    encode_varint(number, out);
}

#[inline]
pub(crate) fn read_number(bytes: &mut &[u8]) -> Result<u64, BoxError> {
    Ok(decode_varint(bytes)?)
}

pub(crate) fn write_time(time: Timestamp, out: &mut Vec<u8>) {
    write_number(time.as_millis().cast_unsigned(), out);
}

pub(crate) fn read_time(bytes: &mut &[u8]) -> Result<Timestamp, BoxError> {
    Ok(Timestamp::from_millis(read_number(bytes)?.cast_signed()))
}

pub(crate) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_number(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

pub(crate) fn read_bytes<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], BoxError> {
    let length = read_number(bytes)?.try_into()?;
    Ok(bytes.split_off(..length).ok_or("the value ends early")?)
}

//! How records, state and keys become bytes.
//!
//! Codecs are values, so one type can be stored in several ways, and one codec serves records and state alike.

mod finite;
mod json;
mod key;
mod plain;
mod protobuf;
pub(crate) mod varint;

pub use json::Json;
pub use key::Key;
pub use plain::{Bytes, Text};
pub use protobuf::Protobuf;

use crate::BoxError;

/// Turns values of `T` into bytes and back.
pub trait Codec<T>: Send + Sync + 'static {
    /// Names the encoding. A job refuses to read state with a codec of another name than the one that wrote it.
    fn name(&self) -> &str;

    /// Appends the value's bytes to `out`.
    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError>;

    /// Reads a value from all of `bytes`.
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError>;

    /// Fails if `bytes`, which `value` was decoded from, hold fields that `value` lacks. It is asked of state that
    /// another build may have written, since writing the value back would erase those fields.
    fn check_nothing_dropped(&self, _value: &T, _bytes: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<T, C: Codec<T> + ?Sized> Codec<T> for std::sync::Arc<C> {
    fn name(&self) -> &str {
        (**self).name()
    }

    #[inline]
    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        (**self).encode(value, out)
    }

    #[inline]
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        (**self).decode(bytes)
    }

    fn check_nothing_dropped(&self, value: &T, bytes: &[u8]) -> Result<(), BoxError> {
        (**self).check_nothing_dropped(value, bytes)
    }
}

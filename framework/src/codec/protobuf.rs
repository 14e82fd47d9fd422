use super::Codec;
use crate::BoxError;

/// Protobuf, for any prost message.
#[derive(Clone, Copy, Debug)]
pub struct Protobuf;

impl<T: prost::Message + Default> Codec<T> for Protobuf {
    fn name(&self) -> &str {
        "protobuf"
    }

    #[inline]
    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        // `Message::encode` would walk the value twice, to check for room that a `Vec` always has.
        value.encode_raw(out);
        Ok(())
    }

    #[inline]
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        Ok(T::decode(bytes)?)
    }

    fn check_nothing_dropped(&self, value: &T, bytes: &[u8]) -> Result<(), BoxError> {
        match bytes.len().saturating_sub(value.encoded_len()) {
            0 => Ok(()),
            dropped => Err(format!("{dropped} of its bytes are in fields that this build would drop").into()),
        }
    }
}

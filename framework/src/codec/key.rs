use crate::BoxError;

/// A type whose values can key a stream. Routing and stored state depend on its bytes, so they must never change.
///
/// Text is UTF-8 and integers are big-endian two's complement, as Java's serializers write them. A tuple is its
/// parts in order, each but the last behind a four-byte length.
pub trait Key: Clone + Send + 'static {
    /// Names the encoding. A job refuses to read state with keys of another name than those that wrote it.
    fn name() -> String;

    /// Appends the key's bytes to `out`. Equal keys give equal bytes, and others give different ones.
    fn encode(&self, out: &mut Vec<u8>);

    /// Reads a key from all of `bytes`.
    fn decode(bytes: &[u8]) -> Result<Self, BoxError>;

    /// Fails where [`decode`](Self::decode) would. Override it if that can be told without building the key.
    fn check(bytes: &[u8]) -> Result<(), BoxError> {
        Self::decode(bytes).map(drop)
    }
}

impl Key for String {
    fn name() -> String {
        "text".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }

    #[inline]
    fn check(bytes: &[u8]) -> Result<(), BoxError> {
        if !bytes.is_ascii() {
            str::from_utf8(bytes)?;
        }
        Ok(())
    }
}

impl Key for Vec<u8> {
    fn name() -> String {
        "bytes".into()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
        Ok(bytes.to_vec())
    }

    fn check(_: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }
}

impl Key for () {
    fn name() -> String {
        "unit".into()
    }

    fn encode(&self, _: &mut Vec<u8>) {}

    fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
        exactly::<0>(bytes).map(drop)
    }
}

#[inline]
fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], BoxError> {
    bytes.try_into().map_err(|_| format!("the key has {} bytes, not {N}", bytes.len()).into())
}

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl Key for $integer {
            fn name() -> String {
                stringify!($integer).into()
            }

            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_be_bytes());
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
                exactly(bytes).map(Self::from_be_bytes)
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

fn encode_part(part: &impl Key, out: &mut Vec<u8>) {
    let start = out.len() + 4;
    out.resize(start, 0);
    part.encode(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn decode_part<K: Key>(bytes: &mut &[u8]) -> Result<K, BoxError> {
    let length = bytes.split_off(..4).ok_or("the key ends early")?;
    let length = u32::from_be_bytes(exactly(length)?) as usize;
    K::decode(bytes.split_off(..length).ok_or("the key ends early")?)
}

macro_rules! tuple_keys {
    ($($part:ident $index:tt),+; $last:ident $last_index:tt) => {
        impl<$($part: Key,)+ $last: Key> Key for ($($part,)+ $last) {
            fn name() -> String {
                format!("({})", [$($part::name(),)+ $last::name()].join(", "))
            }

            fn encode(&self, out: &mut Vec<u8>) {
                $(encode_part(&self.$index, out);)+
                self.$last_index.encode(out);
            }

            fn decode(mut bytes: &[u8]) -> Result<Self, BoxError> {
                Ok(($(decode_part::<$part>(&mut bytes)?,)+ $last::decode(bytes)?))
            }
        }
    };
}

tuple_keys!(A 0; B 1);
tuple_keys!(A 0, B 1; C 2);
tuple_keys!(A 0, B 1, C 2; D 3);

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(key: &impl Key) -> Vec<u8> {
        let mut out = Vec::new();
        key.encode(&mut out);
        out
    }

    #[test]
    fn encodings_are_stable() {
        assert_eq!(bytes(&"é".to_owned()), [0xC3, 0xA9]);
        assert_eq!(bytes(&-2_i32), [0xFF, 0xFF, 0xFF, 0xFE]);
        assert_eq!(bytes(&("a".to_owned(), 7_u16)), [0, 0, 0, 1, b'a', 0, 7]);
    }

    #[test]
    fn tuples_come_back_and_refuse_every_truncation() {
        let key = ("ab".to_owned(), vec![0_u8, 255], 9_u64);
        let encoded = bytes(&key);
        assert_eq!(<(String, Vec<u8>, u64)>::decode(&encoded).unwrap(), key);
        assert!((0..encoded.len()).all(|end| <(String, Vec<u8>, u64)>::check(&encoded[..end]).is_err()));
    }
}

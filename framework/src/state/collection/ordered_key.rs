use crate::Timestamp;

/// A type that can key a [`MapState`](crate::state::MapState). Its bytes sort as its values do, and must never change.
///
/// It is implemented for integers, `bool`, [`Timestamp`], `String`, `Vec<u8>`, and tuples of up to four of them.
pub trait OrderedKey: Ord + Clone + 'static {
    /// Names the encoding. A job refuses to read a map with keys of another name than those that wrote it.
    fn name() -> String;

    /// Appends at least one byte. No value's bytes may be the start of another's.
    fn write(&self, out: &mut Vec<u8>);

    /// Takes a value off the front of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl OrderedKey for $integer {
            fn name() -> String {
                stringify!($integer).into()
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                // Flipping the sign bit puts negative numbers first.
                out.extend_from_slice(&(self ^ Self::MIN).to_be_bytes());
            }

            #[inline]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_be_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?) ^ Self::MIN)
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl OrderedKey for bool {
    fn name() -> String {
        "bool".into()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        u8::read(bytes).map(|byte| byte != 0)
    }
}

impl OrderedKey for Timestamp {
    fn name() -> String {
        "timestamp".into()
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.as_millis().write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        i64::read(bytes).map(Self::from_millis)
    }
}

/// Writes `bytes` and then a zero. Zeros and ones among them become a one followed by that byte.
#[inline]
pub fn write_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    // Text has nothing to escape, and `min` finds that out many bytes at a time.
    if bytes.iter().copied().min() > Some(1) {
        out.extend_from_slice(bytes);
        return out.push(0);
    }
    for part in bytes.split_inclusive(|&byte| byte <= 1) {
        match part.split_last() {
            Some((&last @ ..=1, plain)) => out.extend(plain.iter().chain(&[1, last])),
            _ => out.extend_from_slice(part),
        }
    }
    out.push(0);
}

impl OrderedKey for Vec<u8> {
    fn name() -> String {
        "bytes".into()
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_terminated(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut value = Vec::new();
        loop {
            match u8::read(bytes)? {
                0 => return Some(value),
                1 => value.push(u8::read(bytes)?),
                byte => value.push(byte),
            }
        }
    }
}

impl OrderedKey for String {
    fn name() -> String {
        "text".into()
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_terminated(self.as_bytes(), out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Vec::read(bytes)?).ok()
    }
}

macro_rules! tuple_keys {
    ($($part:ident $index:tt),+) => {
        impl<$($part: OrderedKey),+> OrderedKey for ($($part,)+) {
            fn name() -> String {
                format!("({})", [$($part::name()),+].join(", "))
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$index.write(out);)+
            }

            #[inline]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::read(bytes)?,)+))
            }
        }
    };
}

tuple_keys!(A 0, B 1);
tuple_keys!(A 0, B 1, C 2);
tuple_keys!(A 0, B 1, C 2, D 3);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_sort_as_values_do_and_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key = || {
            let bytes: Vec<u8> = (0..random.usize(..4)).map(|_| [0, 1, 2, 255][random.usize(..4)]).collect();
            let key = (bytes, [i64::MIN, -1, 0, 1, i64::MAX][random.usize(..5)], random.u8(..));
            let mut written = Vec::new();
            key.write(&mut written);
            assert_eq!(OrderedKey::read(&mut &written[..]).as_ref(), Some(&key));
            (key, written)
        };
        for _ in 0..20_000 {
            let (a, b) = (key(), key());
            assert_eq!(a.0.cmp(&b.0), a.1.cmp(&b.1), "{a:?} {b:?}");
        }
    }
}

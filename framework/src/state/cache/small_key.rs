use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

const INLINE: usize = 30;

/// A key's bytes, with no allocation of their own unless they are long.
#[derive(Clone)]
pub enum SmallKey {
    Inline(u8, [u8; INLINE]),
    Boxed(Box<[u8]>),
}

impl SmallKey {
    pub const EMPTY: Self = Self::Inline(0, [0; INLINE]);

    /// The parts, one after another.
    #[inline]
    pub fn join<const N: usize>(parts: [&[u8]; N]) -> Self {
        if parts.iter().map(|part| part.len()).sum::<usize>() > INLINE {
            return Self::Boxed(parts.concat().into());
        }
        let (mut bytes, mut length) = ([0; INLINE], 0);
        for part in parts {
            bytes[length..length + part.len()].copy_from_slice(part);
            length += part.len();
        }
        Self::Inline(length as u8, bytes)
    }

    /// What a key of this length takes on the heap.
    pub fn heap_bytes(length: usize) -> usize {
        if length > INLINE { length.next_multiple_of(16) } else { 0 }
    }
}

impl Deref for SmallKey {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Boxed(bytes) => bytes,
        }
    }
}

impl PartialEq for SmallKey {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for SmallKey {}

impl Ord for SmallKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for SmallKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Borrow<[u8]> for SmallKey {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

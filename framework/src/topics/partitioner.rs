/// How a topic's producers choose a key's partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitioner {
    /// The default of Java's client, and what Tidegate itself writes with.
    #[default]
    Murmur2,
    /// The default of librdkafka, and so of Confluent's Python, Go and .NET clients.
    Crc32,
}

impl Partitioner {
    /// The partition of `key` in a topic with this many `partitions`.
    #[inline]
    pub fn partition(self, key: &[u8], partitions: u32) -> u32 {
        let hash = match self {
            Self::Murmur2 => murmur2(key) & 0x7fff_ffff,
            Self::Crc32 => crc32fast::hash(key),
        };
        hash % partitions
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Murmur2 => "murmur2",
            Self::Crc32 => "crc32",
        }
    }
}

/// MurmurHash2 with Kafka's seed.
#[inline]
fn murmur2(bytes: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    #[test]
    fn murmur2_equals_javas() {
        let known = [
            ("21", -973_932_308),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
            ("a-little-bit-longer-string", -1_486_304_829),
            ("abc", 479_470_107),
        ];
        for (key, hash) in known {
            assert_eq!(super::murmur2(key.as_bytes()).cast_signed(), hash, "{key}");
        }
    }
}

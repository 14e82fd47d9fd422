use super::record::{self, Record};

/// Just under what Kafka takes in one message by default.
const CHUNK_BYTES: usize = 900_000;

/// The changes since the last barrier, in chunks that can each be read alone.
#[derive(Default)]
pub struct Journal {
    full: Vec<Vec<u8>>,
    full_bytes: usize,
    open: Vec<u8>,
}

impl Journal {
    #[inline]
    pub fn append(&mut self, record: Record<'_>) {
        let bytes = match record {
            Record::Row((key, value)) => key.len() + value.map_or(0, <[u8]>::len),
            Record::DeletePrefix(prefix) => prefix.len(),
        };
        if self.open.len() + bytes + record::OVERHEAD > CHUNK_BYTES {
            self.close_chunk();
            self.open.reserve_exact(CHUNK_BYTES);
        }
        record::write(record, &mut self.open);
    }

    fn close_chunk(&mut self) {
        if !self.open.is_empty() {
            self.full_bytes += self.open.len();
            self.full.push(std::mem::take(&mut self.open));
        }
    }

    pub fn bytes(&self) -> usize {
        self.full_bytes + self.open.len()
    }

    pub fn take(&mut self) -> Vec<Vec<u8>> {
        self.close_chunk();
        std::mem::take(self).full
    }
}

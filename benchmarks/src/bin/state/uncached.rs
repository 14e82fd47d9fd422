//! The RocksDB backend on its own, with one read or write for each access, and no journal.

use tempfile::TempDir;
use tidegate::codec::{Codec, Protobuf};
use tidegate::state::{Backend, BackendOptions, Direction, RocksBackend};
use tidegate::{Error, ErrorKind, Result};

pub struct Uncached {
    backend: RocksBackend,
    scratch: Vec<u8>,
    _dir: TempDir,
}

fn decode<T: prost::Message + Default>(bytes: &[u8]) -> T {
    Protobuf.decode(bytes).expect("it was written by the same codec")
}

impl Uncached {
    /// Half the budget goes to each of RocksDB's two memtables, up to its usual size.
    pub fn new(memory: usize, direct_reads: bool) -> Result<Self> {
        let dir = tempfile::tempdir().map_err(|cause| Error::new(ErrorKind::Storage, cause))?;
        let write_memory = (memory / 2).min(64 << 20);
        let backend =
            RocksBackend::open(BackendOptions { dir: dir.path(), snapshot: None, write_memory, direct_reads })?;
        Ok(Self { backend, scratch: Vec::new(), _dir: dir })
    }

    pub fn get<T: prost::Message + Default>(&self, key: &[u8]) -> Result<Option<T>> {
        let mut value = None;
        self.backend.get(&[key], &mut |_, bytes| value = Some(decode(bytes)))?;
        Ok(value)
    }

    pub fn set(&mut self, key: &[u8], value: &impl prost::Message) -> Result<()> {
        self.scratch.clear();
        value.encode_raw(&mut self.scratch);
        self.backend.write(&[(key, Some(&self.scratch))])
    }

    /// Visits the values of all rows that are `prefix` and eight more bytes.
    pub fn scan<T: prost::Message + Default>(&self, prefix: &[u8], mut visit: impl FnMut(T)) -> Result<()> {
        self.backend.scan(prefix, &[prefix, &[0xFF; 9]].concat(), Direction::Forward, &mut |_, bytes| {
            visit(decode(bytes));
            true
        })
    }
}

use std::collections::BTreeMap;
use std::fs;
use std::ops::Bound::{Excluded, Included};
use std::path::Path;

use parking_lot::RwLock;

use super::{Backend, BackendOptions, Change, Direction};
use crate::state::store::record::{self, Record};
use crate::{Error, Result};

const SNAPSHOT_FILE: &str = "rows-v1";

/// Keeps rows on the heap, outside the memory budget. It suits tests and small state.
#[derive(Default)]
pub struct MemoryBackend(RwLock<Rows>);

#[derive(Default)]
struct Rows {
    map: BTreeMap<Box<[u8]>, Box<[u8]>>,
    bytes: usize,
}

impl Rows {
    fn apply(&mut self, (key, value): Change<'_>) {
        let old = match value {
            Some(value) => self.map.insert(key.into(), value.into()),
            None => self.map.remove(key),
        };
        self.bytes += value.map_or(0, |value| key.len() + value.len());
        self.bytes -= old.map_or(0, |old| key.len() + old.len());
    }
}

impl Backend for MemoryBackend {
    fn open(options: BackendOptions<'_>) -> Result<Self> {
        let mut rows = Rows::default();
        if let Some(path) = options.snapshot.map(|dir| dir.join(SNAPSHOT_FILE)) {
            let file = fs::read(&path).map_err(|e| Error::storage(format_args!("read {}", path.display()), e))?;
            let (mut rest, checksum) = file.split_last_chunk().ok_or_else(record::damaged)?;
            if crc32fast::hash(rest) != u32::from_be_bytes(*checksum) {
                return Err(record::damaged());
            }
            while !rest.is_empty() {
                let Some(Record::Row(change)) = record::read(&mut rest) else { return Err(record::damaged()) };
                rows.apply(change);
            }
        }
        Ok(Self(RwLock::new(rows)))
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let rows = self.0.read();
        for (position, key) in keys.iter().enumerate() {
            if let Some(value) = rows.map.get(*key) {
                found(position, value);
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        start: &[u8],
        end: &[u8],
        direction: Direction,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        let rows = self.0.read();
        let mut range = rows.map.range::<[u8], _>((Included(start), Excluded(end.max(start))));
        while direction.next(&mut range).is_some_and(|(key, value)| visit(key, value)) {}
        Ok(())
    }

    fn write(&self, changes: &[Change<'_>]) -> Result<()> {
        let mut rows = self.0.write();
        changes.iter().for_each(|change| rows.apply(*change));
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn snapshot(&self, dir: &Path) -> Result<()> {
        let mut bytes = Vec::new();
        for (key, value) in &self.0.read().map {
            record::write(Record::Row((key, Some(value))), &mut bytes);
        }
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        // A torn file fails its checksum, and the journal then stands in for it.
        let written = fs::create_dir(dir).and_then(|()| fs::write(dir.join(SNAPSHOT_FILE), bytes));
        written.map_err(|cause| Error::storage(format_args!("write a snapshot to {}", dir.display()), cause))
    }

    fn bytes(&self) -> u64 {
        self.0.read().bytes as u64
    }
}

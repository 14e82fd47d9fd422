use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::backend::{Backend, BackendOptions, MemoryBackend, RocksBackend};
use crate::Result;

/// The `[state]` section of a job's settings.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct StateSettings {
    /// Where cold state and local snapshots are kept.
    pub dir: PathBuf,
    /// What holds cold state.
    pub backend: BackendKind,
    /// Whether reads bypass the operating system's page cache.
    pub direct_reads: bool,
    /// Whether rows that are read again and again, and rarely changed, are also cached in their encoded form.
    pub row_cache: bool,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self { dir: ".tidegate".into(), backend: BackendKind::Rocksdb, direct_reads: false, row_cache: true }
    }
}

impl StateSettings {
    /// Settings that keep cold state on the heap.
    pub fn in_memory() -> Self {
        Self { backend: BackendKind::Memory, ..Self::default() }
    }
}

type Open = fn(BackendOptions<'_>) -> Result<Box<dyn Backend>>;

/// Which [`Backend`] holds cold state.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    /// [`RocksBackend`].
    #[serde(alias = "RocksDB", alias = "RocksDb", alias = "ROCKSDB")]
    Rocksdb,
    /// [`MemoryBackend`].
    #[serde(alias = "Memory", alias = "MEMORY")]
    Memory,
    /// One of the user's own, made by [`BackendKind::of`].
    #[serde(skip)]
    Custom(Open),
}

impl BackendKind {
    /// The backend of this type.
    pub fn of<B: Backend>() -> Self {
        Self::Custom(|options| Ok(Box::new(B::open(options)?)))
    }

    pub(super) fn open(self, options: BackendOptions<'_>) -> Result<Box<dyn Backend>> {
        match self {
            Self::Rocksdb => Self::of::<RocksBackend>().open(options),
            Self::Memory => Self::of::<MemoryBackend>().open(options),
            Self::Custom(open) => open(options),
        }
    }
}

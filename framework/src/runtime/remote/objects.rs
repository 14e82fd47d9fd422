//! A worker's connection to its object store.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::index::Piece;
use super::s3;
use crate::runtime::patience::Pause;
use crate::settings::{Location, Settings};
use crate::{Error, ErrorKind, Result};

/// Small enough to hold several in memory and to need no multipart upload, whose leftovers a listing would not show.
pub(super) const PIECE_BYTES: usize = 4 << 20;
/// How soon a transfer notices that it is no longer wanted.
const HEED: Duration = Duration::from_millis(50);

pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    location: Location,
    pub(super) prefix: Path,
    /// One for each piece that may be in memory.
    pub(super) permits: Semaphore,
    pub(super) parallel: usize,
    /// Pieces that failed their checksum, which no upload may share.
    pub(super) damaged: Mutex<HashSet<Piece>>,
    /// Has no thread of its own: callers drive it.
    runtime: Option<Runtime>,
}

impl Objects {
    /// `None` unless the job keeps remote snapshots. Transfers hold about `memory` bytes at most.
    pub fn open(settings: &Settings, memory: usize) -> Result<Option<Arc<Self>>> {
        let Some(location) = &settings.checkpoints.snapshots else { return Ok(None) };
        let (store, prefix) = match location {
            Location::Directory(path) => (directory(path)?, Path::default()),
            Location::S3 { bucket, prefix } => (s3::bucket(bucket, &settings.s3)?, Path::from(prefix.as_str())),
        };
        let runtime = Builder::new_current_thread().enable_all().thread_name("objects").build();
        let parallel = (memory / PIECE_BYTES).max(2);
        Ok(Some(Arc::new(Self {
            store,
            location: location.clone(),
            prefix,
            permits: Semaphore::new(parallel),
            parallel,
            damaged: Mutex::default(),
            runtime: Some(runtime.map_err(|error| Error::storage("start the object store's client", error))?),
        })))
    }

    /// Puts something between the worker and its store.
    #[cfg(test)]
    pub(super) fn intercept(&mut self, wrap: impl FnOnce(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore>) {
        self.store = wrap(self.store.clone());
    }

    /// Blocks until `work` is done, or `pause` fails.
    pub(super) fn run<T>(&self, pause: Pause<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.as_ref().expect("it is taken only on drop").block_on(async {
            let mut work = pin!(work);
            loop {
                match tokio::time::timeout(HEED, &mut work).await {
                    Ok(outcome) => return outcome,
                    Err(_) => pause(Duration::ZERO)?,
                }
            }
        })
    }

    pub(super) async fn put(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.put(path, bytes.into()).await.map(drop).map_err(|error| self.failed("write", path, error))
    }

    /// An object that is missing, or larger than `most` bytes, is `DataLoss`.
    pub(super) async fn get(&self, path: &Path, most: usize) -> Result<impl AsRef<[u8]> + use<>> {
        let found = self.store.get(path).await.map_err(|error| self.failed("read", path, error))?;
        if found.meta.size > most as u64 {
            return Err(self.damage(path));
        }
        found.bytes().await.map_err(|error| self.failed("read", path, error))
    }

    /// What `parse` makes of the name and size of each object in a folder. Those that it does not know are not ours.
    pub(super) async fn list<T>(&self, folder: &Path, parse: fn(&str, u64) -> Option<T>) -> Result<Vec<T>> {
        let listed: Result<Vec<_>, _> = self.store.list(Some(folder)).try_collect().await;
        let listed = listed.map_err(|error| self.failed("list", folder, error))?;
        Ok(listed.iter().filter_map(|object| parse(object.location.filename()?, object.size)).collect())
    }

    /// A missing object counts as deleted.
    pub(super) async fn delete(&self, path: &Path) -> Result<()> {
        match self.store.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", path, error)),
        }
    }

    pub(super) fn damage(&self, path: &Path) -> Error {
        Error::new(ErrorKind::DataLoss, format_args!("`{path}` in {} is damaged", self.location))
    }

    fn failed(&self, verb: &str, path: &Path, error: object_store::Error) -> Error {
        let answer = error.to_string().replace('\n', " ");
        let cause = format_args!("could not {verb} `{path}` in {}: {answer}", self.location);
        match error {
            object_store::Error::NotFound { .. } if verb == "read" => Error::new(ErrorKind::DataLoss, cause),
            _ => Error::new(ErrorKind::Unavailable, cause)
                .with_remedy("check that the place in `checkpoints.snapshots` exists, and that this worker may use it"),
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // A plain drop would wait for its blocking calls, and panic on an actor's thread.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn directory(path: &std::path::Path) -> Result<Arc<dyn ObjectStore>> {
    let opened = std::fs::create_dir_all(path).and_then(|()| Ok(LocalFileSystem::new_with_prefix(path)?));
    let store = opened.map_err(|error| {
        Error::new(ErrorKind::Settings, format_args!("could not use {} for snapshots: {error}", path.display()))
            .with_remedy("point `checkpoints.snapshots` at a writable directory that all workers share")
    })?;
    Ok(Arc::new(store.with_fsync(true)))
}

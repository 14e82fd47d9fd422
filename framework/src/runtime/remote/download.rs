//! Finds remote snapshots, and fetches one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Shelf;
use super::index::{Content, Index, Name, Piece};
use super::objects::PIECE_BYTES;
use crate::runtime::patience::Pause;
use crate::{Error, Result};

/// Enough for terabytes of state in one task.
const MAX_INDEX_BYTES: usize = 64 << 20;

impl Shelf {
    /// The uploads that were finished, newest first.
    pub fn snapshots(&self, pause: Pause<'_>) -> Result<Vec<Name>> {
        let mut names = self.objects.run(pause, self.list_snapshots())?;
        names.sort_unstable_by(|one, other| other.cmp(one));
        Ok(names)
    }

    pub fn index(&self, name: Name, pause: Pause<'_>) -> Result<Index> {
        self.objects.run(pause, self.read_index(name))
    }

    /// Creates `dir` with the snapshot's files, and tells `progress` the size of each piece. Nothing is synced.
    pub fn download(&self, index: &Index, dir: &Path, progress: &dyn Fn(u64), pause: Pause<'_>) -> Result<()> {
        let create = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
        let files: io::Result<Vec<_>> = index.files.iter().map(|file| create(&dir.join(&file.path))).collect();
        let files = files.map_err(unwritable)?;
        let pieces = index.files.iter().zip(&files).flat_map(|(stored, file)| {
            let starts = (0..).step_by(PIECE_BYTES);
            stored.pieces.iter().zip(starts).map(move |(piece, start)| self.fetch(*piece, file, start))
        });
        let fetched = stream::iter(pieces).buffer_unordered(self.objects.parallel);
        self.objects.run(pause, fetched.map_ok(progress).try_collect())
    }

    async fn fetch(&self, piece: Piece, file: &File, start: u64) -> Result<u64> {
        let _permit = self.objects.permits.acquire().await;
        let path = self.piece_path(&piece);
        let bytes = self.objects.get(&path, PIECE_BYTES).await?;
        if Content::of(bytes.as_ref()) != piece.content {
            self.objects.damaged.lock().insert(piece);
            return Err(self.objects.damage(&path));
        }
        file.write_all_at(bytes.as_ref(), start).map_err(unwritable)?;
        Ok(piece.content.size)
    }

    pub(super) async fn list_snapshots(&self) -> Result<Vec<Name>> {
        self.objects.list(&self.snapshots, |name, _| Name::parse(name)).await
    }

    pub(super) async fn read_index(&self, name: Name) -> Result<Index> {
        let path = self.index_path(name);
        let bytes = self.objects.get(&path, MAX_INDEX_BYTES).await?;
        Index::from_bytes(bytes.as_ref()).ok_or_else(|| self.objects.damage(&path))
    }
}

fn unwritable(error: io::Error) -> Error {
    Error::storage("write a downloaded snapshot", error)
}

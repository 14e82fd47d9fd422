//! Uploads the parts of a local snapshot that the store lacks.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Shelf;
use super::index::{Content, Index, Name, Piece, StoredFile};
use super::objects::PIECE_BYTES;
use crate::runtime::patience::Pause;
use crate::runtime::snapshots::{Label, files_under};
use crate::{Error, ErrorKind, Result};

/// A file younger than this could be replaced without a change in its time stamp.
const SETTLED: Duration = Duration::from_secs(1);

/// A snapshot's files, held open so that a newer local snapshot can replace them during the upload.
pub(crate) struct Files(Vec<(String, File, Metadata)>);

impl Files {
    pub fn open(dir: &Path) -> Result<Self> {
        let open = |path: std::path::PathBuf| {
            let (file, name) = (File::open(&path)?, path.strip_prefix(dir).unwrap_or(&path));
            file.metadata().map(|metadata| (name.to_string_lossy().into_owned(), file, metadata))
        };
        files_under(dir).and_then(|paths| paths.into_iter().map(open).collect()).map(Self).map_err(unreadable)
    }
}

/// What the last upload's files held, so that unchanged ones are not read again. The key is a file's inode, size and
/// time stamp.
#[derive(Default)]
pub(crate) struct Fingerprints(HashMap<(u64, u64, SystemTime), Vec<Content>>);

struct Upload<'a> {
    shelf: &'a Shelf,
    name: Name,
    /// The stored pieces that it may share.
    stored: RefCell<HashMap<Content, Piece>>,
    sent: Cell<u64>,
}

impl Shelf {
    /// `adopted` is the task's last adopted snapshot, which must be older. Returns the index, and the bytes sent.
    pub fn upload(
        &self,
        (name, label, files): (Name, Label, Files),
        adopted: Option<Name>,
        fingerprints: &mut Fingerprints,
        pause: Pause<'_>,
    ) -> Result<(Index, u64)> {
        self.objects.run(pause, async {
            let stored = RefCell::new(self.shareable(adopted).await?);
            let upload = Upload { shelf: self, name, stored, sent: Cell::new(0) };
            let (mut listed, mut next) = (Vec::new(), Fingerprints::default());
            for (path, file, metadata) in files.0 {
                let modified = metadata.modified().map_err(unreadable)?;
                let key = (metadata.ino(), metadata.len(), modified);
                let is_settled = modified.elapsed().is_ok_and(|age| age > SETTLED);
                let pieces = upload.file(&file, metadata.len(), fingerprints.0.get(&key)).await?;
                next.0.extend(is_settled.then(|| (key, pieces.iter().map(|piece| piece.content).collect())));
                listed.push(StoredFile { path, pieces });
            }
            *fingerprints = next;
            let index = Index::new(label, listed);
            self.objects.put(&self.index_path(name), index.to_bytes()).await?;
            Ok((index, upload.sent.get()))
        })
    }

    /// The pieces that no clean-up can delete. They come from a listing, so one that has gone missing is sent again,
    /// and an upload that failed is taken up where it stopped.
    async fn shareable(&self, adopted: Option<Name>) -> Result<HashMap<Content, Piece>> {
        let inherited = match adopted {
            Some(name) => self.pieces_of(name).await?,
            None => HashSet::new(),
        };
        let is_safe =
            |piece: &Piece| inherited.contains(piece) || adopted.is_none_or(|it| piece.origin.number > it.number);
        let (listed, damaged) = (self.objects.list(&self.pieces, Piece::parse).await?, self.objects.damaged.lock());
        let usable = listed.into_iter().filter(|piece| is_safe(piece) && !damaged.contains(piece));
        Ok(usable.map(|piece| (piece.content, piece)).collect())
    }

    /// A snapshot whose index is gone or damaged has none.
    pub(super) async fn pieces_of(&self, name: Name) -> Result<HashSet<Piece>> {
        match self.read_index(name).await {
            Err(error) if error.kind() == ErrorKind::DataLoss => Ok(HashSet::new()),
            index => Ok(index?.pieces().collect()),
        }
    }
}

impl Upload<'_> {
    async fn file(&self, file: &File, size: u64, known: Option<&Vec<Content>>) -> Result<Vec<Piece>> {
        let pieces = (0..size).step_by(PIECE_BYTES).enumerate().map(|(position, start)| {
            let length = (size - start).min(PIECE_BYTES as u64) as usize;
            self.piece(file, start, length, known.map(|contents| contents[position]))
        });
        stream::iter(pieces).buffered(self.shelf.objects.parallel).try_collect().await
    }

    async fn piece(&self, file: &File, start: u64, length: usize, known: Option<Content>) -> Result<Piece> {
        let stored = |content| self.stored.borrow().get(&content).copied();
        if let Some(piece) = known.and_then(stored) {
            return Ok(piece);
        }
        let _permit = self.shelf.objects.permits.acquire().await;
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, start).map_err(unreadable)?;
        let piece = Piece { origin: self.name, content: Content::of(&bytes) };
        if let Some(piece) = stored(piece.content) {
            return Ok(piece);
        }
        self.shelf.objects.put(&self.shelf.piece_path(&piece), bytes).await?;
        self.sent.update(|sent| sent + piece.content.size);
        Ok(piece)
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::storage("read a local snapshot", error)
}

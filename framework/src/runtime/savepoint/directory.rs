//! A savepoint on disk: an index, its checksum, and a file of rows for each task. `docs/formats.md` has the layout.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Export;
use crate::runtime::journal::{SavedInput, decompress};
use crate::runtime::manifest::Manifest;
use crate::state::portable::{VisitRow, read_rows, write_row};
use crate::{Error, ErrorKind, Result, Timestamp};

const FORMAT: u32 = 1;
const INDEX: &str = "savepoint.json";
const CHECKSUM: &str = "savepoint.crc32";
const MAX_INDEX_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: usize = 1 << 20;

/// A job's state and offsets at one moment, in a directory that needs nothing else. It is the user's to copy, move or
/// delete: no job reads it again once [`Job::start_from`](crate::Job::start_from) has returned.
#[derive(Debug)]
pub struct Savepoint {
    dir: PathBuf,
    index: Index,
}

#[derive(Debug, Serialize, Deserialize)]
struct Index {
    format: u32,
    job: String,
    taken_at: Timestamp,
    manifest: Manifest,
    /// In the order of the manifest's stages, and then by partition.
    tasks: Vec<SavedTask>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedTask {
    pub stage: String,
    pub partition: u32,
    pub wall: i64,
    pub inputs: Vec<Position>,
    rows: u64,
    bytes: u64,
    crc32: u32,
}

/// How far a task had read one of its inputs.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub step: String,
    pub offset: u64,
    pub watermark: Vec<i64>,
}

impl SavedTask {
    fn file(&self) -> String {
        format!("{}-{}.rows", self.stage, self.partition)
    }
}

impl Savepoint {
    /// Opens a savepoint, and checks every file against its checksum.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref().to_owned();
        let savepoint = Self { index: read_index(&dir)?, dir };
        for task in savepoint.tasks() {
            let path = savepoint.dir.join(task.file());
            if measure(&path).map_err(|error| damaged(&path, error))? != (task.bytes, task.crc32) {
                return Err(damaged(&path, "it fails its checksum"));
            }
        }
        Ok(savepoint)
    }

    /// The name of the job that it was taken of.
    pub fn job(&self) -> &str {
        &self.index.job
    }

    /// When it was taken.
    pub fn taken_at(&self) -> Timestamp {
        self.index.taken_at
    }

    /// How many rows of state it holds.
    pub fn rows(&self) -> u64 {
        self.tasks().iter().fold(0, |sum, task| sum.saturating_add(task.rows))
    }

    /// The size of its state on disk.
    pub fn bytes(&self) -> u64 {
        self.tasks().iter().map(|task| task.bytes).sum()
    }

    /// Writes its state as JSON Lines, and returns how many. It needs neither a broker nor the job's code.
    pub fn export(&self, out: impl Write) -> Result<u64> {
        let mut export = Export::new(self.manifest(), out);
        for task in self.tasks() {
            self.read(task, &mut |key, value| export.row(task.partition, key, value))?;
        }
        export.finish()
    }

    pub(super) fn manifest(&self) -> &Manifest {
        &self.index.manifest
    }

    pub(super) fn tasks(&self) -> &[SavedTask] {
        &self.index.tasks
    }

    pub(super) fn read(&self, task: &SavedTask, visit: VisitRow<'_>) -> Result<()> {
        let path = self.dir.join(task.file());
        let mut file = BufReader::new(File::open(&path).map_err(|error| damaged(&path, error))?);
        let mut rows = 0;
        while let Some(block) = read_block(&mut file).map_err(|error| damaged(&path, error))? {
            let chunk = decompress(&block).ok_or_else(|| damaged(&path, "a block cannot be decompressed"))?;
            read_rows(&chunk, &mut |key, value| {
                rows += 1;
                visit(key, value)
            })?;
        }
        if rows == task.rows { Ok(()) } else { Err(damaged(&path, "it has lost rows")) }
    }
}

fn read_index(dir: &Path) -> Result<Index> {
    let read = |name: &str| {
        let (path, mut bytes) = (dir.join(name), Vec::new());
        let read = File::open(&path).and_then(|file| file.take(MAX_INDEX_BYTES).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| damaged(&path, error))
    };
    let (json, path) = (read(INDEX)?, dir.join(INDEX));
    if read(CHECKSUM)?.trim_ascii() != checksum(&json).as_bytes() {
        return Err(damaged(&path, "it fails its checksum"));
    }
    let index: serde_json::Value = serde_json::from_slice(&json).map_err(|error| damaged(&path, error))?;
    if index["format"] != FORMAT {
        let cause = format_args!("the savepoint in {} has format {}", dir.display(), index["format"]);
        return Err(Error::new(ErrorKind::Incompatible, cause).with_remedy("use the newer build that wrote it"));
    }
    Manifest::parse(index["manifest"].to_string().as_bytes(), format_args!("the file {}", path.display()))?;
    let index = Index::deserialize(index).map_err(|error| damaged(&path, error))?;
    let stages = &index.manifest.stages;
    let expected = stages.iter().flat_map(|stage| (0..stage.partitions).map(|partition| (&stage.name, partition)));
    let is_plain = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    let is_sound = expected.eq(index.tasks.iter().map(|task| (&task.stage, task.partition)))
        && stages.iter().all(|stage| stage.partitions > 0 && is_plain(&stage.name));
    if is_sound { Ok(index) } else { Err(damaged(&path, "its tasks are not those of its stages")) }
}

fn checksum(json: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(json))
}

/// A file's size and checksum.
fn measure(path: &Path) -> io::Result<(u64, u32)> {
    let mut file = BufReader::with_capacity(BLOCK_BYTES, File::open(path)?);
    let (mut bytes, mut hasher) = (0, crc32fast::Hasher::new());
    while let part @ [_, ..] = file.fill_buf()? {
        let length = part.len();
        hasher.update(part);
        file.consume(length);
        bytes += length as u64;
    }
    Ok((bytes, hasher.finalize()))
}

/// The block grows only as bytes arrive, so a damaged length takes no memory.
fn read_block(file: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut length, mut block) = ([0; 4], Vec::new());
    file.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    match file.take(length.into()).read_to_end(&mut block)? == length as usize {
        true => Ok(Some(block)),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn write_block(chunk: &mut Vec<u8>, file: &mut File) -> io::Result<()> {
    let block = lz4_flex::compress_prepend_size(&std::mem::take(chunk));
    file.write_all(&(block.len() as u32).to_be_bytes()).and_then(|()| file.write_all(&block))
}

fn damaged(file: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::DataLoss, format_args!("the savepoint's file {} cannot be used: {cause}", file.display()))
        .with_remedy("give the directory of a savepoint, with all its files unchanged")
}

/// A savepoint that is being written. It gets its name only once it is whole, and is removed if it is dropped.
pub(super) struct Draft {
    target: PathBuf,
    dir: TempDir,
    tasks: Vec<SavedTask>,
}

impl Draft {
    pub fn begin(target: &Path) -> Result<Self> {
        let begin = || {
            let target = std::path::absolute(target)?;
            if target.exists() && fs::read_dir(&target)?.next().is_some() {
                return Err(io::Error::other("it is not empty"));
            }
            let parent = target.parent().unwrap_or(&target);
            fs::create_dir_all(parent)?;
            Ok(Self { dir: TempDir::with_prefix_in(".partial-", parent)?, target, tasks: Vec::new() })
        };
        begin().map_err(|error| Error::unwritable(target, error).with_remedy("name a new directory in a writable one"))
    }

    /// Adds a task, whose rows `fill` writes.
    pub fn add(
        &mut self,
        stage: &str,
        partition: u32,
        wall: i64,
        inputs: Vec<SavedInput>,
        fill: impl FnOnce(VisitRow<'_>) -> Result<()>,
    ) -> Result<()> {
        let inputs =
            inputs.into_iter().map(|it| Position { step: it.step, offset: it.offset, watermark: it.watermark });
        let mut task =
            SavedTask { stage: stage.into(), partition, wall, inputs: inputs.collect(), rows: 0, bytes: 0, crc32: 0 };
        let (path, failed) = (self.dir.path().join(task.file()), |error| Error::unwritable(&self.target, error));
        let (mut file, mut chunk) = (File::create_new(&path).map_err(failed)?, Vec::new());
        fill(&mut |key, value| {
            if chunk.len() >= BLOCK_BYTES {
                write_block(&mut chunk, &mut file).map_err(failed)?;
            }
            task.rows += 1;
            write_row(key, value, &mut chunk);
            Ok(())
        })?;
        if !chunk.is_empty() {
            write_block(&mut chunk, &mut file).map_err(failed)?;
        }
        (task.bytes, task.crc32) = file.sync_all().and_then(|()| measure(&path)).map_err(failed)?;
        self.tasks.push(task);
        Ok(())
    }

    pub fn finish(self, job: &str, taken_at: Timestamp, manifest: Manifest) -> Result<Savepoint> {
        let Self { target, mut dir, tasks } = self;
        let index = Index { format: FORMAT, job: job.into(), taken_at, manifest, tasks };
        let json = serde_json::to_vec_pretty(&index).expect("an index is plain data");
        let publish = || {
            for (name, bytes) in [(CHECKSUM, (checksum(&json) + "\n").as_bytes()), (INDEX, &json)] {
                let mut file = File::create_new(dir.path().join(name))?;
                file.write_all(bytes).and_then(|()| file.sync_all())?;
            }
            File::open(dir.path())?.sync_all()?;
            fs::rename(dir.path(), &target)?;
            File::open(target.parent().unwrap_or(&target))?.sync_all()
        };
        publish().map_err(|error| Error::unwritable(&target, error))?;
        dir.disable_cleanup(true);
        Ok(Savepoint { dir: target, index })
    }
}

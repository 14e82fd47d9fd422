use std::path::Path;
use std::{fs, io};

use rocksdb::checkpoint::Checkpoint;
use rocksdb::{
    BlockBasedOptions, DB, DBCompactionStyle, DBCompressionType, DEFAULT_COLUMN_FAMILY_NAME, Env, LogLevel, Options,
    ReadOptions, WriteBatch, WriteOptions, properties,
};

use super::{Backend, BackendOptions, Change, Direction};
use crate::memory::KIB;
use crate::{Error, Result};

const BATCH_BYTES: usize = 256 * KIB;

/// How many sorted runs start a compaction. Merging many at once rewrites each row less often.
const RUNS: i32 = 8;
/// The same while loading, when no read pays for them.
const RUNS_WHILE_LOADING: i32 = 32;
/// Only a flush that is asked for ends a memtable of this size.
const UNLIMITED_MEMTABLE: usize = 1 << 30;
/// Tasks restore at once, and a flush spends much of its time waiting for the disk.
const FLUSH_THREADS: i32 = 4;

/// Keeps rows in a RocksDB database with no write-ahead log.
pub struct RocksBackend {
    db: DB,
    write_memory: usize,
}

fn tuning(options: BackendOptions<'_>) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(10.0, false);
    // Hot rows are cached above, and the page cache holds blocks. A third copy costs more than it saves.
    table.disable_cache();

    let mut tuning = Options::default();
    tuning.set_block_based_table_factory(&table);
    tuning.create_if_missing(options.snapshot.is_none());
    tuning.set_use_direct_reads(options.direct_reads);
    tuning.set_compression_type(DBCompressionType::None);
    tuning.set_write_buffer_size(options.write_memory);
    tuning.set_arena_block_size(BATCH_BYTES);
    tuning.set_allow_concurrent_memtable_write(false);
    tuning.set_compaction_style(DBCompactionStyle::Universal);
    tuning.set_level_zero_file_num_compaction_trigger(RUNS);
    // A compaction holds a buffer for each input, and eight bytes for each key of the file that it is writing.
    tuning.set_compaction_readahead_size(BATCH_BYTES);
    tuning.set_target_file_size_base(4 * options.write_memory as u64);
    tuning.set_avoid_unnecessary_blocking_io(true);
    tuning.set_max_file_opening_threads(1);
    tuning.set_log_level(LogLevel::Warn);
    tuning.set_stats_dump_period_sec(0);
    tuning.set_stats_persist_period_sec(0);
    tuning
}

fn prepare(dir: &Path, snapshot: Option<&Path>) -> io::Result<()> {
    if dir.try_exists()? {
        fs::remove_dir_all(dir)?;
    }
    fs::create_dir_all(dir)?;
    for file in snapshot.map(fs::read_dir).transpose()?.into_iter().flatten() {
        let file = file?;
        let (from, to) = (file.path(), dir.join(file.file_name()));
        // Tables never change, so they can be shared. RocksDB may append to the other files.
        if from.extension().is_some_and(|extension| extension == "sst") {
            fs::hard_link(from, to)?;
        } else {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

impl RocksBackend {
    fn failed(&self, verb: &str, cause: rocksdb::Error) -> Error {
        let error = Error::storage(format_args!("{verb} the state in {}", self.db.path().display()), &cause);
        match cause.kind() {
            // The local snapshot shares the damaged file, so a plain restart would meet it again.
            rocksdb::ErrorKind::Corruption => error.with_remedy("empty `state.dir` and restart; nothing is lost"),
            _ => error,
        }
    }
}

impl Backend for RocksBackend {
    fn open(options: BackendOptions<'_>) -> Result<Self> {
        let doing = format!("open the state in {}", options.dir.display());
        prepare(options.dir, options.snapshot).map_err(|cause| Error::storage(&doing, cause))?;
        let tuning = tuning(options);
        // Batched reads need the column family's handle, which only opening it by name gives.
        let opened = DB::open_cf_with_opts(&tuning, options.dir, [(DEFAULT_COLUMN_FAMILY_NAME, tuning.clone())]);
        opened.map(|db| Self { db, write_memory: options.write_memory }).map_err(|cause| Error::storage(&doing, cause))
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let family = self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("it was opened by this name");
        for (position, value) in self.db.batched_multi_get_cf(family, keys, false).into_iter().enumerate() {
            if let Some(value) = value.map_err(|cause| self.failed("read", cause))? {
                found(position, &value);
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
        if start >= end {
            return Ok(());
        }
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_range(start..end);
        let mut rows = self.db.raw_iterator_opt(bounds);
        match direction {
            Direction::Forward => rows.seek_to_first(),
            Direction::Backward => rows.seek_to_last(),
        }
        while rows.item().is_some_and(|(key, value)| visit(key, value)) {
            match direction {
                Direction::Forward => rows.next(),
                Direction::Backward => rows.prev(),
            }
        }
        rows.status().map_err(|cause| self.failed("read", cause))
    }

    fn write(&self, mut changes: &[Change<'_>]) -> Result<()> {
        let mut unlogged = WriteOptions::default();
        unlogged.disable_wal(true);
        while !changes.is_empty() {
            let mut batch = WriteBatch::default();
            while batch.size_in_bytes() < BATCH_BYTES {
                match changes.split_off_first() {
                    Some((key, Some(value))) => batch.put(key, value),
                    Some((key, None)) => batch.delete(key),
                    None => break,
                }
            }
            self.db.write_opt(batch, &unlogged).map_err(|cause| self.failed("write", cause))?;
        }
        Ok(())
    }

    fn set_loading(&self, is_loading: bool) -> Result<()> {
        let mut options = Vec::new();
        if is_loading {
            Env::new().map_err(|cause| self.failed("load", cause))?.set_high_priority_background_threads(FLUSH_THREADS);
            // These stay, so that the runs which a load leaves behind do not hold up the task's first writes.
            options.push(("level0_slowdown_writes_trigger", (RUNS_WHILE_LOADING + 16).to_string()));
            options.push(("level0_stop_writes_trigger", (RUNS_WHILE_LOADING + 32).to_string()));
        }
        let (runs, memtable) =
            if is_loading { (RUNS_WHILE_LOADING, UNLIMITED_MEMTABLE) } else { (RUNS, self.write_memory) };
        options.push(("level0_file_num_compaction_trigger", runs.to_string()));
        options.push(("write_buffer_size", memtable.to_string()));
        let options: Vec<_> = options.iter().map(|(name, value)| (*name, value.as_str())).collect();
        self.db.set_options(&options).map_err(|cause| self.failed("load", cause))
    }

    fn flush(&self) -> Result<()> {
        self.db.flush().map_err(|cause| self.failed("write", cause))
    }

    fn snapshot(&self, dir: &Path) -> Result<()> {
        let created = Checkpoint::new(&self.db).and_then(|checkpoint| checkpoint.create_checkpoint(dir));
        created.map_err(|cause| self.failed("snapshot", cause))
    }

    fn bytes(&self) -> u64 {
        self.db.property_int_value(properties::LIVE_SST_FILES_SIZE).ok().flatten().unwrap_or_default()
    }
}

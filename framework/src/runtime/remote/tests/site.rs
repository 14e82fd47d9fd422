//! A counting job with one task, whose workers share a simulated log and a real directory of snapshots.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::faulty::{Faulty, Gate};
use crate::log::{Log, Message};
use crate::prelude::*;
use crate::runtime::snapshots::files_under;
use crate::runtime::{Deployment, Home};
use crate::testing::MemoryLog;
use crate::testing::inline_worker::{InlineWorker, pause_on};
use crate::time::Clock;
use crate::{Sink, Source};

/// Answers each record with its key's count so far. Each key also holds a kilobyte that does not compress.
struct Count;

impl Process for Count {
    type Key = String;
    type In = String;
    type Out = String;
    type State = (ValueState<u64>, ValueState<Vec<u8>>);

    fn state(&self) -> Self::State {
        (ValueState::new("count", Json), ValueState::new("padding", Bytes))
    }

    fn on_record(
        &self,
        _: String,
        (count, padding): &mut Self::State,
        ctx: &mut Context<'_, String, String>,
    ) -> Result<(), BoxError> {
        let count = count.or_default(ctx)?;
        *count += 1;
        ctx.emit(format!("{} {count}", ctx.key()));
        let mut noise = vec![0; 1000];
        fastrand::fill(&mut noise);
        Ok(padding.set(ctx, noise)?)
    }
}

pub struct Site {
    pub log: MemoryLog,
    pub clock: Clock,
    pub config: Config,
    dir: TempDir,
    /// Each key's count, and the output that one uninterrupted run gives.
    model: Mutex<(BTreeMap<u32, u64>, Vec<String>)>,
}

impl Site {
    /// Unless the settings say otherwise, each checkpoint is followed by a snapshot.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let (log, dir) = (MemoryLog::new(), TempDir::new().unwrap());
        log.create("in", 1);
        log.create("out", 1);
        let config = Config::default()
            .with("job.name", "job")
            .with("checkpoints.snapshot_after", "1B")
            .with("checkpoints.snapshots", dir.path().join("store/nested").display());
        let config = settings.iter().fold(config, |config, (key, value)| config.with(key, value));
        Self { log, clock: Clock::manual(Timestamp::from_millis(1 << 40)), config, dir, model: Mutex::default() }
    }

    pub fn store(&self) -> PathBuf {
        self.dir.path().join("store/nested")
    }

    pub fn disk(&self, worker: &str) -> PathBuf {
        self.dir.path().join(worker)
    }

    /// The job's objects in the folder `snapshots` or `pieces`, oldest first.
    pub fn objects(&self, folder: &str) -> Vec<PathBuf> {
        let files = files_under(&self.store().join("job")).unwrap_or_default();
        files.into_iter().filter(|file| file.parent().is_some_and(|parent| parent.ends_with(folder))).collect()
    }

    pub fn deploy(
        &self,
        worker: &str,
        gate: Option<Gate>,
        adjust: fn(&mut crate::settings::Settings),
    ) -> Arc<Deployment> {
        let (job, log): (_, Arc<dyn Log>) = (Job::new(self.config.clone()), Arc::new(self.log.clone()));
        let source = Source::new(log.clone(), "in", Arc::new(Text));
        job.keyed_source("read", source).process("count", Count).sink("write", Sink::new(log, "out", Arc::new(Text)));
        let (state, mut settings) = (self.config.section("state").unwrap(), self.config.settings().unwrap());
        adjust(&mut settings);
        let writer = format!("job-{worker}");
        let home = Home { writer, dir: self.disk(worker), clock: self.clock.clone(), state, inline: true };
        let mut deployment =
            Deployment::prepare(job.plan().unwrap(), settings, home, &mut pause_on(&self.clock)).unwrap();
        if let (Some(objects), Some(gate)) = (deployment.objects.as_mut().and_then(Arc::get_mut), gate) {
            objects.intercept(|store| Arc::new(Faulty(store, gate)));
        }
        Arc::new(deployment)
    }

    pub fn start(&self, worker: &str) -> InlineWorker {
        InlineWorker::start(self.deploy(worker, None, |_| {})).unwrap()
    }

    pub fn start_behind(&self, worker: &str, gate: Gate) -> InlineWorker {
        InlineWorker::start(self.deploy(worker, Some(gate), |_| {})).unwrap()
    }

    /// Ends a worker's membership and takes its disk.
    pub fn lose(&self, worker: &str) {
        self.log.expire(&format!("job-{worker}"));
        let _ = std::fs::remove_dir_all(self.disk(worker));
    }

    /// Writes a record for each of these keys, and lets the worker do all that follows from that.
    pub fn feed(&self, worker: &mut InlineWorker, keys: Range<u32>) -> Result<()> {
        for key in keys {
            let text = key.to_string();
            let message = Message { key: Some(text.as_bytes()), value: Some(b""), ..Message::default() };
            self.log.append("in", 0, Message { timestamp: Some(self.clock.now()), ..message })?;
            let (counts, output) = &mut *self.model.lock();
            output.push(format!("{key} {}", counts.entry(key).and_modify(|count| *count += 1).or_insert(1)));
        }
        worker.settle()
    }

    pub fn wait(&self, time: Duration) {
        self.clock.advance(time, time);
    }

    /// Reads every key's state through the worker, and compares all output so far with the model.
    #[track_caller]
    pub fn assert_exact(&self, worker: &mut InlineWorker) {
        let end = self.model.lock().0.last_key_value().map_or(0, |(key, _)| key + 1);
        self.feed(worker, 0..end).unwrap();
        self.assert_output();
    }

    #[track_caller]
    pub fn assert_output(&self) {
        let output = self.log.read_committed("out", 0, 0);
        let texts = output.iter().map(|message| String::from_utf8_lossy(message.value.unwrap()).into_owned());
        assert!(texts.eq(self.model.lock().1.iter().cloned()), "the output differs from the model");
    }

    /// The journal's first offset, and its size.
    pub fn journal(&self) -> (u64, u64) {
        let topic = self.deploy("observer", None, |_| {}).stages[0].journal.name.clone();
        let start = self.log.bounds(&topic, 0).unwrap().start;
        (start, self.log.read_committed(&topic, 0, start).size() as u64)
    }
}

/// A file with several names counts once.
pub fn size_of(dir: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    // RocksDB deletes files in the background, so one may be gone already.
    let files = files_under(dir).unwrap_or_default().into_iter().filter_map(|file| file.metadata().ok());
    files.map(|file| (file.ino(), file.len())).collect::<BTreeMap<_, _>>().values().sum()
}

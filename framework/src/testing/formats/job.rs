//! The job whose stored bytes are kept. Its steps and its input must stay as they are, or old files would not fit it.

use std::path::PathBuf;
use std::time::Duration;

use super::{Stored, read_files, write_files};
use crate::Then;
use crate::prelude::*;
use crate::state::StateSettings;
use crate::testing::{TestJob, TestTopic};

pub const NAME: &str = "golden";
pub const SAVEPOINT: &str = "savepoint";
pub const REMOTE: &str = "remote";
pub const EXPORT: &str = "export.jsonl";
pub const MANIFEST: &str = "manifest.json";

/// What [`Run::finish`] gives if nothing of [`record`]'s input has been lost or repeated.
pub const OUTPUT: [&str; 19] = [
    "a kept last 5, items [1, 3, 5], squares [(-3, 9), (-5, 25)]",
    "a paired 1 with 100",
    "a paired 3 with 100",
    "a paired 5 with 100",
    "a sorted 1",
    "a sorted 3",
    "a sorted 5",
    "a summed 9",
    "b kept last 6, items [4, 6], squares [(-2, 4), (-4, 16), (-6, 36)]",
    "b paired 2 with 100",
    "b paired 4 with 100",
    "b paired 6 with 100",
    "b sorted 2",
    "b sorted 4",
    "b sorted 6",
    "b summed 12",
    "d kept last 7, items [7], squares [(-7, 49)]",
    "d sorted 7",
    "d summed 7",
];

/// Uses each kind of row and each kind of change.
struct Keep;

type Kept = (ValueState<u64>, ListState<String>, MapState<i64, u64>);

impl Process for Keep {
    type Key = String;
    type In = u64;
    type Out = String;
    type State = Kept;

    fn state(&self) -> Kept {
        let last = ValueState::new("last", Json).with_version(2).with_ttl(Ttl::event_time(Duration::from_hours(24)));
        (last, ListState::new("items", Text), MapState::new("squares", Protobuf))
    }

    fn on_record(&self, number: u64, state: &mut Kept, ctx: &mut Context<'_, String, String>) -> Result<(), BoxError> {
        let (last, items, squares) = state;
        match number {
            3 => drop(squares.remove(ctx, &-1)?),
            4 => items.clear(ctx)?,
            _ => {}
        }
        last.set(ctx, number)?;
        // The padding makes a block worth compressing.
        items.push(ctx, format!("{number:>width$}", width = if number == 3 { 600 } else { 0 }))?;
        squares.insert(ctx, -number.cast_signed(), number * number)?;
        Ok(ctx.set_timer("report", ctx.timestamp() + Duration::from_secs(1))?)
    }

    fn on_timer(&self, _: &str, state: &mut Kept, ctx: &mut Context<'_, String, String>) -> Result<(), BoxError> {
        let last = state.0.get(ctx)?.copied().unwrap_or_default();
        let items = state.1.iter(ctx)?.map(|item| item.trim()).collect::<Vec<_>>().join(", ");
        let squares: Vec<_> = state.2.iter(ctx)?.rev().map(|(key, square)| (*key, *square)).collect();
        ctx.emit(format!("kept last {last}, items [{items}], squares {squares:?}"));
        Ok(())
    }
}

pub struct Run {
    pub test: TestJob,
    pub dir: PathBuf,
    input: TestTopic<u64>,
    output: TestTopic<String>,
}

impl Run {
    /// A job of this name, on a cluster and a disk that hold `stored`.
    pub fn on(stored: &Stored, name: &str) -> Result<Self> {
        let test = TestJob::with_settings(&[("job.name", name)])?;
        test.log().load(NAME, &stored.topics);
        let dir = test.job().config().section::<StateSettings>("state")?.dir;
        write_files(&stored.files, &dir);
        let (input, output) = (test.topic_with_partitions("in", 2, Json), test.topic_with_partitions("out", 1, Text));
        let run = Self { test, dir, input, output };
        run.build();
        Ok(run)
    }

    pub fn with_remote_snapshots(mut self) -> Result<Self> {
        self.test.redeploy(&[("checkpoints.snapshots", self.dir.join(REMOTE).to_str().unwrap())])?;
        self.build();
        Ok(self)
    }

    fn build(&self) {
        let (job, minute) = (self.test.job(), Duration::from_mins(1));
        let (numbers, hundreds) =
            job.keyed_source::<String, _>("read", self.input.source().out_of_order(minute)).fork();
        let (numbers, to_pair) = numbers.filter(|number| *number < 100).fork();
        let (numbers, to_sort) = numbers.fork();
        let pairs = to_pair.interval_join(hundreds.filter(|number| *number == 100), (Json, Json), minute, minute);
        let paired = pairs.inner("pair").map(|(left, right)| format!("paired {left} with {right}"));
        let sorted = to_sort.in_event_time_order(Json).stream("sort").map(|number| format!("sorted {number}"));
        let shuffled = numbers.with_key().key_by("by-key", Json, |(key, _)| key.clone()).partitions(1);
        let (to_keep, to_sum) = shuffled.map(|(_, number)| number).fork();
        let sums = to_sum.window(Tumbling::of(minute)).sum("sum", |number| *number);
        let later = to_keep.process("keep", Keep).merge(sums.map(|sum| format!("summed {}", sum.value)));
        for (step, lines) in [("write", paired.merge(sorted)), ("write-more", later)] {
            lines.with_key().map(|(key, line)| format!("{key} {line}")).sink(step, self.output.sink());
        }
    }

    fn send(&mut self, records: &[(&str, u64)]) -> Result<()> {
        for &(key, number) in records {
            self.test.send_keyed(&self.input, &key.to_owned(), Timestamp::from_millis(number.cast_signed()), number)?;
        }
        self.test.checkpoint()
    }

    /// Makes every step show what it holds.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.send(&[("a", 100), ("b", 100)])?;
        self.test.advance_watermark(Timestamp::from_millis(1_000_000))?;
        let mut output = self.test.take_output(&self.output)?;
        output.sort();
        Ok(output)
    }
}

/// Leaves a savepoint, snapshots of both kinds, journal entries after those, and unread records in the shuffle.
pub fn record() -> Result<Stored> {
    let mut run = Run::on(&Stored { topics: [].into(), files: [].into() }, NAME)?;
    run.send(&[("a", 1), ("b", 2), ("d", 7)])?;
    let savepoint = run.test.savepoint(run.dir.join(SAVEPOINT), Then::GoOn)?;
    savepoint.export(std::fs::File::create(run.dir.join(EXPORT)).unwrap())?;
    run.test.job().fetch_manifest(run.dir.join(MANIFEST))?;

    run.test.redeploy(&[])?;
    run.test.log().set_max_message_bytes(160);
    run.build();
    run.send(&[("a", 3), ("b", 4)])?;
    run.test.log().hold("golden-shuffle-by-key", 0, true);
    run.send(&[("a", 5), ("b", 6)])?;
    let mut stored = Stored { topics: run.test.log().image(NAME), files: read_files(&run.dir) };

    // A copy of the job uploads the snapshots, since that lets it trim its journals.
    let mut copy = Run::on(&stored, NAME)?.with_remote_snapshots()?;
    copy.test.checkpoint()?;
    stored.files.extend(read_files(&copy.dir).into_iter().filter(|(path, _)| path.starts_with(REMOTE)));
    Ok(stored)
}

//! Idleness, ingestion time and processing time.

use std::sync::Arc;
use std::time::Duration;

use tidegate::log::{Bounds, Log, Membership, Message, Messages, Outcome, Write};
use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};

use crate::basics::{at, sorted};

const SECOND: Duration = Duration::from_secs(1);

/// Emits each record once the watermark is this many milliseconds past it, and a late one at once, marked as such.
pub struct Alarm(pub u64);

impl Process for Alarm {
    type Key = String;
    type In = String;
    type Out = String;
    type State = ();

    fn state(&self) {}

    fn on_record(&self, text: String, (): &mut (), ctx: &mut Context<'_, String, String>) -> Result<(), BoxError> {
        match ctx.is_late() {
            true => ctx.emit(format!("late {text}")),
            false => ctx.set_timer(text, ctx.timestamp() + Duration::from_millis(self.0))?,
        }
        Ok(())
    }

    fn on_timer(&self, text: &str, (): &mut (), ctx: &mut Context<'_, String, String>) -> Result<(), BoxError> {
        ctx.emit(text.to_owned());
        Ok(())
    }
}

/// Four partitions are shuffled into alarms of one second.
struct Bench {
    test: TestJob,
    input: TestTopic<String>,
    output: TestTopic<String>,
    start: Timestamp,
}

impl Bench {
    fn new(settings: &[(&str, &str)], adjust: fn(Source<String>) -> Source<String>) -> Result<Self> {
        let test = TestJob::with_settings(settings)?;
        let (input, output) = (test.topic_with_partitions("in", 4, Text), test.topic("out", Text));
        let texts = test.job().source("read", adjust(input.source())).filter(|text| text != "noise");
        texts.key_by("by-text", Text, String::clone).process("alarm", Alarm(1_000)).sink("write", output.sink());
        Ok(Self { start: test.wall_clock(), test, input, output })
    }

    fn write(&self, partition: u32, time: Timestamp, text: &str) -> Result<()> {
        self.input.write_to(partition, Record::new(text.to_owned()).with_timestamp(time))
    }

    fn output_after(&mut self, time: Duration) -> Result<Vec<String>> {
        self.test.advance_wall_clock(time)?;
        self.test.take_output(&self.output).map(sorted)
    }

    /// The ends of topics that any transaction or note would move.
    fn traces(&self) -> Vec<Bounds> {
        let shuffle = (0..4).map(|partition| ("test-shuffle-by-text", partition));
        let places = shuffle.chain([("test-control", 0)]);
        places.map(|(topic, partition)| self.test.log().bounds(topic, partition).unwrap()).collect()
    }
}

/// What the job logs while `run` runs.
fn log_of(run: impl FnOnce() -> Result<()>) -> Result<String> {
    // With only one subscriber, `tracing` lets a test on another thread switch a message off for good.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let file = tempfile::NamedTempFile::new().unwrap();
    let logs = tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::new(file.reopen().unwrap()));
    tracing::subscriber::with_default(logs.finish(), run)?;
    Ok(std::fs::read_to_string(file.path()).unwrap())
}

/// Partition 0 is busy, 1 is wholly filtered out, 2 goes quiet, and 3 is empty.
fn write_unevenly(bench: &Bench) -> Result<()> {
    let ago = |seconds| bench.start - SECOND * seconds;
    let records =
        [(0, 60, "a"), (0, 0, "b"), (0, 0, "c"), (1, 0, "noise"), (1, 0, "noise"), (2, 60, "d"), (2, 50, "e")];
    records.into_iter().try_for_each(|(partition, seconds, text)| bench.write(partition, ago(seconds), text))
}

#[test]
fn idle_partition_holds_time_back_by_default_and_is_named() -> Result<()> {
    let mut bench = Bench::new(&[], |source| source)?;
    write_unevenly(&bench)?;
    let log = log_of(|| (0..6).try_for_each(|_| bench.output_after(SECOND * 10).map(|out| assert!(out.is_empty()))))?;
    assert_eq!(log.matches("has been silent").count(), 1, "{log}");
    assert!(
        log.contains("topic `in`, partition 3 has been silent") && log.contains("sources.read.idle_after"),
        "{log}"
    );

    (0..2).try_for_each(|_| bench.write(3, bench.start, "noise"))?;
    assert_eq!(bench.output_after(Duration::ZERO)?, ["a", "d"]);
    let log = log_of(|| bench.output_after(SECOND * 60).map(drop))?;
    assert!(log.contains("topic `in`, partition 2 has been silent"), "{log}");
    Ok(())
}

#[test]
fn idle_partition() -> Result<()> {
    let mut bench = Bench::new(&[("sources.read.idle_after", "5s")], |source| source.out_of_order(SECOND * 2))?;
    write_unevenly(&bench)?;
    assert!(bench.output_after(SECOND * 4)?.is_empty());
    assert_eq!(bench.output_after(SECOND)?, ["a", "d", "e"]);
    // The alarm's own second, the silence and the disorder.
    assert!(bench.output_after(SECOND * 3)?.is_empty());
    assert_eq!(bench.output_after(Duration::from_millis(1))?, ["b", "c"]);

    bench.test.lose_disk_and_recover()?;
    bench.write(2, bench.start, "stale")?;
    bench.write(2, bench.test.wall_clock(), "fresh")?;
    assert_eq!(bench.output_after(Duration::ZERO)?, ["late stale"]);
    assert_eq!(bench.output_after(SECOND * 9)?, ["fresh"]);
    Ok(())
}

#[test]
fn false_idleness() -> Result<()> {
    let mut bench = Bench::new(&[], |source| source.idle_after(SECOND * 2))?;
    let text = |partition, second| format!("{partition}-{second}");
    let records: Vec<_> = (0..2).flat_map(|partition| (0..600).map(move |second| (partition, second))).collect();
    // The reader has seen the partition's end, and then hears nothing more.
    bench.test.checkpoint()?;
    bench.test.log().hold("in", 1, true);
    records
        .iter()
        .try_for_each(|&(partition, second)| bench.write(partition, at(second * 1_000), &text(partition, second)))?;
    for second in 0..10 {
        assert!(bench.output_after(SECOND)?.is_empty());
        if second == 5 {
            bench.test.crash_and_recover()?;
        }
    }
    bench.test.log().hold("in", 1, false);
    let expected = records.iter().map(|&(partition, second)| text(partition, second)).collect();
    assert_eq!(bench.output_after(SECOND * 2)?, sorted(expected));
    Ok(())
}

#[test]
fn open_transaction_blocks_readers() -> Result<()> {
    let mut bench = Bench::new(&[], |source| source.idle_after(SECOND * 2))?;
    let (log, mut undecided) = (bench.test.log().clone(), Messages::default());
    undecided.push(Message { value: Some(b"undecided"), timestamp: Some(at(0)), ..Message::default() });
    let (group, slots_topic, writer) = ("other".into(), "in".into(), "stuck".into());
    let mut stuck = log.join(&Membership { group, slots_topic, writer, session_timeout: SECOND, memory: 1 << 20 })?;
    let write = Write { topic: "in", partition: 1, messages: &undecided, packed: false };
    assert!(matches!(stuck.write(&[write])?, Outcome::Done(_)));
    bench.write(1, at(1_000), "hidden")?;
    bench.write(0, at(2_000), "seen")?;

    let said = log_of(|| (0..4).try_for_each(|_| bench.output_after(SECOND * 5).map(|out| assert!(out.is_empty()))))?;
    assert!(said.contains("topic `in`, partition 1 is blocked by an open transaction at offset 0"), "{said}");
    log.fence("stuck")?;
    assert_eq!(bench.output_after(SECOND * 2)?, ["hidden", "seen"]);
    Ok(())
}

#[test]
fn a_job_that_follows_the_clock_is_quiet_while_nothing_waits() -> Result<()> {
    for adjust in [|source: Source<String>| source.idle_after(SECOND), Source::ingestion_time, Source::processing_time]
    {
        let mut bench = Bench::new(&[], adjust)?;
        bench.write(0, bench.start, "only")?;
        assert_eq!(bench.output_after(SECOND * 3)?, ["only"]);
        let before = bench.traces();
        (0..10).try_for_each(|_| bench.test.advance_wall_clock(SECOND))?;
        assert_eq!(bench.traces(), before);
    }
    Ok(())
}

#[test]
fn an_idle_source_closes_a_combined_window_and_then_rests() -> Result<()> {
    let mut test = TestJob::new()?;
    let (input, output) = (test.topic("in", Text), test.topic::<u64>("out", Json));
    let texts = test.job().source("read", input.source().idle_after(SECOND)).key_by("by-text", Text, String::clone);
    texts.window(Tumbling::of(SECOND)).count("count").map(|count| count.value).sink("write", output.sink());
    (0..5).try_for_each(|_| test.send(&input, test.wall_clock(), "tide".into()))?;
    test.advance_wall_clock(SECOND * 3)?;
    assert_eq!(test.take_output(&output)?, [5]);

    let before = test.log().bounds("test-shuffle-by-text", 0)?;
    test.advance_wall_clock(SECOND * 10)?;
    assert_eq!(test.log().bounds("test-shuffle-by-text", 0)?, before);
    Ok(())
}

#[test]
fn an_idle_source_rests_while_another_holds_a_timer_back() -> Result<()> {
    let mut test = TestJob::new()?;
    let [orders, prices] = ["orders", "prices"].map(|name| test.topic_with_partitions::<u8>(name, 1, Json));
    let output = test.topic("out", Json);
    let stream = test.job().keyed_source::<u8, _>("orders", orders.source());
    let table = test.job().table("prices", prices.source().idle_after(SECOND));
    stream.as_of_join(table, (Json, Json)).left("join").sink("write", output.sink());
    for order in [1, 2] {
        test.send_keyed(&orders, &0_u8, test.wall_clock(), order)?;
        (0..5).try_for_each(|_| test.advance_wall_clock(SECOND))?;
    }
    assert_eq!(test.take_output(&output)?, [(1, None::<u8>)]);

    let before = test.log().bounds("test-journal-orders", 0)?;
    (0..10).try_for_each(|_| test.advance_wall_clock(SECOND))?;
    assert_eq!(test.log().bounds("test-journal-orders", 0)?, before);
    Ok(())
}

#[test]
fn ingestion_time_keeps_the_messages_times_but_none_is_late() -> Result<()> {
    let mut bench = Bench::new(&[], Source::ingestion_time)?;
    let records = [(5_000, "a"), (6_000, "b"), (2_000, "behind")];
    records.into_iter().try_for_each(|(time, text)| bench.write(0, at(time), text))?;
    bench.test.advance_wall_clock(SECOND)?;
    let output = bench.test.take_records(&bench.output)?.into_iter();
    let alarms = sorted(output.map(|record| (record.value.unwrap(), record.timestamp.unwrap().as_millis())).collect());
    assert_eq!(alarms, [("a".into(), 6_000), ("b".into(), 7_000), ("behind".into(), 7_000)]);
    Ok(())
}

#[test]
fn processing_time_follows_the_wall_clock_whatever_is_unread() -> Result<()> {
    let mut bench = Bench::new(&[], Source::processing_time)?;
    bench.test.log().hold("in", 1, true);
    bench.write(0, Timestamp::MAX, "first")?;
    bench.write(1, at(0), "held")?;
    assert!(bench.output_after(SECOND)?.is_empty());
    assert_eq!(bench.output_after(Duration::from_millis(1))?, ["first"]);
    bench.test.log().hold("in", 1, false);
    bench.test.crash_and_recover()?;
    assert!(bench.output_after(SECOND)?.is_empty());
    assert_eq!(bench.output_after(SECOND)?, ["held"]);
    Ok(())
}

/// Keeps a record for a minute, and looks for it this many seconds later.
struct Recall(u32);

impl Process for Recall {
    type Key = String;
    type In = String;
    type Out = Option<String>;
    type State = ValueState<String>;

    fn state(&self) -> Self::State {
        ValueState::new("kept", Text).with_ttl(Ttl::event_time(60 * SECOND))
    }

    fn on_record(
        &self,
        text: String,
        kept: &mut Self::State,
        ctx: &mut Context<'_, String, Self::Out>,
    ) -> Result<(), BoxError> {
        kept.set(ctx, text)?;
        Ok(ctx.set_timer("recall", ctx.timestamp() + self.0 * SECOND)?)
    }

    fn on_timer(
        &self,
        _: &str,
        kept: &mut Self::State,
        ctx: &mut Context<'_, String, Self::Out>,
    ) -> Result<(), BoxError> {
        let text = kept.take(ctx)?;
        ctx.emit(text);
        Ok(())
    }
}

#[test]
fn a_timer_sees_state_as_of_its_own_time_when_the_watermark_leaps() -> Result<()> {
    for (seconds, expected) in [(59, Some("a".to_owned())), (60, None)] {
        let mut test = TestJob::new()?;
        let (input, output) = (test.topic("in", Text), test.topic("out", Json));
        test.job().keyed_source("read", input.source()).process("recall", Recall(seconds)).sink("write", output.sink());
        test.send_keyed(&input, &"k".to_owned(), at(0), "a".into())?;
        test.advance_watermark(at(600_000))?;
        assert_eq!(test.take_output(&output)?, [expected]);
    }
    Ok(())
}

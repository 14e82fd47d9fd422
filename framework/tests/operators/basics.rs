//! Sources, sinks, stateless steps, process functions and timers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tidegate::ErrorKind;
use tidegate::prelude::*;
use tidegate::testing::TestJob;

pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

/// Adds up each key's numbers, and emits the total. It fails on 13 and panics on 17, after both.
pub struct Total;

impl Process for Total {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<u64>;

    fn state(&self) -> Self::State {
        ValueState::new("total", Json)
    }

    fn on_record(
        &self,
        number: u64,
        total: &mut Self::State,
        ctx: &mut Context<'_, String, u64>,
    ) -> Result<(), BoxError> {
        let total = total.or_default(ctx)?;
        *total += number;
        ctx.emit(*total);
        assert_ne!(number, 17, "seventeen");
        if number == 13 { Err("thirteen".into()) } else { Ok(()) }
    }
}

#[test]
fn streams_fork_and_merge() -> Result<()> {
    let mut test = TestJob::new()?;
    let (lines, words) = (test.topic("lines", Text), test.topic("words", Text));
    let split = |line: String| line.split(' ').map(String::from).collect::<Vec<_>>();
    let (all, more) = test.job().source("read", lines.source()).flat_map(split).fork();
    all.merge(more.filter(|word| word.len() > 3).map(|word| word.to_uppercase())).sink("write", words.sink());

    test.send(&lines, at(1), "low tide".into())?;
    assert_eq!(test.take_output(&words)?, ["low", "tide", "TIDE"]);
    Ok(())
}

#[test]
fn keys_headers_timestamps_and_tombstones_pass_through() -> Result<()> {
    let mut test = TestJob::new()?;
    let (input, output) = (test.topic("in", Text), test.topic("out", Text));
    test.job().source("read", input.source().records()).sink("write", output.sink().records());

    let key = "k".to_owned();
    let records = [Record::new("v".to_owned()).with_key(&key).with_header("a", "1"), Record::tombstone(&key)];
    let records = records.map(|record| record.with_timestamp(at(7)));
    records.iter().try_for_each(|record| test.send_record(&input, record.clone()))?;
    assert_eq!(test.take_records(&output)?, records);
    Ok(())
}

#[test]
fn a_source_looks_up_its_start_only_once() -> Result<()> {
    for (start, expected) in
        [(Start::Earliest, vec![1, 2, 3]), (Start::At(at(2)), vec![2, 3]), (Start::Latest, vec![3])]
    {
        let mut test = TestJob::new()?;
        let (input, output) = (test.topic_with_partitions("in", 1, Json), test.topic("out", Json));
        test.job().source("read", input.source().start(start)).sink("write", output.sink());
        (1..3).try_for_each(|number| input.write(Record::new(number).with_timestamp(at(number))))?;

        test.send(&input, at(3), 3)?;
        test.lose_disk_and_recover()?;
        assert_eq!(test.take_output(&output)?, expected);
    }
    Ok(())
}

const PAUSED: SideOutput<String> = SideOutput::new("paused");

/// Closes a visit 30 s after its last page, and reports a pause of 5 s on the wall clock.
struct Visits;

impl Process for Visits {
    type Key = String;
    type In = String;
    type Out = Vec<String>;
    type State = ValueState<Vec<String>>;

    fn state(&self) -> Self::State {
        ValueState::new("pages", Json)
    }

    fn on_record(
        &self,
        page: String,
        pages: &mut Self::State,
        ctx: &mut Context<'_, String, Self::Out>,
    ) -> Result<(), BoxError> {
        pages.or_default(ctx)?.push(page);
        ctx.set_timer("close", ctx.timestamp() + Duration::from_secs(30))?;
        Ok(ctx.set_wall_timer("pause", Duration::from_secs(5))?)
    }

    fn on_timer(
        &self,
        timer: &str,
        pages: &mut Self::State,
        ctx: &mut Context<'_, String, Self::Out>,
    ) -> Result<(), BoxError> {
        if timer == "pause" {
            ctx.emit_to(PAUSED, ctx.key().clone());
        } else if let Some(pages) = pages.take(ctx)? {
            ctx.cancel_timer("pause")?;
            ctx.emit(pages);
        }
        Ok(())
    }
}

#[test]
fn timers_move_fire_once_and_survive_crashes() -> Result<()> {
    let mut test = TestJob::new()?;
    let (pages, visits, pauses) = (test.topic("pages", Text), test.topic("visits", Json), test.topic("pauses", Text));
    let user = |page: &String| page[..3].to_owned();
    let closed = test.job().source("read", pages.source()).key_by("by-user", Text, user).process("visits", Visits);
    closed.side_output(PAUSED).sink("write-pauses", pauses.sink());
    closed.sink("write-visits", visits.sink());

    test.send(&pages, at(1_000), "ana/".into())?;
    test.checkpoint()?;
    test.send(&pages, at(9_000), "ana/cart".into())?;
    test.crash_and_recover()?;
    test.advance_wall_clock(Duration::from_millis(4_999))?;
    assert!(test.take_output(&pauses)?.is_empty());
    test.advance_wall_clock(Duration::from_millis(1))?;
    assert_eq!(test.take_output(&pauses)?, ["ana"]);

    test.advance_watermark(at(38_999))?;
    test.lose_disk_and_recover()?;
    assert!(test.take_output(&visits)?.is_empty());
    test.advance_watermark(at(39_000))?;
    test.crash_and_recover()?;
    assert_eq!(test.take_output(&visits)?, [["ana/", "ana/cart"]]);
    assert!(test.take_output(&pauses)?.is_empty());
    Ok(())
}

#[test]
fn mistakes_in_the_graph_are_named() -> Result<()> {
    type Build = fn(Stream<String>, Sink<String>);
    let mistakes: [(Build, &str); 4] = [
        (|lines, _| drop(lines), "goes nowhere"),
        (|lines, sink| lines.sink("read", sink), "a second step is named `read`"),
        (|lines, sink| lines.sink("a b", sink), "cannot name a step"),
        (|lines, sink| lines.partitions(2).sink("write", sink), "no meaning here"),
    ];
    for (build, expected) in mistakes {
        let mut test = TestJob::new()?;
        let lines = test.topic("lines", Text);
        build(test.job().source("read", lines.source()), lines.sink());
        let error = test.checkpoint().unwrap_err();
        assert!(error.kind() == ErrorKind::Graph && error.cause().contains(expected), "{error}");
    }
    Ok(())
}

#[test]
fn a_task_with_too_much_uncommitted_takes_no_more_input() -> Result<()> {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let mut test = TestJob::with_settings(&[("worker.memory", "64MiB")])?;
    let (input, output) = (test.topic_with_partitions("in", 1, Json), test.topic("out", Bytes));
    let inflate = |(): ()| vec![TAKEN.fetch_add(1, Ordering::Relaxed) as u8; 100_000];
    test.job().source("read", input.source()).map(inflate).sink("write", output.sink());
    (0..300).try_for_each(|_| input.write(Record::new(())))?;

    test.process()?;
    assert!((1..150).contains(&TAKEN.load(Ordering::Relaxed)));
    assert_eq!(test.take_output(&output)?.len(), 300);
    Ok(())
}

#[test]
fn json_refuses_a_number_that_it_could_not_read_back() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Rates {
        last: Vec<(u8, Option<f32>)>,
    }
    let encode = |rate| tidegate::Codec::encode(&Json, &Rates { last: vec![(1, rate)] }, &mut Vec::new());
    assert!(encode(None).is_ok() && encode(Some(0.5)).is_ok());
    assert!(encode(Some(f32::NAN)).is_err() && encode(Some(f32::INFINITY)).is_err());
}

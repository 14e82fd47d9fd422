//! Bad records: they stop the job, or are skipped or set aside without a trace.

use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};
use tidegate::{ErrorKind, Partitioner};

use crate::basics::{Total, at, sorted};

struct Bench {
    test: TestJob,
    input: TestTopic<String>,
    output: TestTopic<u64>,
    dead: TestTopic<Vec<u8>>,
}

impl Bench {
    fn new(settings: &[(&str, &str)]) -> Result<Self> {
        let test = TestJob::with_settings(settings)?;
        Ok(Self {
            input: test.topic("in", Text),
            output: test.topic("out", Json),
            dead: test.topic("dead", Bytes),
            test,
        })
    }

    /// One branch writes before the other can fail, so a failure has output to take back.
    fn build(&self) {
        let numbers = self.test.topic::<u64>("in", Json);
        let (echo, numbers) = self.test.job().keyed_source("read", numbers.source()).fork();
        echo.map(|number| number + 1_000).sink("echo", self.output.sink());
        numbers.process("total", Total).sink("write", self.output.sink());
    }

    fn write(&self, values: &[&str]) -> Result<()> {
        let record = |value: &str| Record::new(value.to_owned()).with_key(&"k".to_owned()).with_timestamp(at(1));
        values.iter().try_for_each(|value| self.input.write(record(value).with_header("trace", "7")))
    }
}

fn home() -> u32 {
    Partitioner::Murmur2.partition(b"k", 3)
}

#[test]
fn a_bad_record_stops_the_job_until_it_is_skipped() -> Result<()> {
    let cases = [
        ("{", "read", ErrorKind::BadRecord),
        ("13", "total", ErrorKind::Callback),
        ("17", "total", ErrorKind::Callback),
    ];
    for (bad, step, kind) in cases {
        let mut bench = Bench::new(&[])?;
        bench.build();
        bench.write(&["1", bad, "2"])?;
        let error = bench.test.checkpoint().unwrap_err();
        let place = format!("in:{}:1", home());
        assert_eq!((error.kind(), error.step()), (kind, Some(step)), "{error}");
        assert!(error.remedy().unwrap().contains(&place), "{error}");

        bench.test.redeploy(&[("records.skip", &place)])?;
        bench.build();
        assert_eq!(bench.test.take_output(&bench.output)?, [1_001, 1, 1_002, 3]);
    }
    Ok(())
}

#[test]
fn poison_record() -> Result<()> {
    let mut bench = Bench::new(&[])?;
    bench.build();
    bench.test.job().dead_letters(bench.dead.sink());
    bench.write(&["1", "{", "13", "2", "17", "13", "4"])?;
    bench.input.write_to((home() + 1) % 3, Record::new("5".to_owned()).with_key(&"k".to_owned()))?;
    bench.test.process()?;
    bench.test.crash_and_recover()?;

    assert_eq!(bench.test.take_output(&bench.output)?, [1_001, 1, 1_002, 3, 1_004, 7]);
    let letters = bench.test.take_records(&bench.dead)?;
    let values = letters.iter().map(|letter| String::from_utf8(letter.value.clone().unwrap()).unwrap()).collect();
    assert_eq!(sorted(values), ["13", "13", "17", "5", "{"]);
    let panicked = letters.iter().find(|letter| letter.value.as_deref() == Some(b"17")).unwrap();
    let header = |name| str::from_utf8(panicked.header(name).unwrap()).unwrap();
    assert_eq!(["trace", "tidegate-step", "tidegate-topic", "tidegate-offset"].map(header), ["7", "total", "in", "4"]);
    assert!(header("tidegate-error").contains("seventeen"));

    bench.test.lose_disk_and_recover()?;
    bench.write(&["1"])?;
    assert_eq!(bench.test.take_output(&bench.output)?, [1_001, 8]);
    Ok(())
}

#[test]
fn a_job_that_fails_on_everything_stops() -> Result<()> {
    let mut bench = Bench::new(&[("records.max_dead_letters_per_minute", "3")])?;
    bench.build();
    bench.test.job().dead_letters(bench.dead.sink());
    bench.write(&["{"; 3])?;
    assert_eq!(bench.test.take_output(&bench.dead)?.len(), 3);
    bench.write(&["{"])?;
    assert!(bench.test.checkpoint().unwrap_err().remedy().unwrap().contains("max_dead_letters_per_minute"));
    Ok(())
}

#[test]
fn a_message_past_the_topics_limit_is_a_bad_record() -> Result<()> {
    let mut test = TestJob::new()?;
    test.log().set_max_message_bytes(2_000);
    let (sizes, output) = (test.topic("in", Json), test.topic("out", Bytes));
    test.job().source("read", sizes.source()).map(|size| vec![0; size]).sink("write", output.sink());
    test.send(&sizes, at(1), 2_000)?;
    let error = test.send(&sizes, at(1), 2_001).unwrap_err();
    assert!(error.step() == Some("write") && error.remedy().unwrap().contains("max.message.bytes"), "{error}");
    Ok(())
}

/// Takes over [`Total`]'s state with another type, and does this with the error.
struct Misreads(fn(tidegate::Error) -> Result<(), BoxError>);

impl Process for Misreads {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<bool>;

    fn state(&self) -> Self::State {
        ValueState::new("total", Json)
    }

    fn on_record(&self, _: u64, flag: &mut Self::State, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        flag.get(ctx).map(drop).or_else(self.0)
    }
}

#[test]
fn unreadable_state_stops_the_job_even_if_the_callback_hides_the_error() -> Result<()> {
    for function in
        [Misreads(|error| Err(error.to_string().into())), Misreads(|error| panic!("{error}")), Misreads(|_| Ok(()))]
    {
        let mut bench = Bench::new(&[])?;
        bench.build();
        bench.write(&["1"])?;
        bench.test.checkpoint()?;

        bench.test.redeploy(&[])?;
        let numbers = bench.test.topic::<u64>("in", Json);
        bench.test.job().keyed_source("read", numbers.source()).process("total", function).discard();
        bench.test.job().dead_letters(bench.dead.sink());
        bench.write(&["2"])?;
        assert_eq!(bench.test.checkpoint().unwrap_err().kind(), ErrorKind::Incompatible);
    }
    Ok(())
}

/// Sets a timer that fails, and emits its name when it is told so.
struct Mender;

impl CoProcess for Mender {
    type Key = u8;
    type Left = u8;
    type Right = u8;
    type Out = String;
    type State = ();

    fn state(&self) {}

    fn on_left(&self, _: u8, (): &mut (), ctx: &mut Context<'_, u8, String>) -> Result<(), BoxError> {
        Ok(ctx.set_timer("unhandled", ctx.timestamp())?)
    }

    fn on_right(&self, _: u8, (): &mut (), _: &mut Context<'_, u8, String>) -> Result<(), BoxError> {
        Ok(())
    }

    fn after_failed_timer(&self, timer: &str, (): &mut (), ctx: &mut Context<'_, u8, String>) -> Result<(), BoxError> {
        ctx.emit(timer.to_owned());
        Ok(())
    }
}

#[test]
fn a_function_of_two_inputs_is_told_of_a_failed_timer() -> Result<()> {
    let mut test = TestJob::new()?;
    let (topics, output) = (["left", "right"].map(|name| test.topic::<u8>(name, Json)), test.topic("out", Text));
    let [left, right] = topics.each_ref().map(|it| test.job().keyed_source::<u8, _>(it.name(), it.source()));
    left.process_with("mend", right, Mender).sink("write", output.sink());
    test.job().dead_letters(test.topic("dead", Bytes).sink());
    test.send_keyed(&topics[0], &0_u8, Timestamp::from_millis(1), 0)?;
    test.advance_watermark(Timestamp::from_millis(1))?;
    assert_eq!(test.take_output(&output)?, ["unhandled"]);
    Ok(())
}

/// Keeps the inverse of each number, which JSON cannot hold for zero.
struct Inverse;

impl Process for Inverse {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<f64>;

    fn state(&self) -> Self::State {
        ValueState::new("sum", Json)
    }

    fn on_record(
        &self,
        number: u64,
        sum: &mut Self::State,
        ctx: &mut Context<'_, String, u64>,
    ) -> Result<(), BoxError> {
        *sum.or_default(ctx)? += 1.0 / number as f64;
        ctx.emit(number);
        Ok(())
    }
}

#[test]
fn state_that_cannot_be_stored_names_the_record_that_made_it() -> Result<()> {
    let mut bench = Bench::new(&[])?;
    let build = |Bench { test, output, .. }: &Bench| {
        let numbers = test.job().keyed_source("read", test.topic("in", Json).source());
        numbers.process("inverse", Inverse).sink("write", output.sink());
    };
    build(&bench);
    bench.write(&["1", "0", "2"])?;
    let (error, place) = (bench.test.checkpoint().unwrap_err(), format!("in:{}:1", home()));
    assert!(error.remedy().unwrap().contains(&place), "{error}");

    bench.test.redeploy(&[("records.skip", &place)])?;
    build(&bench);
    assert_eq!(bench.test.take_output(&bench.output)?, [1, 2]);
    Ok(())
}

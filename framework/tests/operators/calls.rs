//! Async calls, against a service that answers only when the test says.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tidegate::ErrorKind;
use tidegate::prelude::*;
use tidegate::testing::{Fault, TestJob, TestTopic};
use tokio::sync::oneshot;

use crate::basics::{Total, at, sorted};
use crate::time::Alarm;

type Reply = Result<u64, BoxError>;
type Request = (u64, oneshot::Sender<Reply>);

/// Keeps each request until it is answered.
#[derive(Clone, Default)]
struct Service(Arc<Mutex<Vec<Request>>>);

impl Service {
    fn call(&self, request: u64) -> impl Future<Output = Reply> + use<> {
        let (sender, reply) = oneshot::channel();
        self.0.lock().unwrap().push((request, sender));
        async { reply.await? }
    }

    /// The requests whose callers still wait.
    fn open(&self) -> Vec<u64> {
        let mut requests = self.0.lock().unwrap();
        requests.retain(|(_, sender)| !sender.is_closed());
        sorted(requests.iter().map(|(request, _)| *request).collect())
    }

    fn answer(&self, request: u64, reply: Reply) {
        let mut requests = self.0.lock().unwrap();
        let index = requests.iter().position(|(it, sender)| *it == request && !sender.is_closed()).expect("it is open");
        requests.remove(index).1.send(reply).unwrap();
    }
}

struct Bench {
    test: TestJob,
    service: Service,
    input: TestTopic<u64>,
    output: TestTopic<u64>,
}

impl Bench {
    fn new(partitions: u32) -> Result<Self> {
        let test = TestJob::new()?;
        let (input, output) = (test.topic_with_partitions("in", partitions, Json), test.topic("out", Json));
        Ok(Self { test, service: Service::default(), input, output })
    }

    fn calls(&self, options: CallOptions) -> KeyedStream<String, (u64, Result<u64, CallError>)> {
        let (requests, service) = (self.test.job().keyed_source("read", self.input.source()), self.service.clone());
        requests.call("ask", Json, options, move |request| service.call(request))
    }

    /// Adds up each key's replies.
    fn totals(&self, options: CallOptions) {
        self.calls(options).try_map(|(_, reply)| reply).process("total", Total).sink("write", self.output.sink());
    }

    fn send(&mut self, key: &str, request: u64) -> Result<()> {
        self.test.send_keyed(&self.input, &key.to_owned(), at(request as i64), request)
    }

    fn answer(&mut self, request: u64, reply: u64) -> Result<Vec<u64>> {
        self.service.answer(request, Ok(reply));
        self.test.take_output(&self.output)
    }
}

#[test]
fn calls_are_ordered_for_a_key_and_concurrent_up_to_the_limit() -> Result<()> {
    let mut bench = Bench::new(1)?;
    bench.totals(CallOptions::default().limit(2));
    [("a", 1), ("a", 2), ("b", 3), ("c", 4)].into_iter().try_for_each(|(key, request)| bench.send(key, request))?;
    assert_eq!(bench.service.open(), [1, 3]);
    assert_eq!(bench.answer(3, 30)?, [30]);
    assert_eq!(bench.service.open(), [1, 4]);
    assert_eq!(bench.answer(1, 10)?, [10]);
    assert_eq!(bench.answer(2, 20)?, [30]);
    Ok(())
}

#[test]
fn records_without_a_key_are_all_concurrent() -> Result<()> {
    let mut bench = Bench::new(1)?;
    let (requests, service) = (bench.test.job().source("read", bench.input.source()), bench.service.clone());
    let replies = requests.call("ask", Json, CallOptions::default(), move |request| service.call(request));
    replies.try_map(|(_, reply)| reply).sink("write", bench.output.sink());
    (1..=3).try_for_each(|request| bench.test.send(&bench.input, at(0), request))?;
    assert_eq!(bench.answer(3, 30)?, [30]);
    assert_eq!(bench.service.open(), [1, 2]);
    Ok(())
}

#[test]
fn a_slow_call_blocks_no_checkpoint_and_is_made_again_after_a_crash() -> Result<()> {
    let mut bench = Bench::new(1)?;
    bench.totals(CallOptions::default());
    bench.send("slow", 1)?;
    bench.send("quick", 2)?;
    assert_eq!(bench.answer(2, 20)?, [20]);

    // Only the journal has the record now.
    tidegate::log::Log::trim(bench.test.log(), "in", 0, 2)?;
    bench.test.lose_disk_and_recover()?;
    assert_eq!(bench.service.open(), [1]);
    bench.service.answer(1, Ok(11));
    bench.test.process()?;
    bench.test.crash_and_recover()?;
    assert_eq!(bench.answer(1, 10)?, [10]);
    bench.test.crash_and_recover()?;
    assert!(bench.service.open().is_empty());
    Ok(())
}

#[test]
fn timeouts_and_retries_follow_the_clock() -> Result<()> {
    let (mut bench, ms) = (Bench::new(1)?, Duration::from_millis);
    let errors = bench.test.topic("errors", Text);
    let replies = bench.calls(CallOptions::default().timeout(ms(1_000)).retries(2).backoff(ms(100)));
    replies.map(|(request, reply)| format!("{request}: {reply:?}")).sink("write", errors.sink());
    bench.send("a", 1)?;
    bench.send("a", 2)?;
    let mut open_after = |millis| bench.test.advance_wall_clock(ms(millis)).map(|()| bench.service.open());

    let (under_way, pausing) = (&[1][..], &[][..]);
    for (millis, open) in [(999, under_way), (1, pausing), (99, pausing), (1, under_way), (1_000, pausing)] {
        assert_eq!(open_after(millis)?, open);
    }
    assert_eq!([open_after(199)?, open_after(1)?, open_after(1_000)?], [pausing, under_way, &[2]]);

    for pause in [100, 200, 400] {
        bench.service.answer(2, Err(format!("busy for {pause}").into()));
        bench.test.advance_wall_clock(ms(pause))?;
    }
    assert_eq!(bench.test.take_output(&errors)?, ["1: Err(TimedOut)", r#"2: Err(Failed("busy for 400"))"#]);
    Ok(())
}

#[test]
fn a_pending_call_holds_back_the_watermark() -> Result<()> {
    let mut bench = Bench::new(1)?;
    let events = bench.test.topic("events", Text);
    let replies = bench.calls(CallOptions::default()).map(|(request, _)| request.to_string());
    replies.key_by("to-one", Text, |_| String::new()).process("alarm", Alarm(0)).sink("write", events.sink());
    [("a", 10), ("b", 20)].into_iter().try_for_each(|(key, request)| bench.send(key, request))?;
    bench.service.answer(20, Ok(0));
    bench.test.advance_watermark(at(1_000))?;
    bench.test.crash_and_recover()?;
    assert!(bench.test.take_output(&events)?.is_empty());
    bench.service.answer(10, Ok(0));
    assert_eq!(bench.test.take_output(&events)?, ["10", "20"]);
    Ok(())
}

#[test]
fn a_full_step_stops_its_tasks_input() -> Result<()> {
    let mut bench = Bench::new(1)?;
    bench.totals(CallOptions::default().limit(1));
    (0..25).try_for_each(|request| bench.send(&request.to_string(), request))?;
    bench.test.checkpoint()?;
    let read = |test: &TestJob| tidegate::log::Log::committed(test.log(), "test", "in", 0).unwrap().unwrap().offset;
    assert_eq!(read(&bench.test), 10);
    for request in 0..25 {
        assert_eq!(bench.answer(request, 100 + request)?, [100 + request]);
    }
    assert_eq!(read(&bench.test), 25);
    Ok(())
}

#[test]
fn a_reply_that_fails_a_later_step_names_its_record_and_can_be_skipped() -> Result<()> {
    let mut bench = Bench::new(1)?;
    bench.totals(CallOptions::default());
    (1..=3).try_for_each(|request| bench.send("a", request))?;
    bench.answer(1, 1)?;
    let error = bench.answer(2, 13).unwrap_err();
    assert!(error.step() == Some("total") && error.remedy().unwrap().contains("in:0:1"), "{error}");

    bench.test.redeploy(&[("records.skip", "in:0:1")])?;
    bench.totals(CallOptions::default());
    bench.test.process()?;
    assert!(bench.answer(2, 13)?.is_empty());
    assert_eq!(bench.answer(3, 1)?, [2]);
    Ok(())
}

#[test]
fn a_call_that_panics_is_a_bad_record() -> Result<()> {
    let mut bench = Bench::new(1)?;
    let dead = bench.test.topic("dead", Bytes);
    bench.test.job().dead_letters(dead.sink());
    let requests = bench.test.job().keyed_source::<String, _>("read", bench.input.source());
    let replies = requests.call("ask", Json, CallOptions::default(), |request: u64| {
        assert_ne!(request, 1, "at once");
        async move { if request == 2 { panic!("later") } else { Reply::Ok(request) } }
    });
    replies.try_map(|(_, reply)| reply).sink("write", bench.output.sink());
    (1..=3).try_for_each(|request| bench.send("a", request))?;
    assert_eq!(bench.test.take_output(&bench.output)?, [3]);
    assert_eq!(bench.test.take_output(&dead)?, [b"1", b"2"]);
    Ok(())
}

#[test]
fn a_zero_limit_or_timeout_is_refused() -> Result<()> {
    for options in [CallOptions::default().limit(0), CallOptions::default().timeout(Duration::ZERO)] {
        let mut bench = Bench::new(1)?;
        bench.totals(options);
        assert_eq!(bench.test.process().unwrap_err().kind(), ErrorKind::Graph);
    }
    Ok(())
}

/// The reply to a request is the request itself, so 13 fails in `Total`.
#[test]
fn totals_equal_the_model_under_failures_and_crashes() -> Result<()> {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (partitions, limit) = (random.u32(1..4), random.usize(1..4));
        let mut bench = Bench::new(partitions)?;
        let dead = bench.test.topic("dead", Bytes);
        bench.test.job().dead_letters(dead.sink());
        bench.totals(CallOptions::default().limit(limit).retries(u32::MAX).timeout(Duration::from_secs(1)));

        let (mut model, mut poisoned) = (BTreeMap::<Vec<u8>, Vec<u64>>::new(), 0);
        for request in 100..400 {
            let open = bench.service.open();
            assert!(open.len() <= limit * partitions as usize, "seed {seed}");
            match (random.u8(..20), random.choice(open)) {
                (0..7, _) => {
                    let (key, request) = (random.u8(..6).to_string(), if random.u8(..12) == 0 { 13 } else { request });
                    bench.input.write(Record::new(request).with_key(&key).with_timestamp(at(0)))?;
                    match model.entry(key.into_bytes()) {
                        _ if request == 13 => poisoned += 1,
                        totals => {
                            let totals = totals.or_default();
                            totals.push(totals.last().unwrap_or(&0) + request);
                        }
                    }
                }
                (7..12, Some(request)) => bench.service.answer(request, Ok(request)),
                (12, Some(request)) => bench.service.answer(request, Err("busy".into())),
                (13, _) => bench.test.advance_wall_clock(Duration::from_millis(random.u64(..1_500)))?,
                (14, _) if random.bool() => bench.test.crash_and_recover()?,
                (14, _) => bench.test.lose_disk_and_recover()?,
                (15, _) => bench.test.log().fail_next(random.choice([Fault::Abort, Fault::UnknownCommitted]).unwrap()),
                (16, _) => bench.test.checkpoint()?,
                _ => bench.test.process()?,
            }
        }
        // A restart ends the pauses before retries.
        bench.test.crash_and_recover()?;
        while bench.test.checkpoint().map(|()| !bench.service.open().is_empty())? {
            bench.service.open().into_iter().for_each(|request| bench.service.answer(request, Ok(request)));
        }

        let mut output = BTreeMap::<_, Vec<_>>::new();
        for record in bench.test.take_records(&bench.output)? {
            output.entry(record.key.unwrap()).or_default().extend(record.value);
        }
        assert_eq!((output, dead.take()?.len()), (model, poisoned), "seed {seed}");
    }
    Ok(())
}

//! Starting from a savepoint with other partition counts, other stages, or on another cluster.

use std::time::Duration;

use tidegate::Then;
use tidegate::log::Log;

use super::*;

struct Shop {
    test: TestJob,
    topics: [TestTopic<u64>; 2],
    rates: TestTopic<u64>,
    output: TestTopic<String>,
}

impl Shop {
    fn new() -> Result<Self> {
        let test = TestJob::new()?;
        let (rates, output) = (test.topic("rates", Json), test.topic("out", Text));
        (0..7_u64).try_for_each(|key| rates.write(Record::new(key * 100).with_key(&key)))?;
        Ok(Self { topics: [test.topic("orders", Json), test.topic("payments", Json)], rates, output, test })
    }

    /// It has each kind of state that moves in a way of its own: timers, join buffers and their counter, records that
    /// wait to be sorted, a global table, calls, and windows.
    fn build(&self, [first, second]: [u32; 2]) {
        let (job, seconds) = (self.test.job(), Duration::from_secs);
        let [orders, payments] = [("orders", &self.topics[0]), ("payments", &self.topics[1])].map(|(name, topic)| {
            let numbers = job.source(name, topic.source().out_of_order(seconds(3)));
            numbers.key_by(&format!("{name}-by-key"), Json, |number| number % 7).partitions(first)
        });
        let pairs = orders.interval_join(payments, (Json, Json), seconds(2), seconds(2)).outer("pair");
        let sums = pairs.map(|(order, payment)| order.unwrap_or(0) * 1_000 + payment.unwrap_or(0));
        let rates = job.global_table::<u64, _>("rates", self.rates.source(), Json);
        let rated = sums.global_join("rate", rates, |sum| sum % 7).map(|(sum, rate)| sum + rate.expect("it is loaded"));
        let called =
            rated.call("call", Json, CallOptions::default(), |sum| async move { Ok::<_, BoxError>(sum + 100) });
        let regrouped = called.map(|(_, sum)| sum.unwrap()).key_by("again", Json, |sum| (sum % 5).to_string());
        let (sorted, windowed) = regrouped.partitions(second).fork();
        let sorted = sorted.in_event_time_order(Json).stream("sort").map(|sum| format!("sorted {sum}"));
        let windows = windowed.window(Tumbling::of(seconds(10))).contents("window", Json);
        let windows = windows.map(|result| format!("{:?} {:?}", result.window, super::sorted(result.value)));
        sorted.merge(windows).with_key().map(|(key, line)| format!("{key} {line}")).sink("write", self.output.sink());
    }

    fn run(seed: u64, with_moves: bool) -> Result<Vec<String>> {
        let (mut shop, files) = (Self::new()?, TempDir::new().unwrap());
        let (mut input, mut moves) = (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
        shop.build([3, 2]);
        for step in 0..120 {
            let record = Record::new(input.u64(1..1_000)).with_timestamp(at(step * 300 + input.i64(0..2_000)));
            shop.topics[input.usize(..2)].write(record)?;
            if moves.u8(..6) == 0 || step % 40 == 0 {
                if moves.bool() { shop.test.process()? } else { shop.test.checkpoint()? }
            }
            if with_moves && step % 40 == 30 {
                let name = format!("job-{step}");
                shop.test.savepoint(files.path().join(&name), Then::Stop)?;
                shop.test.redeploy(&[("job.name", &name)])?;
                shop.build([moves.u32(1..6), moves.u32(1..6)]);
                shop.test.job().start_from(files.path().join(&name))?;
            }
        }
        shop.test.advance_watermark(at(100_000))?;
        shop.test.take_output(&shop.output).map(sorted)
    }
}

#[test]
fn moves_between_partition_counts_change_no_result() -> Result<()> {
    for seed in 0..12 {
        let expected = Shop::run(seed, false)?;
        assert!(expected.len() > 60);
        assert_eq!(Shop::run(seed, true)?, expected, "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_window_that_has_closed_does_not_open_again_in_another_task() -> Result<()> {
    let windows = |numbers: Numbers| numbers.window(Tumbling::of(Duration::from_secs(1))).count("w").map(|it| it.value);
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(windows);
    [500, 1_500].into_iter().try_for_each(|millis| rig.write("a", millis, 1))?;
    assert_eq!(rig.take()?, [1]);
    rig.test.savepoint(&dir, Then::Stop)?;
    rig.test.log().add_partitions("in", 4);
    rig.input = rig.test.topic_with_partitions("in", 7, Json);
    rig.deploy("wider", windows)?.start_from(&dir)?;
    [600, 1_600, 2_500].into_iter().try_for_each(|millis| rig.write("a", millis, 1))?;
    assert_eq!(rig.take()?, [2]);
    assert_eq!(rig.test.log().read_committed("wider-late", 0, 0).len(), 1);
    Ok(())
}

#[test]
fn another_cluster_must_be_told_where_its_topics_go_on() -> Result<()> {
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(total);
    rig.count("aab")?;
    rig.test.savepoint(&dir, Then::Stop)?;

    let test = TestJob::with_settings(&[("state.backend", "rocksdb"), ("sources.read.start", "latest")])?;
    test.log().create("so-that-ids-differ", 1);
    let mut other = Rig::on(test);
    other.write("aab", 1, 1)?;
    assert_refused(other.build(total).start_from(&dir), &["sources.read.start", "job.drop_state(\"read\")"]);
    assert_eq!(other.test.log().describe("test-control")?, None);
    let job = other.deploy("test", shuffled_total)?;
    job.drop_state("read");
    job.start_from(&dir)?;
    assert_eq!(other.count("ab")?, [2, 3]);
    Ok(())
}

struct TaskTotal;

impl Process for TaskTotal {
    type Key = String;
    type In = u64;
    type Out = u64;
    type State = ValueState<u64>;

    fn state(&self) -> Self::State {
        Total.state().per_task()
    }

    fn on_record(&self, one: u64, all: &mut Self::State, ctx: &mut Context<'_, String, u64>) -> Result<(), BoxError> {
        Total.on_record(one, all, ctx)
    }
}

#[test]
fn state_of_a_task_stays_with_it_or_is_refused() -> Result<()> {
    let of = |partitions| move |numbers| shuffled(numbers, partitions).process("all", TaskTotal);
    let mut rig = Rig::new()?;
    let dir = rig.path("saved");
    rig.build(of(1));
    assert_eq!(rig.count("ab")?, [1, 2]);
    rig.test.savepoint(&dir, Then::Stop)?;
    assert_refused(rig.deploy("copy", of(2))?.start_from(&dir), &["belongs to tasks"]);
    rig.deploy("copy", of(1))?.start_from(&dir)?;
    assert_eq!(rig.count("c")?, [3]);
    Ok(())
}

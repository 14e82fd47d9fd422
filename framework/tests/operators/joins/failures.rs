use std::cell::Cell;
use std::time::Duration;

use tidegate::prelude::*;
use tidegate::testing::TestJob;
use tidegate::{ErrorKind, Partitioner};

use crate::basics::{at, sorted};

const SECOND: Duration = Duration::from_secs(1);

fn keyed<T>(key: u32, time: i64, value: T) -> Record<T> {
    Record::new(value).with_key(&key).with_timestamp(at(time))
}

#[test]
fn stream_outruns_table() -> Result<()> {
    const ROWS: u32 = 2_000;
    for restart_after in 0..3 {
        let mut test = TestJob::new()?;
        let (orders, prices, out) = (test.topic("orders", Json), test.topic("prices", Json), test.topic("out", Json));
        let (stream, table) =
            (test.job().keyed_source::<u32, _>("read", orders.source()), test.job().table("table", prices.source()));
        stream.as_of_join(table, (Json, Json)).left("join").sink("write", out.sink());
        for version in 0..2 {
            (0..ROWS)
                .try_for_each(|key| prices.write(keyed(key, i64::from(version * 2 * ROWS + key), key + version)))?;
        }
        (0..ROWS).try_for_each(|key| orders.write(keyed(key, i64::from(ROWS + key), key)))?;

        (0..3).for_each(|partition| test.log().hold("prices", partition, true));
        assert_eq!(test.take_output(&out)?, []);
        for partition in 0..3 {
            test.log().hold("prices", partition, false);
            test.process()?;
            if partition == restart_after { test.lose_disk_and_recover()? } else { test.checkpoint()? }
        }
        test.advance_watermark(at(1_000_000))?;
        assert!(sorted(test.take_output(&out)?).into_iter().eq((0..ROWS).map(|key| (key, Some(key)))));
    }
    Ok(())
}

#[test]
fn false_unmatched_join_result() -> Result<()> {
    for (offset, is_partner) in [(-1, false), (0, true), (5_000, true), (10_000, true), (10_001, false)] {
        for is_swapped in [false, true] {
            let mut test = TestJob::new()?;
            let [first, second] = ["first", "second"].map(|name| test.topic_with_partitions::<i64>(name, 1, Json));
            let out = test.topic("out", Json);
            let [firsts, seconds] =
                [&first, &second].map(|it| test.job().keyed_source::<u32, _>(it.name(), it.source()));
            let joined = match is_swapped {
                false => firsts.interval_join(seconds, (Json, Json), Duration::ZERO, SECOND * 10).outer("join"),
                true => seconds
                    .interval_join(firsts, (Json, Json), SECOND * 10, Duration::ZERO)
                    .outer("join")
                    .map(|(a, b)| (b, a)),
            };
            joined.sink("write", out.sink());

            let (start, other) = (100_000, 100_000 + offset);
            test.send_record(&first, keyed(7, start, start))?;
            test.advance_watermark(at((other - 1).min(start + 9_999)))?;
            test.crash_and_recover()?;
            assert_eq!(test.take_output(&out)?, [], "a partner can still come");
            test.send_record(&second, keyed(7, other, other))?;
            test.advance_watermark(at(1_000_000))?;
            let apart = vec![(None, Some(other)), (Some(start), None)];
            assert_eq!(
                sorted(test.take_output(&out)?),
                if is_partner { vec![(Some(start), Some(other))] } else { apart }
            );
        }
    }
    Ok(())
}

#[test]
fn partitioner_mismatch() -> Result<()> {
    type Read = fn(&Job, Source<u32>, Source<u32>) -> [KeyedStream<u32, u32>; 2];
    let run = |build: Read| {
        let mut test = TestJob::new()?;
        let [java, python] = ["java", "python"].map(|name| test.topic_with_partitions(name, 6, Json));
        let out = test.topic("out", Json);
        let [left, right] = build(test.job(), java.source(), python.source());
        left.interval_join(right, (Json, Json), SECOND, SECOND).inner("join").sink("write", out.sink());
        for time in [0, 60_000] {
            for key in 0..1_000_u32 {
                java.write(keyed(key, time, key))?;
                python.write_to(Partitioner::Crc32.partition(&key.to_be_bytes(), 6), keyed(key, time, key))?;
            }
            assert!(sorted(test.take_output(&out)?).into_iter().eq((0..1_000).map(|key| (key, key))));
            test.crash_and_recover()?;
        }
        Ok::<_, tidegate::Error>(())
    };
    run(|job, java, python| {
        [job.keyed_source("java", java), job.source("python", python).key_by("key", Json, |key| *key)]
    })?;

    let misplaced =
        run(|job, java, python| [job.keyed_source("java", java), job.keyed_source("python", python)]).unwrap_err();
    assert!(misplaced.cause().contains("misplaced") && misplaced.remedy().unwrap().contains("key_by"), "{misplaced}");
    let declared = run(|job, java, python| {
        [job.keyed_source("java", java), job.keyed_source("python", python.partitioner(Partitioner::Crc32))]
    });
    let declared = declared.unwrap_err();
    assert!(declared.kind() == ErrorKind::Graph && declared.remedy().unwrap().contains("key_by"), "{declared}");
    Ok(())
}

thread_local! {
    /// How many values of `Counted` there are, and the most that there have been.
    static COUNTED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// A record that is counted for as long as the job holds it.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(from = "u32")]
struct Counted(u32);

impl From<u32> for Counted {
    fn from(number: u32) -> Self {
        COUNTED.with(|it| it.update(|(now, peak)| (now + 1, peak.max(now + 1))));
        Self(number)
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.0.into()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        COUNTED.with(|it| it.update(|(now, peak)| (now - 1, peak)));
    }
}

#[test]
fn backfill_skew() -> Result<()> {
    // A dense record every 3 s, and a sparse one every 300 s.
    let peak_state = |sparse_records: u32| -> Result<usize> {
        let mut test = TestJob::new()?;
        let [dense, sparse] = ["dense", "sparse"].map(|name| test.topic_with_partitions::<Counted>(name, 1, Json));
        let out = test.topic("out", Json);
        let [denses, sparses] = [&dense, &sparse].map(|it| test.job().keyed_source::<u32, _>(it.name(), it.source()));
        let joined = denses.interval_join(sparses, (Json, Json), SECOND * 299, Duration::ZERO).inner("join");
        joined.map(|(dense, sparse)| (dense.0, sparse.0)).sink("write", out.sink());
        (0..sparse_records * 100)
            .try_for_each(|number| dense.write(keyed(0, i64::from(number) * 3_000, number.into())))?;
        (0..sparse_records)
            .try_for_each(|number| sparse.write(keyed(0, i64::from(number) * 300_000, number.into())))?;

        COUNTED.set((0, 0));
        test.log().hold("sparse", 0, true);
        test.checkpoint()?;
        test.log().hold("sparse", 0, false);
        assert!(sorted(test.take_output(&out)?).into_iter().eq((0..sparse_records * 100).map(|it| (it, it / 100))));
        Ok(COUNTED.get().1)
    };
    let (short, long) = (peak_state(50)?, peak_state(100)?);
    assert!(short >= 100 && long <= short + short / 10, "{short} records at most, and then {long}");
    Ok(())
}

#[test]
fn backfill_skew_between_partitions() -> Result<()> {
    let peak_state = |sparse_records: u32, lead: &str| -> Result<usize> {
        // A stage holds what one checkpoint brings it, so checkpoints must be small beside the history.
        let mut test = TestJob::with_settings(&[("shuffles.max_lead", lead), ("worker.memory", "48MiB")])?;
        let [dense, sparse] = [("dense", 2), ("sparse", 1)].map(|(it, n)| test.topic_with_partitions(it, n, Text));
        let out = test.topic("out", Json);
        let [denses, sparses] = [&dense, &sparse].map(|it| {
            let texts = test.job().source(it.name(), it.source());
            let keyed = texts.key_by(&format!("key-{}", it.name()), Text, |_| 0_u8).partitions(1);
            keyed.try_map(|text| text.trim_end().parse::<u32>().map(Counted::from))
        });
        let joined = denses.interval_join(sparses, (Json, Json), SECOND * 299, Duration::ZERO).inner("join");
        joined.map(|(dense, sparse)| (dense.0, sparse.0)).sink("write", out.sink());
        let dated = |number, step| Record::new(format!("{number:<4000}")).with_timestamp(at(i64::from(number) * step));
        (0..sparse_records * 100).try_for_each(|number| dense.write_to(number % 2, dated(number, 3_000)))?;
        (0..sparse_records).try_for_each(|number| sparse.write_to(0, dated(number, 300_000)))?;

        COUNTED.set((0, 0));
        test.log().hold("dense", 1, true);
        test.checkpoint()?;
        test.log().hold("dense", 1, false);
        assert!(sorted(test.take_output(&out)?).into_iter().eq((0..sparse_records * 100).map(|it| (it, it / 100))));
        Ok(COUNTED.get().1)
    };
    let (short, long, unbounded) = (peak_state(30, "500kB")?, peak_state(60, "500kB")?, peak_state(60, "1GB")?);
    assert!(long <= short + short / 4 && long * 2 < unbounded, "{short}, then {long}, and {unbounded} with no limit");
    Ok(())
}

/// The least that the journal holds while it is swept again and again.
fn swept_journal(test: &mut TestJob, mut stir: impl FnMut(&mut TestJob) -> Result<()>) -> Result<usize> {
    (0..12).try_fold(usize::MAX, |least, _| {
        stir(test)?;
        test.checkpoint()?;
        Ok(least.min(test.log().read_committed("test-journal-left", 0, 0).size()))
    })
}

#[test]
fn residue_per_key() -> Result<()> {
    const KEYS: u32 = 300;
    let mut test = TestJob::with_settings(&[("checkpoints.sweep_after", "1B")])?;
    let [left, right] = ["left", "right"].map(|name| test.topic_with_partitions::<Option<u32>>(name, 1, Json));
    let [mut lefts, mut rights] = [&left, &right].map(|topic| {
        let (first, rest) = test.job().keyed_source::<u32, _>(topic.name(), topic.source()).fork();
        let ((second, rest), mut streams) = (rest.fork(), vec![first]);
        streams.extend([second].into_iter().chain(<[_; 2]>::from(rest.fork())));
        streams
    });
    let mut next = || (lefts.pop().unwrap(), rights.pop().unwrap());
    let [a, b, c, d] = [next(), next(), next(), next()];
    a.0.interval_join(a.1, (Json, Json), SECOND, SECOND).outer("interval").discard();
    b.0.as_of_join(b.1, (Json, Json)).left("as-of").discard();
    c.0.table_join(c.1, (Json, Json)).outer("tables").discard();
    let pattern = Pattern::begin("row", Option::is_some).times(1..).followed_by("never", |_| false).within(SECOND);
    d.0.merge(d.1).pattern(pattern, Json).matches("pattern").discard();

    let (mut time, mut sizes) = (0, Vec::new());
    for round in 0..5 {
        for is_delete in [false, true] {
            time += 1;
            for key in (round * KEYS..(round + 1) * KEYS).map(|key| key.wrapping_mul(0x9e37_79b9)) {
                [&left, &right]
                    .into_iter()
                    .try_for_each(|it| it.write(keyed(key, time, (!is_delete).then_some(key))))?;
            }
            test.checkpoint()?;
        }
        sizes.push(swept_journal(&mut test, |test| {
            test.send_record(&left, keyed(0, time + 1, None))?;
            time += 2_000;
            test.advance_watermark(at(time))
        })?);
    }
    assert!(sizes[0] > 0 && sizes[4] < sizes[0] + KEYS as usize, "{sizes:?}");
    Ok(())
}

#[test]
fn a_result_that_fails_in_a_timer_leaves_no_residue() -> Result<()> {
    const KEYS: u32 = 100;
    type Step = fn(KeyedStream<u32, u32>, KeyedStream<u32, u32>) -> KeyedStream<u32, ()>;
    let steps: [Step; 2] = [
        |left, right| left.interval_join(right, (Json, Json), SECOND, SECOND).left("join").map(drop),
        |left, right| {
            let lonely = Pattern::begin("first", |_| true).not_followed_by(|_| true).within(SECOND);
            left.merge(right).pattern(lonely, Json).matches("pattern").map(drop)
        },
    ];
    for step in steps {
        let settings = [("checkpoints.sweep_after", "1B"), ("records.max_dead_letters_per_minute", "10000")];
        let mut test = TestJob::with_settings(&settings)?;
        let topics = ["left", "right"].map(|name| test.topic_with_partitions::<u32>(name, 1, Json));
        let [left, right] = topics.each_ref().map(|it| test.job().keyed_source::<u32, _>(it.name(), it.source()));
        step(left, right).try_map(|()| Err::<(), _>("unwanted")).discard();
        test.job().dead_letters(test.topic("dead", Bytes).sink());

        let (mut time, mut sizes) = (1, Vec::new());
        for round in 0..4 {
            let mut keys = (round * KEYS..(round + 1) * KEYS).map(|key| key.wrapping_mul(0x9e37_79b9));
            keys.try_for_each(|key| topics[0].write(keyed(key, time + 1, key)))?;
            sizes.push(swept_journal(&mut test, |test| {
                test.send_record(&topics[0], keyed(0, time + 1, 0))?;
                time += 2_000;
                test.advance_watermark(at(time))
            })?);
        }
        assert!(sizes[0] > 0 && sizes[3] < sizes[0] + KEYS as usize, "{sizes:?}");
    }
    Ok(())
}

#[test]
fn other_bounds_cannot_take_over_the_state() -> Result<()> {
    let mut test = TestJob::new()?;
    let topics = ["left", "right"].map(|name| test.topic::<u32>(name, Json));
    let build = |test: &TestJob, after| {
        let [left, right] = topics.each_ref().map(|it| test.job().keyed_source::<u32, _>(it.name(), it.source()));
        left.interval_join(right, (Json, Json), SECOND, after).inner("join").discard();
    };
    build(&test, SECOND);
    test.checkpoint()?;
    test.redeploy(&[])?;
    build(&test, SECOND * 2);
    let error = test.checkpoint().unwrap_err();
    assert!(error.kind() == ErrorKind::Incompatible && error.cause().contains("2000 ms after"), "{error}");
    Ok(())
}

#[test]
fn a_chain_of_table_joins_ends_on_the_latest_rows() -> Result<()> {
    // Whichever topic sorts first within a millisecond.
    for names in [["a", "b", "c"], ["b", "a", "c"]] {
        let mut test = TestJob::new()?;
        let topics = names.map(|name| test.topic_with_partitions::<u32>(name, 1, Json));
        let out = test.topic("out", Json);
        let [first, second, third] = topics.each_ref().map(|it| test.job().table::<u32, _>(it.name(), it.source()));
        let pairs = first.table_join(second, (Json, Json)).inner("pairs");
        pairs.table_join(third, (Json, Json)).inner("triples").sink("write", out.sink());
        for version in [1, 2] {
            topics.iter().try_for_each(|it| it.write(keyed(0, version.into(), version)))?;
        }
        test.advance_watermark(at(10))?;
        assert_eq!(test.take_output(&out)?.pop(), Some(Some(((2, 2), 2))), "{names:?}");
    }
    Ok(())
}

#[test]
fn a_window_join_refuses_sessions() -> Result<()> {
    let mut test = TestJob::new()?;
    let [left, right] =
        ["left", "right"].map(|name| test.job().keyed_source::<u8, u8>(name, test.topic(name, Json).source()));
    left.window_join(right, (Json, Json), Session::with_gap(SECOND)).inner("join").discard();
    let error = test.checkpoint().unwrap_err();
    assert!(error.kind() == ErrorKind::Graph && error.remedy().unwrap().contains("Tumbling"), "{error}");
    Ok(())
}

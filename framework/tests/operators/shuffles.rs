//! Shuffles: where records go, and what bounds them.

use std::collections::BTreeMap;

use tidegate::log::Log;
use tidegate::prelude::*;
use tidegate::testing::{Fault, TestJob, TestTopic};

use crate::basics::{Total, at, sorted};
use crate::time::Alarm;

/// The committed messages of each partition of a shuffle that are not trimmed yet, in bytes.
fn untrimmed(test: &TestJob, step: &str) -> Vec<usize> {
    let (log, topic) = (test.log(), format!("test-shuffle-{step}"));
    let bytes = |partition| log.read_committed(&topic, partition, log.bounds(&topic, partition).unwrap().start).size();
    (0..log.describe(&topic).unwrap().unwrap().partitions).map(bytes).collect()
}

fn read_of(test: &TestJob, partition: u32) -> u64 {
    test.log().committed("test", "in", partition).unwrap().map_or(0, |position| position.offset)
}

/// Writes a record of 1 kB for each second, to each of the partitions.
fn preload(input: &TestTopic<String>, seconds: i64) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for (partition, second) in (0..input.partitions()).flat_map(|it| (0..seconds).map(move |second| (it, second))) {
        let text = format!("{partition}-{second:<1000}");
        input.write_to(partition, Record::new(text.clone()).with_timestamp(at(second * 1_000)))?;
        texts.push(text);
    }
    Ok(sorted(texts))
}

#[test]
fn rebalance_deals_records_out_evenly() -> Result<()> {
    let mut test = TestJob::new()?;
    let (input, output) = (test.topic_with_partitions("in", 1, Json), test.topic_with_partitions("out", 5, Json));
    test.job().source("read", input.source()).rebalance("spread", Json).partitions(5).sink("write", output.sink());
    (0..100).try_for_each(|number| test.send(&input, at(number), number))?;
    test.crash_and_recover()?;
    let records = test.take_records(&output)?;
    assert!(records.iter().all(|record| record.value.map(at) == record.timestamp));
    assert_eq!(sorted(records.iter().filter_map(|record| record.value).collect()), Vec::from_iter(0..100));
    // Records without a key stay in the partition of their task.
    assert!((0..5).all(|partition| test.log().read_committed("out", partition, 0).len() == 20));
    Ok(())
}

#[test]
fn totals_equal_the_model_at_any_partition_counts() -> Result<()> {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (counts, limit) = ([(); 3].map(|()| random.u32(1..6)), random.u32(1..2_000).to_string());
        let mut test = TestJob::with_settings(&[("shuffles.max_backlog", &limit), ("shuffles.max_lead", &limit)])?;
        let (input, output) = (test.topic_with_partitions("in", counts[0], Json), test.topic("out", Json));
        let numbers = test.job().source("read", input.source()).rebalance("spread", Json).partitions(counts[1]);
        let numbers = numbers.key_by("by-digit", Json, |number: &u64| (number % 10).to_string()).partitions(counts[2]);
        numbers.process("total", Total).sink("write", output.sink());

        let mut model = BTreeMap::<Vec<u8>, (usize, u64)>::new();
        for number in 100..400 {
            let record = Record::new(number).with_timestamp(at(random.i64(0..1_000) * number as i64));
            input.write_to(random.u32(..counts[0]), record)?;
            let (count, total) = model.entry((number % 10).to_string().into()).or_default();
            (*count, *total) = (*count + 1, *total + number);
            match random.u8(..60) {
                0 => test.crash_and_recover()?,
                1 => test.lose_disk_and_recover()?,
                2 => test.log().fail_next(random.choice([Fault::Abort, Fault::UnknownAborted]).unwrap()),
                3..6 => test.log().hold("in", random.u32(..counts[0]), random.bool()),
                6..10 => test.checkpoint()?,
                10..30 => test.process()?,
                _ => {}
            }
        }
        (0..counts[0]).for_each(|partition| test.log().hold("in", partition, false));

        let mut totals = BTreeMap::<_, (usize, u64)>::new();
        for record in test.take_records(&output)? {
            let (count, total) = totals.entry(record.key.unwrap()).or_default();
            (*count, *total) = (*count + 1, record.value.unwrap());
        }
        assert_eq!(totals, model, "seed {seed}");
        assert_eq!(
            [untrimmed(&test, "spread").len(), untrimmed(&test, "by-digit").len()].map(|n| n as u32),
            counts[1..]
        );
    }
    Ok(())
}

#[test]
fn a_bad_record_behind_shuffles_names_its_origin() -> Result<()> {
    let mut test = TestJob::new()?;
    let (input, output) = (test.topic::<u64>("in", Json), test.topic("out", Json));
    let build = |job: &Job| {
        let numbers = job.source("read", input.source()).rebalance("spread", Json).partitions(2);
        numbers.key_by("to-one", Json, |_| String::new()).process("total", Total).sink("write", output.sink());
    };
    build(test.job());
    [1, 13].into_iter().try_for_each(|number| input.write_to(2, Record::new(number).with_timestamp(at(0))))?;
    let error = test.checkpoint().unwrap_err();
    let origin = error.origin().unwrap();
    assert_eq!((error.step(), &*origin.topic, origin.partition, origin.offset), (Some("total"), "in", 2, 1));

    test.redeploy(&[("records.skip", "in:2:1")])?;
    build(test.job());
    assert_eq!(test.take_output(&output)?, [1]);
    Ok(())
}

/// A worker on this budget has few bytes uncommitted, so the limit shows.
const TIGHT: [(&str, &str); 2] = [("shuffles.max_backlog", "1MB"), ("worker.memory", "48MiB")];

#[test]
fn a_stalled_reader_pauses_every_stage_before_it() -> Result<()> {
    let mut test = TestJob::with_settings(&TIGHT)?;
    let (input, output) = (test.topic_with_partitions("in", 2, Text), test.topic("out", Text));
    let texts = test.job().source("read", input.source()).rebalance("first", Text);
    texts.rebalance("second", Text).sink("write", output.sink());
    test.checkpoint()?;
    (0..2).for_each(|partition| test.log().hold("test-shuffle-second", partition, true));
    let texts = preload(&input, 15_000)?;

    // A restart forgets what it has written, and must not take that for an empty shuffle.
    for _ in 0..4 {
        test.checkpoint()?;
        test.crash_and_recover()?;
    }
    let held = ["first", "second"].map(|step| untrimmed(&test, step).iter().sum::<usize>());
    assert!(held.iter().all(|bytes| (1_000_000..7_000_000).contains(bytes)), "{held:?}");
    (0..2).for_each(|partition| test.log().hold("test-shuffle-second", partition, false));
    assert!(sorted(test.take_output(&output)?) == texts);
    assert_eq!(untrimmed(&test, "second"), [0, 0]);
    Ok(())
}

#[test]
fn a_stage_that_reads_its_own_full_shuffle_goes_on() -> Result<()> {
    let mut test = TestJob::with_settings(&[("shuffles.max_backlog", "1"), ("shuffles.max_lead", "1")])?;
    let (input, output) = (test.topic("in", Text), test.topic("out", Text));
    let (direct, shuffled) = test.job().keyed_source::<String, _>("read", input.source()).fork();
    let shuffled = shuffled.map(|text: String| text + "!").key_by("by-text", Text, String::clone);
    direct.merge(shuffled).process("alarm", Alarm(0)).sink("write", output.sink());
    for second in 0..3_000 {
        let text = second.to_string();
        input.write(Record::new(text.clone()).with_key(&text).with_timestamp(at(second * 1_000)))?;
    }
    test.advance_watermark(at(3_000_000))?;
    assert_eq!(test.take_output(&output)?.len(), 6_000);
    Ok(())
}

#[test]
fn backfill_skew_across_a_shuffle() -> Result<()> {
    let mut test = TestJob::with_settings(&[("shuffles.max_lead", "500kB")])?;
    let (input, output) = (test.topic_with_partitions("in", 2, Text), test.topic("out", Text));
    let short = |text: String| text.trim_end().to_owned();
    let texts = test.job().source("read", input.source()).map(short).key_by("by-text", Text, String::clone);
    texts.process("alarm", Alarm(0)).sink("write", output.sink());
    let texts: Vec<_> = preload(&input, 3_000)?.into_iter().map(short).collect();

    test.log().hold("in", 1, true);
    test.checkpoint()?;
    assert!((400..1_200).contains(&read_of(&test, 0)), "{}", read_of(&test, 0));
    test.log().hold("in", 1, false);
    test.advance_watermark(at(3_000_000))?;
    assert!(sorted(test.take_output(&output)?) == texts);

    // A partition that is merely silent pauses nothing.
    (3_001..6_000).try_for_each(|second| {
        input.write_to(0, Record::new(format!("{second:<1000}")).with_timestamp(at(second * 1_000)))
    })?;
    test.checkpoint()?;
    assert_eq!(read_of(&test, 0), 5_999);
    Ok(())
}

//! Global tables and broadcast rules.

use std::collections::BTreeMap;

use tidegate::ErrorKind;
use tidegate::prelude::*;
use tidegate::testing::TestJob;

use crate::basics::{at, sorted};

/// Changes and look-ups take turns. Each is committed before the other begins, since their order is that of arrival.
#[test]
fn every_task_has_the_table_of_the_model() -> Result<()> {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut test = TestJob::new()?;
        let (table_partitions, tasks) = (random.u32(1..=4), random.u32(1..=4));
        let rows = test.topic_with_partitions::<u32>("rows", table_partitions, Json);
        let (asked, out) = (test.topic_with_partitions::<u8>("asked", tasks, Json), test.topic("out", Json));
        let [one, all] = ["one", "all"].map(|name| test.job().global_table::<u8, _>(name, rows.source(), Json));
        let mut stream = test.job().source("read", asked.source());
        if random.bool() {
            stream = stream.rebalance("spread", Json).partitions(random.u32(1..=4));
        }
        let answers = stream.global_join("look-up", one, |key| *key).with_broadcast("whole", all);
        answers.map(|((key, row), all)| (key, row, BTreeMap::clone(&all))).sink("write", out.sink());

        let mut model = BTreeMap::new();
        for round in 0..5 {
            for (key, row) in (0..6).map(|_| (random.u8(..5), random.u32(..4))) {
                rows.write(if row == 0 { Record::tombstone(&key) } else { Record::new(row).with_key(&key) })?;
                _ = if row == 0 { model.remove(&key) } else { model.insert(key, row) };
            }
            // The first rows come too slowly, and are waited for.
            let slow = random.u32(..table_partitions);
            test.log().hold("rows", slow, round == 0);
            test.checkpoint()?;
            (0..5).try_for_each(|key| test.send(&asked, at(1), key))?;
            match random.u8(..3) {
                0 => test.crash_and_recover()?,
                1 => test.lose_disk_and_recover()?,
                _ => test.checkpoint()?,
            }
            test.log().hold("rows", slow, false);
            let expected: Vec<_> = (0..5).map(|key| (key, model.get(&key).copied(), model.clone())).collect();
            assert_eq!(sorted(test.take_output(&out)?), expected, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn an_empty_table_holds_back_neither_records_nor_time() -> Result<()> {
    let mut test = TestJob::new()?;
    let (rules, out) = (test.topic::<u8>("rules", Json), test.topic("out", Json));
    let input = test.topic_with_partitions::<i64>("in", 1, Json);
    let rules = test.job().global_table::<u8, _>("rules", rules.source(), Json);
    let stream = test.job().keyed_source::<u8, _>("read", input.source().partitioner(tidegate::Partitioner::Crc32));
    let checked = stream.with_broadcast("check", rules).map(|(time, _)| time);
    checked.in_event_time_order(Json).stream("sort").sink("write", out.sink());
    (1..=3).try_for_each(|time| test.send_keyed(&input, &0_u8, at(time), time))?;
    assert_eq!(test.take_output(&out)?, [1, 2]);
    Ok(())
}

#[test]
fn a_table_that_the_job_works_out_reaches_every_task() -> Result<()> {
    let mut test = TestJob::new()?;
    let (input, out) = (test.topic::<u8>("in", Json), test.topic("out", Json));
    let (stream, seen) = test.job().source("read", input.source()).fork();
    let seen = seen.key_by("by-number", Json, |number| *number).partitions(2).map(Some).broadcast("seen", Json);
    stream.global_join("previous", seen, |number| number - 1).sink("write", out.sink());
    for number in 1..=4 {
        test.send(&input, at(1), number)?;
        assert_eq!(test.take_output(&out)?, [(number, (number > 1).then(|| number - 1))]);
    }
    Ok(())
}

#[test]
fn a_full_shuffle_does_not_keep_its_reader_from_loading_a_table() -> Result<()> {
    let mut test = TestJob::with_settings(&[("shuffles.max_backlog", "100kB")])?;
    let (input, out) = (test.topic_with_partitions("in", 2, Text), test.topic("out", Text));
    let rows = test.topic_with_partitions::<u8>("rows", 1, Json);
    let table = test.job().global_table::<u8, _>("rows", rows.source(), Json);
    let joined = test.job().source("read", input.source()).global_join("look-up", table, |_| 0);
    let (direct, shuffled) = joined.map(|(text, _)| text).fork();
    direct.merge(shuffled.rebalance("spread", Text)).sink("write", out.sink());
    (0..1_000).try_for_each(|_| input.write_to(0, Record::new("x".repeat(1_000))))?;
    rows.write(Record::new(0).with_key(&0_u8))?;
    test.log().hold("rows", 0, true);
    test.checkpoint()?;

    // One task has the table, and fills the shuffle to the other.
    test.log().hold("test-shuffle-rows-copy", 1, true);
    test.log().hold("rows", 0, false);
    test.checkpoint()?;
    test.log().hold("test-shuffle-rows-copy", 1, false);
    assert_eq!(test.take_output(&out)?.len(), 2_000);
    Ok(())
}

#[test]
fn rows_without_a_key_or_past_the_limit_are_bad_records() -> Result<()> {
    let keyless = vec![Record::new(0)];
    let too_many = (0..=10_000_u32).map(|key| Record::new(0).with_key(&key)).collect();
    for (records, cause) in [(keyless, "it has none"), (too_many, "more than 10000 rows")] {
        let mut test = TestJob::new()?;
        let [rules, input] = ["rules", "in"].map(|name| test.topic_with_partitions::<u8>(name, 1, Json));
        let table = test.job().global_table::<u32, _>("rules", rules.source(), Json);
        test.job().source("read", input.source()).with_broadcast("check", table).discard();
        records.into_iter().try_for_each(|record| rules.write(record))?;
        let error = test.checkpoint().unwrap_err();
        assert!(error.kind() == ErrorKind::BadRecord && error.cause().contains(cause), "{error}");
        assert_eq!(error.origin().unwrap().topic, "rules");
    }
    Ok(())
}

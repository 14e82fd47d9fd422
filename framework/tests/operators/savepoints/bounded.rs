//! Runs between two times or offsets.

use std::time::Duration;

use tidegate::log::Log;

use super::*;

/// One partition with the number `n` at second `n`, summed in windows of 4 s after a shuffle.
fn backfill(settings: &[(&str, &str)]) -> Result<Rig> {
    let test = TestJob::with_settings(settings)?;
    test.log().create("in", 1);
    let mut rig = Rig::on(test);
    rig.input = rig.test.topic_with_partitions("in", 1, Json);
    (0..10).try_for_each(|second| rig.write("a", second as i64 * 1_000, second))?;
    rig.build(sums);
    Ok(rig)
}

fn sums(numbers: Numbers) -> Numbers {
    let windows = shuffled(numbers, 2).window(Tumbling::of(Duration::from_secs(4)));
    windows.reduce("sum", Json, |sum, number| *sum += number).map(|result| result.value)
}

#[test]
fn a_run_between_two_times_or_offsets_closes_its_windows_and_ends() -> Result<()> {
    for (start, end) in [("1970-01-01T00:00:02Z", "1970-01-01T00:00:07Z"), ("[2]", "[7]")] {
        let mut rig = backfill(&[("sources.read.start", start), ("sources.read.end", end)])?;
        assert_eq!(rig.take()?, [2 + 3, 4 + 5 + 6]);
        assert!(rig.test.has_ended()?);
        assert_eq!(rig.test.log().committed("test", "in", 0)?.map(|at| at.offset), Some(7));
        rig.deploy("test", sums)?;
        assert!(rig.take()?.is_empty() && rig.test.has_ended()?, "a second run has nothing to do");
    }
    Ok(())
}

#[test]
fn the_latest_end_is_fixed_by_the_first_run() -> Result<()> {
    let mut rig = backfill(&[("sources.read.end", "latest")])?;
    rig.test.log().hold("in", 0, true);
    assert!(!rig.test.has_ended()?);
    rig.write("a", 10_000, 100)?;
    rig.test.lose_disk_and_recover()?;
    rig.test.log().hold("in", 0, false);
    assert_eq!(rig.take()?, [6, 17, 22]);
    assert!(rig.test.has_ended()?);
    Ok(())
}

#[test]
fn a_bounded_run_waits_for_its_table_and_then_ends_without_it() -> Result<()> {
    let mut rig = Rig::new()?;
    let rates = rig.test.topic("rates", Json);
    rates.write(Record::new(50_u64).with_key(&1_u64))?;
    rig.write("abc", 1, 1)?;
    let job = rig.test.job();
    let numbers = job.source("read", rig.input.source().end(tidegate::End::Latest));
    let rated = numbers.global_join("rate", job.global_table::<u64, _>("rates", rates.source(), Json), |one| *one);
    rated.flat_map(|(_, rate)| rate).sink("write", rig.output.sink());
    rig.test.log().hold("rates", 0, true);
    assert!(!rig.test.has_ended()?);
    rig.test.log().hold("rates", 0, false);
    assert_eq!(rig.take()?, [50; 3]);
    assert!(rig.test.has_ended()?);

    rig.deploy("test", |numbers| numbers)?.drop_state("rate");
    rig.test.job().drop_state("rates-copy");
    assert_refused(rig.take(), &["a bounded run has ended topic `in`"]);
    Ok(())
}

#[test]
fn bounds_that_cannot_be_kept_are_refused() -> Result<()> {
    for (key, value, says) in [
        ("sources.read.end", "2999-01-01T00:00:00Z", "in the future"),
        ("sources.read.end", "earliest", "sources.read.end"),
        ("sources.read.end", "[1, 2]", "2 offsets are given for the 1 partitions"),
        ("sources.read.start", "[11]", "from 0 to 10"),
        ("sources.read.start", "[-1]", "whole numbers"),
    ] {
        assert_refused(backfill(&[(key, value)])?.take(), &[says]);
    }
    Ok(())
}

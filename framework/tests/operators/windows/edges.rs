//! Where windows begin and end, and what is refused.

use std::time::Duration;

use tidegate::ErrorKind;
use tidegate::prelude::*;
use tidegate::window::Windows;

use super::bench::{Bench, Event, LATE, ms, result};
use crate::basics::sorted;

const MINUTE: i64 = 60_000;

fn last(start: i64, end: i64, count: u64) -> Windowed<u64> {
    result(start, end, Firing::Final, count)
}

#[test]
fn a_window_holds_its_start_and_closes_with_its_last_millisecond() -> Result<()> {
    let mut bench = Bench::new(|events| events.window(Tumbling::of(ms(10))).count("count"))?;
    bench.send(&[-1, 0, 9, 10])?;
    assert_eq!(bench.results_at(8)?, [last(-10, 0, 1)]);
    assert_eq!(bench.send(&[3])?, []);
    bench.test.advance_watermark(Timestamp::from_millis(9))?;
    let closed = bench.test.take_records(&bench.output)?;
    assert_eq!((closed[0].timestamp, &closed[0].value), (Some(Timestamp::from_millis(9)), &Some((1, last(0, 10, 3)))));

    assert_eq!(bench.send(&[9])?, []);
    let late = bench.test.topic_with_partitions("test-late", 1, Bytes);
    assert_eq!(bench.test.take_output(&late)?, [br#"{"time":9,"key":1,"value":9}"#]);
    Ok(())
}

#[test]
fn session_edges_and_merges() -> Result<()> {
    let sessions = || {
        let bench = Bench::empty(1, &[])?;
        let windows = bench.events(30_000).window(Session::with_gap(ms(10_000))).late_to(LATE);
        bench.write_results_and_late(windows.count("count"));
        Ok::<_, tidegate::Error>(bench)
    };
    for order in [[0, 9, 18], [0, 18, 9], [9, 0, 18], [9, 18, 0], [18, 0, 9], [18, 9, 0]] {
        let (mut bench, times) = (sessions()?, order.map(|second| second * 1_000));
        bench.send(&times[..2])?;
        bench.test.crash_and_recover()?;
        bench.send(&times[2..])?;
        assert_eq!(bench.results_at(27_999)?, []);
        assert_eq!(bench.results_at(28_000)?, [last(0, 28_000, 3)]);
        assert_eq!(bench.results_at(i64::MAX)?, []);
    }
    for (second, expected) in [
        (9_999, vec![last(0, 19_999, 2)]),
        (10_000, vec![last(0, 20_000, 2)]),
        (10_001, vec![last(0, 10_000, 1), last(10_001, 20_001, 1)]),
    ] {
        let mut bench = sessions()?;
        bench.send(&[0])?;
        // The second record is only just on time, and the third only just late.
        let results = [bench.results_at(second - 1)?, bench.send(&[second, second - 1])?, bench.results_at(MINUTE)?];
        assert_eq!((results.concat(), bench.late_times()?), (expected, vec![second - 1]));
    }
    Ok(())
}

#[test]
fn time_across_repartition() -> Result<()> {
    for tasks in [1, 4] {
        let mut bench = Bench::empty(4, &[])?;
        let windows = bench.events(0).partitions(tasks).window(Tumbling::of(ms(MINUTE))).late_to(LATE);
        bench.write_results_and_late(windows.count("count"));
        let start = (bench.test.wall_clock().as_millis() / MINUTE - 7 * 24 * 60) * MINUTE;
        for (partition, minute) in (0..4).flat_map(|partition| (0..=180).map(move |minute| (partition, minute))) {
            bench.write(partition, 1 + minute as u32 % 5, start + minute * MINUTE + i64::from(partition), 0)?;
        }
        bench.test.log().hold("in", 2, true);
        assert_eq!(bench.results()?, []);
        bench.test.log().hold("in", 2, false);
        let minutes = (0..180).map(|minute| start + minute * MINUTE).map(|start| last(start, start + MINUTE, 4));
        assert_eq!((sorted(bench.results()?), bench.late_times()?), (minutes.collect(), vec![]));
    }
    Ok(())
}

#[test]
fn future_timestamp() -> Result<()> {
    let mut bench = Bench::empty(1, &[])?;
    let dead = bench.test.topic("dead", Bytes);
    bench.test.job().dead_letters(dead.sink());
    bench.write_results_and_late(bench.events(0).window(Tumbling::of(ms(MINUTE))).late_to(LATE).count("count"));
    let now = bench.test.wall_clock().as_millis() / MINUTE * MINUTE;
    let outliers = [i64::MIN, now + 24 * 60 * MINUTE, now * 1_000, i64::MAX];

    assert_eq!(bench.send(&[now, now + 1])?, []);
    for (outlier, normal) in outliers.into_iter().zip(now + 2..) {
        assert_eq!(bench.send(&[outlier, normal])?, []);
    }
    bench.test.crash_and_recover()?;
    assert_eq!(bench.send(&[now + 10, now + MINUTE])?, [last(now, now + MINUTE, 7)]);
    assert_eq!(bench.late_times()?, [0; 0]);
    assert_eq!(bench.test.take_records(&dead)?.len(), outliers.len());
    Ok(())
}

#[test]
fn windows_that_make_no_sense_are_refused_at_the_start() -> Result<()> {
    let cases: [(Windows<Event>, &str); 8] = [
        (Tumbling::of(Duration::ZERO).into(), "size is zero"),
        (Tumbling::of(Duration::from_micros(1_500)).into(), "size is 1.5ms"),
        (Tumbling::of(Duration::MAX).into(), "size is 1844"),
        (Sliding::of(ms(10), Duration::ZERO).into(), "slide is zero"),
        (Sliding::of(ms(1_000_000), ms(1)).into(), "the limit is 100000"),
        (Session::with_gap(Duration::ZERO).into(), "gap is zero"),
        (Counted::of(0).into(), "count to zero"),
        (Calendar::days("Europe/Atlantis").into(), "no time zone `Europe/Atlantis`"),
    ];
    let refused = |mut bench: Bench<Windowed<u64>>, cause: &str| {
        let error = bench.results().unwrap_err();
        assert!(error.kind() == ErrorKind::Graph && error.remedy().is_some(), "{error}");
        assert!(error.cause().contains(cause) && error.cause().contains(file!()), "{error}");
    };
    for (windows, cause) in cases {
        refused(Bench::new(|events| events.window(windows).count("count"))?, cause);
    }
    refused(Bench::new(|it| it.window(Session::with_gap(ms(1))).fold("n", Json, |n, _| *n += 1))?, "sessions merge");
    refused(Bench::new(|it| it.window(Counted::of(2)).allowed_lateness(ms(1)).count("n"))?, "no allowed lateness");
    Ok(())
}

#[test]
fn another_size_does_not_take_over_the_state() -> Result<()> {
    let count =
        |events: KeyedStream<u32, Event>, size| events.filter(|_| true).window(Tumbling::of(ms(size))).count("n");
    let mut bench = Bench::new(|events| count(events, 10))?;
    bench.send(&[1])?;
    bench.test.redeploy(&[])?;
    bench.write_results(count(bench.events(0), 20));
    let error = bench.results().unwrap_err();
    assert!(error.kind() == ErrorKind::Incompatible && error.to_string().contains("20 ms"), "{error}");
    Ok(())
}

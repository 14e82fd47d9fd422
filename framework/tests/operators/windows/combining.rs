//! What combining before the shuffle and panes save, and that failures leave no trace in them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tidegate::prelude::*;
use tidegate::window::Windows;

use super::bench::{Bench, Event, ms, result};

#[derive(Default)]
struct Calls {
    records: AtomicUsize,
    merges: AtomicUsize,
}

/// Sums values, and fails on 13.
#[derive(Clone, Default)]
struct Watched(Arc<Calls>);

impl Aggregate<Event> for Watched {
    type Total = i64;

    fn first(&self, event: &Event) -> Result<i64, BoxError> {
        let mut sum = 0;
        self.add(&mut sum, event).map(|()| sum)
    }

    fn add(&self, sum: &mut i64, event: &Event) -> Result<(), BoxError> {
        self.0.records.fetch_add(1, Relaxed);
        *sum += event.value;
        if event.value == 13 { Err("unlucky".into()) } else { Ok(()) }
    }

    fn merge(&self, sum: &mut i64, other: &i64) -> Result<(), BoxError> {
        self.0.merges.fetch_add(1, Relaxed);
        *sum += other;
        Ok(())
    }
}

/// The bytes that have crossed the shuffle and not been trimmed.
fn shuffled<V>(bench: &Bench<V>) -> Vec<u8> {
    let messages = bench.test.log().read_committed("test-shuffle-by-key", 0, 0);
    messages.iter().flat_map(|message| message.value.unwrap_or_default().to_vec()).collect()
}

#[test]
fn a_hot_key_crosses_the_shuffle_as_a_few_totals() -> Result<()> {
    let kinds: [Windows<Event>; 4] = [
        Tumbling::of(ms(1_000)).into(),
        Sliding::of(ms(1_000), ms(500)).into(),
        Session::with_gap(ms(500)).into(),
        Calendar::days("UTC").into(),
    ];
    for windows in kinds {
        let mut bench = Bench::new(|events| events.window(windows).count("count"))?;
        bench.test.process()?;
        bench.test.log().hold("test-shuffle-by-key", 0, true);
        bench.send(&Vec::from_iter(0..1_000))?;
        assert!((1..500).contains(&shuffled(&bench).len()), "{} bytes", shuffled(&bench).len());
        bench.test.log().hold("test-shuffle-by-key", 0, false);
        assert!(bench.results_at(i64::MAX)?.iter().any(|it| it.value == 1_000));
    }
    Ok(())
}

#[test]
fn combining_pauses_where_it_shrinks_nothing() -> Result<()> {
    let mut bench = Bench::new(|it| it.window(Tumbling::of(ms(10))).top("all", 1, Json, Event::clone))?;
    bench.test.process()?;
    bench.test.log().hold("test-shuffle-by-key", 0, true);
    (1..=9_000).try_for_each(|key| bench.write(0, key, 1, 0))?;
    bench.results()?;
    let before = shuffled(&bench).len();
    bench.send(&[2; 100])?;
    assert!(shuffled(&bench).len() > before + 100 * 20);
    Ok(())
}

#[test]
fn a_sliding_window_costs_one_update_for_each_record() -> Result<()> {
    let sum = Watched::default();
    let mut bench = Bench::new(|it| {
        it.filter(|_| true).window(Sliding::of(ms(1_000), ms(10))).aggregate("sum", Json, sum.clone())
    })?;
    bench.send(&[5; 300])?;
    assert_eq!((sum.0.records.load(Relaxed), sum.0.merges.load(Relaxed)), (300, 0));
    assert_eq!(bench.results_at(2_000)?.iter().map(|it| it.value).collect::<Vec<_>>(), [1_500; 100]);
    Ok(())
}

#[test]
fn a_record_that_fails_in_the_combiner_leaves_no_trace() -> Result<()> {
    let mut bench =
        Bench::new(|events| events.window(Tumbling::of(ms(100))).aggregate("sum", Json, Watched::default()))?;
    let dead = bench.test.topic("dead", Bytes);
    bench.test.job().dead_letters(dead.sink());
    bench.send(&[1, 2, 13, 4])?;
    assert_eq!(bench.results_at(99)?, [result(0, 100, Firing::Final, 7)]);
    assert_eq!(bench.test.take_output(&dead)?.len(), 1);
    Ok(())
}

#[test]
fn a_total_that_is_too_large_for_a_message_crosses_as_its_records() -> Result<()> {
    let mut bench = Bench::empty(1, &[])?;
    bench.test.log().set_max_message_bytes(20_000);
    let top = bench.events(1_000).window(Tumbling::of(ms(100))).top("top", 9, Text, |_| "x".repeat(5_000));
    bench.write_results(top.map(|top| top.value.len()));
    bench.send(&[1; 9])?;
    assert_eq!(bench.results_at(99)?, [9]);
    Ok(())
}

#[test]
fn a_result_that_fails_takes_no_other_with_it() -> Result<()> {
    let kinds: [(Windows<Event>, &[i64]); 4] = [
        (Tumbling::of(ms(10)).into(), &[1, 25, 45]),
        (Sliding::of(ms(20), ms(10)).into(), &[1, 14, 38, 25, 45, 45]),
        (Session::with_gap(ms(5)).into(), &[1, 25, 45]),
        (Windows::from(Counted::of(9).or_after(ms(5))), &[]),
    ];
    for (windows, expected) in kinds {
        let mut bench = Bench::new(|events| {
            let sums = events.window(windows).sum("sum", |event| event.value);
            sums.try_map(|sum| if [13, 84].contains(&sum.value) { Err("unlucky") } else { Ok(sum.value) })
        })?;
        let dead = bench.test.topic("dead", Bytes);
        bench.test.job().dead_letters(dead.sink());
        bench.send(&[1, 13, 25, 45])?;
        assert_eq!(bench.results_at(99)?, expected);
        bench.send(&[100])?;
        assert_eq!(bench.results_at(999)?[0], 100);
        assert_eq!(bench.test.take_output(&dead)?.len(), usize::from(expected.len() < 6));
    }
    Ok(())
}

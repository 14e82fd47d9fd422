//! Every kind of window and function against the model, under disorder, any fetch order and crashes.

use std::fmt::Debug;

use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate::prelude::*;
use tidegate::window::WindowedStream;

use super::bench::{Bench, Event, LATE, ms};
use super::model::{Shape, expect};
use crate::basics::sorted;

const SEEDS: u64 = 32;

/// Keeps every value, so that a record in the wrong window, or counted twice, shows.
struct Values;

impl Aggregate<Event> for Values {
    type Total = Vec<i64>;

    fn first(&self, event: &Event) -> Result<Vec<i64>, BoxError> {
        Ok(vec![event.value])
    }

    fn merge(&self, values: &mut Vec<i64>, others: &Vec<i64>) -> Result<(), BoxError> {
        values.extend(others);
        values.sort_unstable();
        Ok(())
    }
}

fn check(shape: impl Fn(&mut Rng) -> Shape) -> Result<()> {
    let values = |events: &[Event]| sorted(events.iter().map(|event| event.value).collect::<Vec<_>>());
    let sum = |events: &[Event]| values(events).iter().sum::<i64>();
    (0..SEEDS).try_for_each(|seed| {
        let shape = shape(&mut Rng::with_seed(!seed));
        match seed % 16 {
            0..=5 => run(seed, shape, |it| it.aggregate("w", Json, Values), values),
            6..=8 => run(
                seed,
                shape,
                |it| it.contents("w", Json),
                |events| {
                    let mut events = events.to_vec();
                    events.sort_by_key(|event| (event.time, serde_json::to_vec(event).unwrap()));
                    events
                },
            ),
            9 if !shape.merges() => run(seed, shape, |it| it.fold("w", Json, |sum, event| *sum += event.value), sum),
            9 | 10 => run(seed, shape, |it| it.sum("w", |event| event.value), sum),
            11 => run(seed, shape, |it| it.count("w"), |events| events.len() as u64),
            12 => run(seed, shape, |it| it.min("w", Json, |event| event.value), |events| values(events)[0]),
            13 => run(seed, shape, |it| it.max("w", Json, Event::clone), |it| it.iter().max().unwrap().clone()),
            14 => run(
                seed,
                shape,
                |it| it.top("w", 3, Json, |event| event.value),
                |events| values(events).into_iter().rev().take(3).collect(),
            ),
            _ => run(
                seed,
                shape,
                |it| it.reduce("w", Json, |least, event| *least = event.min(least).clone()),
                |events| events.iter().min().unwrap().clone(),
            ),
        }
    })
}

fn partitions(rng: &mut Rng) -> Vec<Vec<Event>> {
    let mut partitions = vec![vec![Event { time: -200, key: 0, value: 0 }; 2]; rng.usize(1..=4)];
    let (mut clock, keys, disorder) = (-100, rng.u32(1..=4), rng.i64(0..70));
    for value in 0..90 {
        clock += if rng.u8(..20) == 0 { rng.i64(0..25) } else { rng.i64(0..5) };
        let (time, partition) = (clock - rng.i64(0..=disorder) * rng.i64(0..=1), rng.usize(..partitions.len()));
        partitions[partition].push(Event { time, key: rng.u32(1..=keys), value });
    }
    partitions
}

fn run<V: Serialize + DeserializeOwned + Ord + Clone + Debug + 'static>(
    seed: u64,
    shape: Shape,
    function: impl FnOnce(WindowedStream<u32, Event>) -> KeyedStream<u32, Windowed<V>>,
    model: impl Fn(&[Event]) -> V,
) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let (input, out_of_order, tasks) = (partitions(rng), rng.i64(0..15), rng.u32(1..=4));
    let lateness = if rng.u8(..3) == 0 { rng.i64(1..30) } else { 0 };
    let expected = expect(shape, lateness, out_of_order, &input);
    let case = format!("seed {seed}, {shape:?}, lateness {lateness}");

    let mut bench = Bench::empty(input.len() as u32, &[])?;
    let events = bench.events(out_of_order).partitions(tasks);
    // A step between the shuffle and the windows leaves no room for a combiner.
    let events = if rng.u8(..4) == 0 { events.filter(|_| true) } else { events };
    let windows = events.window(shape.windows()).allowed_lateness(ms(lateness)).late_to(LATE);
    let trigger = [Early::every_records(3), Early::every_event_time(ms(7))].get(rng.usize(..8)).copied();
    bench.write_results_and_late(function(trigger.into_iter().fold(windows, WindowedStream::trigger)));

    let mut unsent: Vec<_> = input.iter().map(|partition| partition.iter()).collect();
    while unsent.iter().any(|events| events.len() > 0) {
        let partition = rng.u32(..input.len() as u32);
        match rng.u8(..20) {
            0 => bench.test.crash_and_recover()?,
            1 | 2 => bench.test.checkpoint()?,
            3 | 4 => bench.test.log().hold("in", partition, rng.bool()),
            5 | 6 => bench.test.process()?,
            _ => (unsent[partition as usize].by_ref().take(rng.usize(1..6)))
                .try_for_each(|event| bench.write(partition, event.key, event.time, event.value))?,
        }
    }
    (0..input.len() as u32).for_each(|partition| bench.test.log().hold("in", partition, false));

    let finals = |all: &[(u32, Windowed<V>)]| sorted(all.iter().filter(|it| it.1.is_final()).cloned().collect());
    let all: Vec<_> = expected.finals.into_iter().map(|(key, it)| (key, it.map(|events| model(&events)))).collect();
    let is_due = |it: &Windowed<V>| shape.closes(it.window.end.as_millis()) <= expected.watermark - lateness;
    let mut results = bench.test.take_output(&bench.output)?;
    assert_eq!(finals(&results), all.iter().filter(|it| is_due(&it.1)).cloned().collect::<Vec<_>>(), "{case}");
    bench.test.lose_disk_and_recover()?;
    bench.test.advance_watermark(Timestamp::MAX)?;
    results.extend(bench.test.take_output(&bench.output)?);
    assert_eq!(finals(&results), all, "{case}");
    assert_eq!(sorted(bench.test.take_output(&bench.late)?), expected.late, "{case}");

    for (key, last) in &all {
        let own = results.iter().filter(|it| (it.0, it.1.window) == (*key, last.window));
        let (firings, values): (Vec<_>, Vec<_>) = own.map(|it| (it.1.firing, &it.1.value)).unzip();
        assert!(firings.is_sorted() && (trigger.is_some() || firings[0] != Firing::Early), "{case}: {firings:?}");
        match &values[..] {
            _ if lateness == 0 => assert!(firings.iter().all(|it| matches!(it, Firing::Early | Firing::Final))),
            [.., before, last] => assert_eq!(before, last, "{case}: the final result repeats the last update"),
            _ => assert!(matches!(shape, Shape::Global), "{case}: {firings:?}"),
        }
    }
    Ok(())
}

#[test]
fn tumbling_windows_match_the_model() -> Result<()> {
    check(|rng| Shape::Tumbling { size: rng.i64(1..40), offset: rng.i64(0..50) })
}

#[test]
fn overlapping_windows_match_the_model() -> Result<()> {
    check(|rng| Shape::Sliding { size: rng.i64(15..45), slide: rng.i64(3..15), offset: rng.i64(0..50) })
}

#[test]
fn windows_with_time_between_them_match_the_model() -> Result<()> {
    check(|rng| Shape::Sliding { size: rng.i64(1..15), slide: rng.i64(15..30), offset: rng.i64(0..50) })
}

#[test]
fn sessions_match_the_model() -> Result<()> {
    check(|rng| Shape::Session { gap: rng.i64(1..20) })
}

#[test]
fn sessions_with_a_gap_for_each_record_match_the_model() -> Result<()> {
    check(|_| Shape::OwnGaps)
}

#[test]
fn assigned_and_global_windows_match_the_model() -> Result<()> {
    check(|rng| if rng.u8(..4) == 0 { Shape::Global } else { Shape::Assigned })
}

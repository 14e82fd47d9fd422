use std::collections::HashMap;
use std::time::Duration;

use tidegate::prelude::*;
use tidegate::window::Windows;

use super::trial::{Dated, Event, LATE, Trial, change};

const SEEDS: u64 = 48;
const LATE_CHANGES: [SideOutput<Option<Event>>; 2] = [SideOutput::new("late-left"), SideOutput::new("late-right")];

type Both = (Option<Event>, Option<Event>);

fn millis(count: i64) -> Duration {
    Duration::from_millis(count as u64)
}

/// Takes the late records of a join of two streams.
fn late<T: 'static>(trial: &Trial, joined: KeyedStream<u8, T>) -> KeyedStream<u8, T> {
    joined.side_output(LATE[0]).merge(joined.side_output(LATE[1])).map(Some).sink("write-late", trial.late_sink());
    joined
}

#[test]
fn interval_joins_equal_the_model() -> Result<()> {
    for seed in 0..SEEDS {
        let mut trial = Trial::new(seed)?;
        let (before, after, kind) = (trial.random.i64(0..6), trial.random.i64(0..6), trial.random.u8(..3));
        let (left, right) = (trial.input("left"), trial.input("right"));
        let join = left.interval_join(right, (Json, Json), millis(before), millis(after)).late_to(LATE[0], LATE[1]);
        let joined = match kind {
            0 => late(&trial, join.inner("join")).map(|(left, right)| (Some(left), Some(right))),
            1 => late(&trial, join.left("join")).map(|(left, right)| (Some(left), right)),
            _ => late(&trial, join.outer("join")),
        };
        let output = trial.output("out", joined);
        trial.run()?;

        let (lefts, rights) = (&trial.on_time[0], &trial.on_time[1]);
        let meet = |left: &Event, right: &Event| {
            left.key == right.key && (-before..=after).contains(&(right.time - left.time))
        };
        let mut expected: Vec<Dated<Both>> = Vec::new();
        for left in lefts {
            let partners = rights.iter().filter(|right| meet(left, right));
            expected.extend(partners.map(|right| (left.key, left.time.max(right.time), (Some(*left), Some(*right)))));
            if kind >= 1 && !rights.iter().any(|right| meet(left, right)) {
                expected.push((left.key, left.time + after, (Some(*left), None)));
            }
        }
        let alone = rights.iter().filter(|right| kind == 2 && !lefts.iter().any(|left| meet(left, right)));
        expected.extend(alone.map(|right| (right.key, right.time + before, (None, Some(*right)))));
        trial.expect(&output, expected);
    }
    Ok(())
}

#[test]
fn window_joins_equal_the_model() -> Result<()> {
    for seed in 0..SEEDS {
        let mut trial = Trial::new(seed)?;
        let (size, offset) = (trial.random.i64(1..12), trial.random.i64(0..5));
        let slide = if trial.random.bool() { size } else { trial.random.i64(1..12) };
        let windows: Windows<Event> = match slide == size {
            true => Tumbling::of(millis(size)).offset(millis(offset)).into(),
            false => Sliding::of(millis(size), millis(slide)).offset(millis(offset)).into(),
        };
        let (left, right) = (trial.input("left"), trial.input("right"));
        let joined =
            late(&trial, left.window_join(right, (Json, Json), windows).late_to(LATE[0], LATE[1]).inner("join"));
        let output = trial.output("out", joined.map(|pair| (pair.window.start.as_millis(), pair.value)));
        trial.run()?;

        let mut expected = Vec::new();
        for start in (offset..2_000).step_by(slide as usize) {
            let inside = |side: usize| trial.on_time[side].iter().filter(|it| (start..start + size).contains(&it.time));
            for left in inside(0) {
                let partners = inside(1).filter(|right| right.key == left.key);
                expected.extend(partners.map(|right| (left.key, start + size - 1, (start, (*left, *right)))));
            }
        }
        trial.expect(&output, expected);
    }
    Ok(())
}

#[test]
fn as_of_joins_equal_the_model() -> Result<()> {
    for seed in 0..SEEDS {
        let mut trial = Trial::new(seed)?;
        let is_inner = trial.random.bool();
        let (stream, table) = (trial.input("stream"), trial.table("table"));
        let join = stream.as_of_join(table, (Json, Json)).late_to(LATE[0], LATE_CHANGES[1]);
        fn late<T: 'static>(trial: &Trial, joined: KeyedStream<u8, T>) -> KeyedStream<u8, T> {
            let changes = joined.side_output(LATE_CHANGES[1]);
            joined.side_output(LATE[0]).map(Some).merge(changes).sink("write-late", trial.late_sink());
            joined
        }
        let joined = match is_inner {
            true => late(&trial, join.inner("join")).map(|(record, row)| (record, Some(row))),
            false => late(&trial, join.left("join")),
        };
        let output = trial.output("out", joined);
        trial.run()?;

        let row = |record: &Event| {
            trial.on_time[1]
                .iter()
                .rfind(|row| row.key == record.key && row.time <= record.time)
                .copied()
                .and_then(change)
        };
        let records = trial.on_time[0].iter().filter(|record| !is_inner || row(record).is_some());
        trial.expect_in_order(
            &output,
            records.map(|record| (record.key, record.time, (*record, row(record)))).collect(),
        );
    }
    Ok(())
}

#[test]
fn table_joins_equal_the_model() -> Result<()> {
    for seed in 0..SEEDS {
        let mut trial = Trial::new(seed)?;
        let kind = trial.random.u8(..3);
        let (left, right) = (trial.table("left"), trial.table("right"));
        let join = left.table_join(right, (Json, Json)).late_to(LATE_CHANGES[0], LATE_CHANGES[1]);
        fn late<T: 'static>(trial: &Trial, joined: KeyedStream<u8, T>) -> KeyedStream<u8, T> {
            let [left, right] = LATE_CHANGES.map(|side| joined.side_output(side));
            left.merge(right).sink("write-late", trial.late_sink());
            joined
        }
        let joined = match kind {
            0 => late(&trial, join.inner("join")).map(|row| row.map(|(left, right)| (Some(left), Some(right)))),
            1 => late(&trial, join.left("join")).map(|row| row.map(|(left, right)| (Some(left), right))),
            _ => late(&trial, join.outer("join")),
        };
        let output = trial.output("out", joined);
        trial.run()?;

        let sides = [0, 1].map(|side| trial.on_time[side].iter().map(move |event| (side, *event)));
        let mut changes: Vec<_> = sides.into_iter().flatten().collect();
        changes.sort_by_key(|(side, event)| (event.time, 1 - side));
        let joined = |[left, right]: [Option<Event>; 2]| {
            let is_there = [left.and(right), left, left.or(right)][usize::from(kind)].is_some();
            is_there.then_some((left, right))
        };
        let (mut tables, mut expected) = (HashMap::<u8, [Option<Event>; 2]>::new(), Vec::new());
        for (side, event) in changes {
            let rows = tables.entry(event.key).or_default();
            let before = joined(*rows);
            rows[side] = change(event);
            if joined(*rows) != before {
                expected.push((event.key, event.time, joined(*rows)));
            }
        }
        trial.expect_in_order(&output, expected);
    }
    Ok(())
}

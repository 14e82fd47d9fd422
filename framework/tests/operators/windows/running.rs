use tidegate::ErrorKind;
use tidegate::prelude::*;

use super::bench::{Bench, ms};

#[test]
fn running_totals_follow_each_record_across_a_crash() -> Result<()> {
    type Steps = fn(tidegate::Running<u32, i64>) -> KeyedStream<u32, i64>;
    let cases: [(Steps, [i64; 4]); 7] = [
        (|it| it.count("n").map(u64::cast_signed), [1, 2, 3, 4]),
        (|it| it.sum("n", |value| *value), [5, 8, 17, 18]),
        (|it| it.min("n", Json, |value| *value), [5, 3, 3, 1]),
        (|it| it.max("n", Json, |value| *value), [5, 5, 9, 9]),
        (|it| it.top("n", 2, Json, |value| *value).map(|top| top.iter().sum()), [5, 8, 14, 14]),
        (|it| it.fold("n", Json, |digits, value| *digits = *digits * 10 + value), [5, 53, 539, 5391]),
        (|it| it.reduce("n", Json, |product, value| *product *= value), [5, 15, 135, 135]),
    ];
    for (steps, expected) in cases {
        let mut bench = Bench::new(|events| steps(events.map(|event| event.value).running()))?;
        let before = bench.send(&[5, 3])?;
        bench.test.lose_disk_and_recover()?;
        assert_eq!([before, bench.send(&[9, 1])?].concat(), expected);
    }
    Ok(())
}

#[test]
fn a_total_starts_again_after_its_ttl() -> Result<()> {
    let mut bench = Bench::new(|events| events.running().with_ttl(Ttl::event_time(ms(100))).count("count"))?;
    assert_eq!(bench.send(&[0, 10])?, [1, 2]);
    bench.results_at(110)?;
    assert_eq!(bench.send(&[111])?, [1]);
    Ok(())
}

#[test]
fn distinct_passes_each_id_once_for_each_key_until_it_is_forgotten() -> Result<()> {
    let mut bench =
        Bench::new(|it| it.distinct("once", Ttl::event_time(ms(100)), |it| it.value % 10).map(|it| it.value))?;
    assert_eq!(bench.send(&[1, 11, 2, 21])?, [1, 2]);
    bench.test.lose_disk_and_recover()?;
    bench.write(0, 2, 31, 31)?;
    assert_eq!(bench.send(&[41])?, [31]);
    bench.results_at(101)?;
    assert_eq!(bench.send(&[111, 112])?, [111]);
    Ok(())
}

#[test]
fn overflow_and_nan_are_errors() -> Result<()> {
    let sum = Bench::new(|events| events.running().sum("n", |_| u64::MAX))?.send(&[1, 2]).unwrap_err();
    let max = Bench::new(|events| events.running().max("n", Json, |_| f64::NAN))?.send(&[1]).unwrap_err();
    for (error, cause) in [(sum, "out of the range of u64"), (max, "NaN")] {
        assert!(error.kind() == ErrorKind::Callback && error.cause().contains(cause), "{error}");
    }
    Ok(())
}

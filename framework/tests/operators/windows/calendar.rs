use tidegate::prelude::*;

use super::bench::{Bench, LATE};
use crate::basics::sorted;

const HOUR: i64 = 3_600_000;
/// 2018-01-01T00:00:00Z, a Monday.
const NEW_YEAR: i64 = 1_514_764_800_000;

/// The start and the count of each window, for a record in every hour of 2018 and a little more.
fn hours_in(calendar: Calendar) -> Result<Vec<(String, u64)>> {
    let mut bench = Bench::empty(2, &[])?;
    bench.write_results_and_late(bench.events(0).window(calendar).late_to(LATE).count("hours"));
    let hours = -48..367 * 24;
    hours.clone().try_for_each(|hour| bench.write(hour as u32 % 2, 1, NEW_YEAR + hour * HOUR, 0))?;
    bench.test.crash_and_recover()?;
    let results = sorted(bench.results_at(i64::MAX)?);
    assert!(results.array_windows().all(|[one, next]| one.window.end == next.window.start));
    assert_eq!(results.iter().map(|it| it.value).sum::<u64>(), hours.count() as u64);
    let whole = results[1..results.len() - 1].iter();
    Ok(whole.map(|it| (it.window.start.to_string()[..16].to_owned(), it.value)).collect())
}

#[test]
fn local_day_windows() -> Result<()> {
    let cases: [(_, _, &[_]); 3] = [
        ("Europe/Berlin", "T23:00", &[("2018-03-24T23:00", 23), ("2018-10-27T22:00", 25)]),
        (" asia/kolkata", "T18:30", &[]),
        // Its clocks went back at midnight in February, and skipped midnight in November.
        ("America/Sao_Paulo", "T02:00", &[("2018-02-17T02:00", 25), ("2018-11-04T03:00", 23)]),
    ];
    for (zone, midnight, changes) in cases {
        let days = hours_in(Calendar::days(zone))?;
        assert!(days[0].0.ends_with(midnight), "{zone}: {}", days[0].0);
        let odd = days.iter().filter(|day| day.1 != 24).map(|(start, hours)| (start.as_str(), *hours));
        assert_eq!(odd.collect::<Vec<_>>(), changes, "{zone}");
    }
    Ok(())
}

#[test]
fn weeks_and_months_are_local_too() -> Result<()> {
    let weeks = hours_in(Calendar::weeks("Europe/Berlin"))?;
    assert_eq!([&weeks[0], &weeks[11]], [&("2017-12-31T23:00".into(), 168), &("2018-03-18T23:00".into(), 167)]);
    assert_eq!(hours_in(Calendar::weeks_from_sunday("UTC"))?[0], ("2017-12-31T00:00".into(), 168));
    let months = hours_in(Calendar::months("Europe/Berlin"))?.into_iter().map(|month| month.1);
    assert_eq!(months.collect::<Vec<_>>(), [744, 672, 743, 720, 744, 720, 744, 744, 720, 745, 720, 744]);
    Ok(())
}

#[test]
fn a_record_is_late_once_its_day_has_closed() -> Result<()> {
    let mut bench = Bench::empty(1, &[])?;
    bench.write_results_and_late(bench.events(0).window(Calendar::days("Europe/Berlin")).late_to(LATE).count("n"));
    let midnight = NEW_YEAR - HOUR;
    assert_eq!(bench.send(&[midnight - 2, midnight - 1, midnight - 9])?, []);
    let closed = bench.send(&[midnight, midnight - 1])?;
    assert_eq!((closed[0].value, bench.late_times()?), (3, vec![midnight - 1]));
    Ok(())
}

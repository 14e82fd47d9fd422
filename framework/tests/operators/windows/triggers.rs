use tidegate::prelude::Firing::{Final, OnTime, Update};
use tidegate::prelude::*;
use tidegate::window::{Action, Trigger, TriggerContext};

use super::bench::{Bench, Event, LATE, ms, result};

fn early<V>(start: i64, end: i64, value: V) -> Windowed<V> {
    result(start, end, Firing::Early, value)
}

#[test]
fn allowed_lateness_gives_updates_and_then_the_final_result() -> Result<()> {
    let mut bench = Bench::empty(1, &[])?;
    let windows = bench.events(1_000).window(Tumbling::of(ms(10))).allowed_lateness(ms(15)).late_to(LATE);
    bench.write_results_and_late(windows.count("count"));
    bench.send(&[1, 2])?;
    assert_eq!(bench.results_at(9)?, [result(0, 10, OnTime, 2)]);
    bench.test.crash_and_recover()?;
    assert_eq!(bench.send(&[3])?, [result(0, 10, Update, 3)]);
    assert_eq!(bench.results_at(23)?, []);
    assert_eq!(bench.send(&[15])?, [result(10, 20, Update, 1)]);
    assert_eq!(bench.results_at(24)?, [result(0, 10, Final, 3)]);
    assert_eq!((bench.send(&[4])?, bench.late_times()?), (vec![], vec![4]));
    Ok(())
}

#[test]
fn a_record_within_the_lateness_can_reopen_a_session() -> Result<()> {
    let mut bench = Bench::new(|it| it.window(Session::with_gap(ms(10))).allowed_lateness(ms(50)).count("count"))?;
    bench.send(&[0, 20])?;
    assert_eq!(bench.results_at(25)?, [result(0, 10, OnTime, 1)]);
    assert_eq!(bench.send(&[10])?, []);
    assert_eq!(bench.results_at(30)?, [result(0, 30, OnTime, 3)]);
    assert_eq!(bench.results_at(1_000)?, [result(0, 30, Final, 3)]);
    Ok(())
}

#[test]
fn the_wall_clock_gives_early_results_only_when_there_is_news() -> Result<()> {
    let mut bench = Bench::new(|it| it.window(Tumbling::of(ms(10))).trigger(Early::every(ms(1_000))).count("count"))?;
    for (times, expected) in [(&[1, 2][..], vec![early(0, 10, 2)]), (&[], vec![]), (&[3], vec![early(0, 10, 3)])] {
        assert_eq!(bench.send(times)?, []);
        bench.test.crash_and_recover()?;
        bench.test.advance_wall_clock(ms(1_000))?;
        assert_eq!(bench.results()?, expected);
    }
    bench.send(&[4])?;
    assert_eq!(bench.results_at(9)?, [result(0, 10, Final, 4)]);
    bench.test.advance_wall_clock(ms(1_000))?;
    assert_eq!(bench.results()?, []);
    Ok(())
}

#[test]
fn event_time_gives_early_results_at_the_ends_of_its_intervals() -> Result<()> {
    let mut bench =
        Bench::new(|it| it.window(Tumbling::of(ms(100))).trigger(Early::every_event_time(ms(10))).count("n"))?;
    bench.send(&[12, 13])?;
    assert_eq!(bench.results_at(18)?, []);
    assert_eq!(bench.results_at(19)?, [early(0, 100, 2)]);
    bench.send(&[14])?;
    assert_eq!(bench.results_at(500)?, [early(0, 100, 3), result(0, 100, Final, 3)]);
    Ok(())
}

#[test]
fn a_purge_starts_a_global_window_afresh() -> Result<()> {
    let mut bench = Bench::new(|events| {
        let pairs = events.window(Global).trigger(Early::every_records(2).purging()).contents("pairs", Json);
        pairs.map(|pair| pair.value.iter().map(|event| event.value).collect::<Vec<_>>())
    })?;
    assert_eq!(bench.send(&[5, 1, 7, 8, 2])?, [[1, 5], [7, 8]]);
    assert_eq!(bench.send(&[3])?, [[2, 3]]);
    assert!(bench.results_at(i64::MAX)?.is_empty());
    Ok(())
}

/// Fires for each new greatest value.
struct Peaks;

impl Trigger<Event> for Peaks {
    fn on_record(&self, event: &Event, ctx: &mut TriggerContext<'_>) -> Result<Action, BoxError> {
        if ctx.recall::<i64>()?.is_some_and(|peak| peak >= event.value) {
            return Ok(Action::Wait);
        }
        ctx.remember(&event.value).map(|()| Action::Fire)
    }
}

#[test]
fn a_trigger_remembers_for_each_window() -> Result<()> {
    let mut bench = Bench::new(|events| events.window(Tumbling::of(ms(10))).trigger(Peaks).count("count"))?;
    assert_eq!(bench.send(&[15, 5, 4])?, [early(10, 20, 1), early(0, 10, 1)]);
    bench.test.lose_disk_and_recover()?;
    assert_eq!(bench.send(&[3, 6, 14])?, [early(0, 10, 4)]);
    Ok(())
}

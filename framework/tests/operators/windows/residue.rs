use tidegate::prelude::*;

use super::bench::{Bench, Event, ms};
use crate::basics::at;

const KEYS: u32 = 400;

#[test]
fn residue_per_key() -> Result<()> {
    let mut bench = Bench::<()>::empty(1, &[("checkpoints.sweep_after", "1B")])?;
    let steps: [fn(KeyedStream<u32, Event>); 7] = [
        |it| it.window(Session::with_gap(ms(10))).allowed_lateness(ms(5)).contents("sessions", Json).discard(),
        |it| it.window(Session::with_gap(ms(10))).trigger(Early::every(ms(1_000_000))).count("triggered").discard(),
        |it| it.window(Sliding::of(ms(20), ms(10))).count("panes").discard(),
        |it| it.window(Global).trigger(Early::every_records(3).purging()).count("purged").discard(),
        |it| it.window(Counted::sliding(4, 2).or_after(ms(10))).contents("counted", Json).discard(),
        |it| it.running().with_ttl(Ttl::event_time(ms(10))).count("running").discard(),
        |it| it.distinct("distinct", Ttl::event_time(ms(10)), |event| event.time).discard(),
    ];
    let attach = |events: KeyedStream<u32, Event>, step: fn(_)| {
        let (own, rest) = events.fork();
        step(own);
        rest
    };
    steps.into_iter().fold(bench.events(100), attach).discard();

    // The least that the journal holds while one more key makes it sweep again and again.
    let mut stirs = 0;
    let mut swept = |bench: &mut Bench<()>, time| {
        (0..12).try_fold(usize::MAX, |least, _| {
            stirs += 1;
            bench.write(0, 1, time, stirs)?;
            bench.test.advance_wall_clock(ms(1_000))?;
            Ok::<_, tidegate::Error>(least.min(bench.test.log().read_committed("test-journal-by-key", 0, 0).size()))
        })
    };
    let mut sizes = Vec::new();
    for round in 1..=4 {
        let start = i64::from(round) * 1_000;
        for key in (round * KEYS..(round + 1) * KEYS).map(|key| key.wrapping_mul(0x9e37_79b9)) {
            [0, 18, 9].into_iter().try_for_each(|time| bench.write(0, key, start + time, 0))?;
        }
        bench.test.advance_watermark(at(start + 500))?;
        sizes.push(swept(&mut bench, start + 600)?);
    }
    // One row for each key of one round would be more than this.
    assert!(sizes.iter().all(|size| (1..KEYS as usize * 4).contains(size)), "{sizes:?}");
    Ok(())
}

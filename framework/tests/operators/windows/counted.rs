use fastrand::Rng;
use tidegate::prelude::*;

use super::bench::{Bench, ms, result};

#[test]
fn counted_windows_match_the_model() -> Result<()> {
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let (size, slide) = (rng.usize(1..7), rng.usize(1..7));
        let slide = if seed % 3 == 0 { size } else { slide };
        let mut bench = Bench::new(|events| {
            let windows = events.window(Counted::sliding(size as u32, slide as u32).or_after(ms(100)));
            match seed % 2 {
                0 => windows.sum("sum", |event| event.value),
                _ => windows.contents("all", Json).map(|it| it.map(|all| all.iter().map(|event| event.value).sum())),
            }
        })?;
        let times: Vec<_> = (0..rng.usize(1..40)).map(|_| rng.i64(0..1_000)).collect();
        let mut results = Vec::new();
        for some in times.chunks(rng.usize(3..20)) {
            some.iter().try_for_each(|time| bench.write(0, 1, *time, *time))?;
            bench.test.process()?;
            bench.test.crash_and_recover()?;
            results.extend(bench.results()?);
        }
        // Windows that do not overlap forget a key whenever one is full.
        let forgotten = if size > slide { 0 } else { times.len() / slide * slide };
        let latest = times[forgotten..].iter().copied().max().unwrap_or(0);
        assert_eq!(bench.results_at(latest + 99)?, []);
        results.extend(bench.results_at(latest + 100)?);

        let expected = (1..=times.len().div_ceil(slide)).filter_map(|window| {
            let own = times.get((window * slide).saturating_sub(size)..times.len().min(window * slide))?;
            Some(result(*own.iter().min()?, own.iter().max()? + 1, Firing::Final, own.iter().sum()))
        });
        assert_eq!(results, expected.collect::<Vec<_>>(), "seed {seed}");
    }
    Ok(())
}

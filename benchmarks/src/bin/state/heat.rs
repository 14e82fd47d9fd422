//! Two states that each fit in the budget, but not together. One gets 95% of the accesses, and then the other.

use tidegate::Result;
use tidegate::codec::Protobuf;
use tidegate::state::{Scope, ValueState};
use tidegate_benchmarks::workloads::Profile;

use crate::access::{Keys, Pattern};
use crate::driver::{Driver, MIB, on_disk, rate};
use crate::sizes::{all_keys, profile};

const MEMORY: usize = 256 * MIB;
const KEYS: u64 = 200_000;
const SECONDS_PER_HALF: f64 = 5.0;

#[derive(clap::Args)]
pub struct Options {
    /// Keep the even split that the states start with.
    #[arg(long)]
    fixed: bool,
}

type Pair = (ValueState<Profile>, ValueState<Profile>);

pub fn run(options: &Options) -> Result<()> {
    let pair: Pair = (ValueState::new("first", Protobuf), ValueState::new("second", Protobuf));
    let mut driver = Driver::new(pair, &on_disk(), MEMORY)?;
    // The two grow in step, so free blocks go to them evenly.
    driver.rebalances = false;
    for keys in all_keys(KEYS) {
        let mut values = keys.iter().map(profile);
        driver.batch(&keys, |(first, second), ctx| {
            let value = values.next().unwrap_or_default();
            first.set(ctx, value.clone()).and_then(|()| second.set(ctx, value))
        })?;
    }
    driver.rebalances = !options.fixed;
    let (mut keys, mut random) = (Keys::new(Pattern::Uniform, KEYS), fastrand::Rng::with_seed(1));
    for (hot, first_is_hot) in [("first", true), ("second", false)] {
        let mut count = |(first, second): &mut Pair, ctx: &mut Scope<'_>| {
            let state = if (random.u8(..20) > 0) == first_is_hot { first } else { second };
            state.or_default(ctx).map(|profile| profile.count += 1)
        };
        let rate = rate(SECONDS_PER_HALF, || driver.batch(&keys.batch(), &mut count))?;
        let shares: Vec<_> = driver.sandbox.stats().iter().map(|stats| stats.allowance / MIB).collect();
        println!("hot={hot} thousands_per_s={rate:.0} table_mib={shares:?}");
    }
    Ok(())
}

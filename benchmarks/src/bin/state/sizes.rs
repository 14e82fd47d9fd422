//! Throughput and hit rate as state outgrows the budget.

use std::hint::black_box;

use prost::Message;
use tidegate::Result;
use tidegate::codec::Protobuf;
use tidegate::state::{StateSettings, ValueState};
use tidegate_benchmarks::workloads::{CategorySpend, Profile};

use crate::access::{Keys, Pattern};
use crate::driver::{BATCH, Driver, Key, MIB, on_disk, peak_mib, rate};
use crate::uncached::Uncached;

#[derive(clap::Args)]
pub struct Options {
    /// The encoded size of the state, as a multiple of the budget.
    times: f64,
    #[arg(long, default_value_t = 96)]
    memory_mib: usize,
    #[arg(long, value_delimiter = ',', default_value = "uniform,zipf,burst,scan")]
    patterns: Vec<Pattern>,
    /// How long each pattern is timed for, after as long a warm-up.
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// Read values, and do not change them.
    #[arg(long)]
    read_only: bool,
    /// Use values of 1 kB that take four times that once decoded.
    #[arg(long)]
    dense: bool,
    /// Bypass the page cache.
    #[arg(long)]
    direct_reads: bool,
    /// Switch moka off.
    #[arg(long)]
    no_row_cache: bool,
    /// Use the backend alone.
    #[arg(long)]
    no_cache: bool,
}

/// A value of about 250 bytes.
pub fn profile(key: &Key) -> Profile {
    let mut random = fastrand::Rng::with_seed(u64::from_be_bytes(*key));
    Profile {
        count: 1,
        total: random.u64(..100_000),
        recent_items: (0..20).map(|_| random.u32(..100_000)).collect(),
        spend_by_category: (0..4).map(|category| CategorySpend { category, spend: random.u64(..1000) }).collect(),
        last_features: (0..150).map(|_| random.u8(..)).collect::<Vec<_>>().into(),
    }
}

impl Options {
    fn value(&self, key: &Key) -> Profile {
        if self.dense {
            Profile { recent_items: vec![u32::from(key[7] % 128); 1000], ..Profile::default() }
        } else {
            profile(key)
        }
    }
}

pub fn all_keys(count: u64) -> impl Iterator<Item = Vec<Key>> {
    (0..count).step_by(BATCH).map(move |first| (first..count).take(BATCH).map(u64::to_be_bytes).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let bytes = options.times * (options.memory_mib * MIB) as f64;
    let count = (bytes as u64 / (options.value(&[0; 8]).encoded_len() + size_of::<Key>()) as u64).max(1);
    if options.no_cache { uncached(options, count) } else { cached(options, count) }
}

fn cached(options: &Options, count: u64) -> Result<()> {
    let settings = StateSettings { direct_reads: options.direct_reads, row_cache: !options.no_row_cache, ..on_disk() };
    let mut driver = Driver::new(ValueState::new("profile", Protobuf), &settings, options.memory_mib * MIB)?;
    for keys in all_keys(count) {
        let mut values = keys.iter().map(|key| options.value(key));
        driver.batch(&keys, |state, ctx| state.set(ctx, values.next().unwrap_or_default()))?;
    }
    driver.sandbox.snapshot()?;
    for &pattern in &options.patterns {
        let mut keys = Keys::new(pattern, count);
        let mut batch = |driver: &mut Driver<ValueState<Profile>>| match options.read_only {
            true => {
                driver.batch(&keys.batch(), |state, ctx| state.get(ctx).map(|old| _ = black_box(old.map(|p| p.count))))
            }
            false => driver.batch(&keys.batch(), |state, ctx| state.or_default(ctx).map(|old| old.count += 1)),
        };
        rate(options.seconds, || batch(&mut driver))?;
        let before = driver.counts();
        let rate = rate(options.seconds, || batch(&mut driver))?;
        let after = driver.counts();
        let hits =
            |misses: usize| 100.0 - 100.0 * (after[misses] - before[misses]) as f64 / (after[0] - before[0]) as f64;
        let (table, memory, peak) = (hits(1), hits(2), peak_mib());
        println!(
            "{pattern:?} thousands_per_s={rate:.0} table_hits={table:.0}% memory_hits={memory:.0}% peak_mib={peak}"
        );
    }
    Ok(())
}

fn uncached(options: &Options, count: u64) -> Result<()> {
    let mut rows = Uncached::new(options.memory_mib * MIB, options.direct_reads)?;
    all_keys(count).flatten().try_for_each(|key| rows.set(&key, &options.value(&key)))?;
    for &pattern in &options.patterns {
        let mut keys = Keys::new(pattern, count);
        let mut batch = || {
            keys.batch().iter().try_for_each(|key| {
                let mut value: Profile = black_box(rows.get(key)?.unwrap_or_default());
                value.count += 1;
                if options.read_only { Ok(()) } else { rows.set(key, &value) }
            })
        };
        rate(options.seconds, &mut batch)?;
        println!("{pattern:?} thousands_per_s={:.0}", rate(options.seconds, batch)?);
    }
    Ok(())
}

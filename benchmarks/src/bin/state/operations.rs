//! Nine single operations, each on 500,000 keys in a fixed shuffled cycle. A figure is the best of five laps.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tidegate::Result;
use tidegate::codec::Protobuf;
use tidegate::state::{ListState, MapState, Scope, ValueState};

use crate::driver::{BATCH, Driver, Key, MIB, on_disk};
use crate::uncached::Uncached;

const KEYS: u64 = 500_000;
const ENTRIES: u64 = 10;
const LAPS: u64 = 5;
const MEMORY: usize = 8192 * MIB;

/// The order that Java's `Collections.shuffle` gives with `new Random(1)`, as in the benchmark of Flink.
fn shuffled_keys() -> Vec<Key> {
    let mut keys: Vec<_> = (0..KEYS).map(u64::to_be_bytes).collect();
    let mut seed = 1 ^ 0x5_DEEC_E66D_u64;
    let mut below = |bound: u64| loop {
        seed = seed.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
        match seed >> 17 {
            bits if bound.is_power_of_two() => return (bound * bits) >> 31,
            bits if bits - bits % bound + bound <= 1 << 31 => return bits % bound,
            _ => {}
        }
    };
    for count in (2..=KEYS).rev() {
        keys.swap(count as usize - 1, below(count) as usize);
    }
    keys
}

fn report(name: &str, lap: Duration) {
    println!("{name} {:.0}", lap.as_nanos() as f64 / KEYS as f64);
}

type Handles = (ValueState<u64>, ListState<u64>, MapState<u64, f64>);

struct Cached {
    driver: Driver<Handles>,
    keys: Vec<Key>,
}

impl Cached {
    /// The time of one lap, without that of barriers.
    fn lap(
        &mut self,
        lap: u64,
        operation: &impl Fn(&mut Handles, &mut Scope<'_>, u64) -> Result<()>,
    ) -> Result<Duration> {
        let (start, before) = (Instant::now(), self.driver.journaling);
        for batch in self.keys.chunks(BATCH) {
            self.driver.batch(batch, |handles, ctx| operation(handles, ctx, lap))?;
        }
        Ok(start.elapsed() - (self.driver.journaling - before))
    }

    /// Five laps take less than the 2 s between barriers. Each is charged a fifth of all journaling that they cause.
    fn time(&mut self, name: &str, operation: impl Fn(&mut Handles, &mut Scope<'_>, u64) -> Result<()>) -> Result<()> {
        self.driver.barrier()?;
        let before = self.driver.journaling;
        let laps = (0..LAPS).map(|lap| self.lap(lap, &operation)).collect::<Result<Vec<_>>>()?;
        self.driver.barrier()?;
        report(name, laps.into_iter().min().unwrap_or_default() + (self.driver.journaling - before) / LAPS as u32);
        Ok(())
    }
}

fn consume<T>(value: T) {
    black_box(value);
}

pub fn cached() -> Result<()> {
    let handles =
        (ValueState::new("value", Protobuf), ListState::new("list", Protobuf), MapState::new("map", Protobuf));
    let mut bench = Cached { driver: Driver::new(handles, &on_disk(), MEMORY)?, keys: shuffled_keys() };
    bench.time("value_set", |(value, ..), ctx, lap| value.set(ctx, lap))?;
    bench.time("value_get", |(value, ..), ctx, _| value.get(ctx).map(|value| consume(value.copied())))?;
    bench.time("value_modify", |(value, ..), ctx, _| value.or_default(ctx).map(|value| *value += 1))?;
    bench.time("list_append", |(_, list, _), ctx, lap| list.push(ctx, lap))?;
    bench.time("list_scan_5", |(_, list, _), ctx, _| list.iter(ctx).map(|items| consume(items.sum::<u64>())))?;
    for entry in 0..ENTRIES {
        bench.lap(entry, &|(.., map), ctx, lap| map.insert(ctx, lap, 0.5))?;
    }
    bench.time("map_put", |(.., map), ctx, lap| map.insert(ctx, lap, 1.5))?;
    bench.time("map_get", |(.., map), ctx, lap| map.get(ctx, &lap).map(|value| consume(value.copied())))?;
    let turn = std::cell::Cell::new(0);
    bench.time("map_contains_half", |(.., map), ctx, lap| {
        map.contains_key(ctx, &(turn.replace(turn.get() + 1) % 2 * ENTRIES + lap)).map(consume)
    })?;
    bench.time("map_scan_10", |(.., map), ctx, _| {
        map.iter(ctx).map(|entries| consume(entries.map(|(key, _)| key).sum::<u64>()))
    })
}

pub fn uncached() -> Result<()> {
    let (mut rows, keys) = (Uncached::new(MEMORY, false)?, shuffled_keys());
    let row = |state: u8, key: &Key, element: u64| [&[state][..], key, &element.to_be_bytes()].concat();
    for entry in 0..ENTRIES {
        keys.iter().try_for_each(|key| rows.set(&row(2, key, entry), &0.5))?;
    }
    let mut time = |name: &str, operation: &dyn Fn(&mut Uncached, &Key, u64) -> Result<()>| {
        let lap = |lap| {
            let start = Instant::now();
            keys.iter().try_for_each(|key| operation(&mut rows, key, lap)).map(|()| start.elapsed())
        };
        let laps = (0..LAPS).map(lap).collect::<Result<Vec<_>>>();
        laps.map(|laps| report(name, laps.into_iter().min().unwrap_or_default()))
    };
    time("value_set", &|rows, key, lap| rows.set(&row(0, key, 0), &lap))?;
    time("value_get", &|rows, key, _| rows.get::<u64>(&row(0, key, 0)).map(consume))?;
    time("value_modify", &|rows, key, _| {
        let row = row(0, key, 0);
        rows.set(&row, &(rows.get::<u64>(&row)?.unwrap_or_default() + 1))
    })?;
    time("list_append", &|rows, key, lap| rows.set(&row(1, key, lap), &lap))?;
    time("list_scan_5", &|rows, key, _| rows.scan(&row(1, key, 0)[..9], consume::<u64>))?;
    time("map_put", &|rows, key, lap| rows.set(&row(2, key, lap), &1.5))?;
    time("map_get", &|rows, key, lap| rows.get::<f64>(&row(2, key, lap)).map(consume))?;
    time("map_contains_half", &|rows, key, lap| {
        rows.get::<f64>(&row(2, key, u64::from(key[7] % 2) * ENTRIES + lap)).map(consume)
    })?;
    time("map_scan_10", &|rows, key, _| rows.scan(&row(2, key, 0)[..9], consume::<f64>))
}

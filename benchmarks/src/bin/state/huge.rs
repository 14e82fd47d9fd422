//! Writes ten million list items under one key, or as many timers, and reads them all back.

use std::time::Instant;

use tidegate::codec::Protobuf;
use tidegate::state::{Fired, ListState, Timers};
use tidegate::{Result, Timestamp};

use crate::driver::{BATCH, Driver, MIB, on_disk, peak_mib};
use crate::sizes::all_keys;

const COUNT: u64 = 10_000_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    List,
    Timers,
}

#[derive(clap::Args)]
pub struct Options {
    kind: Kind,
    #[arg(long, default_value_t = 128)]
    memory_mib: usize,
}

pub fn run(options: &Options) -> Result<()> {
    match options.kind {
        Kind::List => list(options.memory_mib * MIB),
        Kind::Timers => timers(options.memory_mib * MIB),
    }
}

fn timed(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    work()?;
    println!("{name} ns={} peak_mib={}", start.elapsed().as_nanos() / u128::from(COUNT), peak_mib());
    Ok(())
}

fn list(memory: usize) -> Result<()> {
    let (mut driver, key, mut items) =
        (Driver::new(ListState::new("list", Protobuf), &on_disk(), memory)?, [0; 8], 0..);
    let mut append = |count| driver.batch(&vec![key; count], |list, ctx| list.extend(ctx, items.next()));
    timed("list_append", || all_keys(COUNT).try_for_each(|batch| append(batch.len())))?;
    let mut expected = 0..COUNT;
    let mut check = |item: &u64| assert_eq!(Some(*item), expected.next());
    timed("list_read", || driver.batch(&[key], |list, ctx| list.for_each(ctx, |item, _| check(item))))?;
    assert!(expected.is_empty(), "items were lost");
    Ok(())
}

fn timers(memory: usize) -> Result<()> {
    let (mut driver, mut random) =
        (Driver::new(Timers::new("timers"), &on_disk(), memory)?, fastrand::Rng::with_seed(1));
    let mut some_time = || Timestamp::from_millis(random.i64(0..3_600_000));
    let mut set = |keys: Vec<_>| driver.batch(&keys, |timers, ctx| timers.set(ctx, b"due", some_time()));
    timed("timer_set", || all_keys(COUNT).try_for_each(&mut set))?;
    let (mut fired, mut last, mut count) = (Fired::default(), Timestamp::MIN, 0);
    timed("timer_fire", || {
        while !driver.sandbox.key(&[]).0.is_empty() {
            driver.batch(&[[0; 8]; BATCH], |timers, ctx| {
                count += u64::from(timers.pop(Timestamp::MAX, ctx.store(), &mut fired)?);
                assert!(std::mem::replace(&mut last, fired.at) <= fired.at, "timers fired out of order");
                Ok(())
            })?;
        }
        Ok(())
    })?;
    assert_eq!(count, COUNT, "timers were lost");
    Ok(())
}

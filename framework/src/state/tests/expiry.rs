use std::time::Duration;

use super::cramped;
use crate::codec::Json;
use crate::state::*;
use crate::{Result, Timestamp};

const LIFETIME: Duration = Duration::from_millis(100);

fn expiring() -> ValueState<u32> {
    ValueState::new("seen", Json).with_ttl(Ttl::event_time(LIFETIME))
}

fn go_to<S: States>(sandbox: &mut Sandbox<S>, millis: i64) {
    let now = Timestamp::from_millis(millis);
    sandbox.times = Times { event: now, record: now, wall: now };
}

fn idle<S: States>(sandbox: &mut Sandbox<S>) -> Result<()> {
    (0..30).try_for_each(|_| sandbox.end_batch())
}

fn read(sandbox: &mut Sandbox<ValueState<u32>>) -> Result<Option<u32>> {
    let (state, ctx) = &mut sandbox.key(b"key");
    Ok(state.get(ctx)?.copied())
}

#[test]
fn ttl_sweep_deletes_fresh_value() -> Result<()> {
    // The rewrite comes at each stage of the clean-up. At 0 it has the first value's deadline.
    for (rewritten_at, slices_before) in [(0, 0), (100, 0), (100, 1), (100, 2), (130, 1)] {
        for table_bytes in [0, 1 << 20] {
            let mut sandbox = cramped(expiring(), BackendKind::Rocksdb, table_bytes, 1 << 20);
            let (state, ctx) = &mut sandbox.key(b"key");
            state.set(ctx, 1)?;
            sandbox.snapshot()?;
            let mut sandbox = sandbox.restart(expiring, &[])?;

            go_to(&mut sandbox, rewritten_at);
            (0..slices_before).try_for_each(|_| sandbox.end_batch())?;
            let (state, ctx) = &mut sandbox.key(b"key");
            state.set(ctx, 2)?;
            assert_eq!(sandbox.sweep(&[], usize::MAX), None);
            idle(&mut sandbox)?;
            assert_eq!(read(&mut sandbox)?, Some(2));

            let journal = sandbox.checkpoint()?;
            let mut sandbox = sandbox.restart(expiring, &journal)?;
            go_to(&mut sandbox, rewritten_at + 99);
            idle(&mut sandbox)?;
            assert_eq!((read(&mut sandbox)?, sandbox.stored_rows()), (Some(2), 1));
            go_to(&mut sandbox, rewritten_at + 100);
            assert_eq!(read(&mut sandbox)?, None);
            go_to(&mut sandbox, rewritten_at + 150);
            idle(&mut sandbox)?;
            assert_eq!(sandbox.stored_rows(), 0);
        }
    }
    Ok(())
}

#[test]
fn a_ttl_that_is_switched_on_frees_old_state_that_nobody_reads() -> Result<()> {
    let plain = || (ValueState::<u32>::new("v", Json), ListState::<u32>::new("l", Json), MapState::new("m", Json));
    let mut sandbox = cramped(plain(), BackendKind::Memory, 50_000, 50_000);
    for key in 0..3000_u32 {
        let bytes = key.to_be_bytes();
        let ((value, list, map), ctx) = &mut sandbox.key(&bytes);
        value.set(ctx, key)?;
        list.extend(ctx, [key, key])?;
        map.insert(ctx, key, key)?;
    }
    sandbox.snapshot()?;

    let ((value, list, map), ttl) = (plain(), Ttl::wall_clock(LIFETIME));
    let mut sandbox = sandbox.restart(|| (value.with_ttl(ttl), list.with_ttl(ttl), map.with_ttl(ttl)), &[])?;
    for (now, rows) in [(5_000, 12_000), (5_099, 12_000), (5_150, 0)] {
        go_to(&mut sandbox, now);
        idle(&mut sandbox)?;
        assert_eq!(sandbox.stored_rows(), rows);
    }
    assert!(sandbox.stats().iter().all(|stats| stats.accesses == 0));
    Ok(())
}

#[test]
fn the_end_of_input_neither_expires_nor_revives_a_value() -> Result<()> {
    let mut sandbox = Sandbox::new(expiring)?;
    let (state, ctx) = &mut sandbox.key(b"key");
    state.set(ctx, 1)?;
    for (timer, expected) in [(50, Some(1)), (200, None)] {
        sandbox.times = Times { event: Timestamp::MAX, record: Timestamp::from_millis(timer), ..Times::default() };
        idle(&mut sandbox)?;
        assert_eq!(read(&mut sandbox)?, expected);
    }
    Ok(())
}

#[test]
fn state_that_comes_and_goes_between_barriers_is_written_nowhere() -> Result<()> {
    let mut sandbox = Sandbox::new(|| (expiring(), ListState::new("list", Json), Timers::new("timers")))?;
    let ((value, list, timers), ctx) = &mut sandbox.key(b"key");
    value.set(ctx, 1)?;
    list.extend(ctx, 0..100_u32)?;
    timers.set(ctx, b"close", Timestamp::from_millis(5))?;
    value.clear(ctx)?;
    list.clear(ctx)?;
    assert!(timers.pop(Timestamp::MAX, ctx.store(), &mut Fired::default())?);
    assert!(sandbox.checkpoint()?.is_empty());
    assert!(sandbox.stats().iter().all(|stats| stats.entries == 0 && stats.loads == 0));
    Ok(())
}

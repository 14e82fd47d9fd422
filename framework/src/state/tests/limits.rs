use std::path::Path;

use super::cramped;
use crate::codec::{Bytes, Json};
use crate::state::*;
use crate::{Error, ErrorKind, Result, Timestamp};

#[test]
fn keys_and_values_work_up_to_their_limits_and_are_refused_past_them() -> Result<()> {
    let declare = || (ValueState::new("blob", Bytes), MapState::<String, u8>::new("map", Json), Timers::new("timers"));
    let mut sandbox = cramped(declare(), BackendKind::Rocksdb, 0, 1 << 20);
    let (longest, too_long) = (vec![0; MAX_KEY_BYTES], vec![0; 70_000]);
    let ((blob, map, timers), ctx) = &mut sandbox.key(&longest);
    blob.set(ctx, vec![7; MAX_VALUE_BYTES])?;
    timers.set(ctx, &[b'n'; 255], Timestamp::MAX)?;
    assert!(timers.set(ctx, &[b'n'; 256], Timestamp::MAX).unwrap_err().cause().contains("limit is 255"));
    assert!(map.insert(ctx, "k".repeat(MAX_KEY_BYTES), 1).unwrap_err().cause().contains("limit is 16384"));
    sandbox.end_batch()?;
    let journal = sandbox.checkpoint()?;

    let mut sandbox = sandbox.restart(declare, &journal)?;
    let ((blob, map, timers), ctx) = &mut sandbox.key(&too_long);
    for error in [blob.get(ctx).err(), map.len(ctx).err(), timers.set(ctx, b"", Timestamp::MIN).err()] {
        assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::BadRecord));
    }
    let ((blob, _, timers), ctx) = &mut sandbox.key(&longest);
    assert!(timers.pop(Timestamp::MAX, ctx.store(), &mut Fired::default())?);
    blob.get_mut(ctx)?.unwrap().push(7);
    let error = sandbox.checkpoint().unwrap_err();
    assert!(error.to_string().contains("state `blob` has 16777217 bytes"), "{error}");
    Ok(())
}

#[test]
fn a_damaged_journal_is_an_error_and_never_a_panic() -> Result<()> {
    let declare = || (MapState::<String, u8>::new("map", Json), Timers::new("timers"));
    let mut sandbox = Sandbox::new(declare)?;
    let ((map, timers), ctx) = &mut sandbox.key(b"key");
    map.insert(ctx, "a".into(), 1)?;
    timers.set(ctx, b"t", Timestamp::from_millis(1))?;
    let whole = sandbox.checkpoint()?.concat();
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..500 {
        let mut chunk = whole.clone();
        chunk[random.usize(..whole.len())] = random.u8(..);
        let read = Sandbox::new(declare)?.restart(declare, &[chunk]).and_then(|mut sandbox| {
            let ((map, timers), ctx) = &mut sandbox.key(b"key");
            timers.pop(Timestamp::MAX, ctx.store(), &mut Fired::default())?;
            map.take(ctx)
        });
        refused += usize::from(read.is_err_and(|error| error.kind() == ErrorKind::DataLoss));
    }
    assert!(refused > 50);
    Ok(())
}

/// A backend whose disk is full.
struct Full(MemoryBackend);

impl Backend for Full {
    fn open(options: BackendOptions<'_>) -> Result<Self> {
        MemoryBackend::open(options).map(Self)
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        self.0.get(keys, found)
    }

    fn scan(&self, a: &[u8], b: &[u8], from: Direction, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.0.scan(a, b, from, visit)
    }

    fn write(&self, _: &[Change<'_>]) -> Result<()> {
        Err(Error::storage("write", "no space left"))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn snapshot(&self, dir: &Path) -> Result<()> {
        self.0.snapshot(dir)
    }

    fn bytes(&self) -> u64 {
        0
    }
}

#[test]
fn a_failed_write_fails_the_snapshot_and_the_task() -> Result<()> {
    let mut sandbox = cramped(ValueState::new("count", Json), BackendKind::of::<Full>(), 0, 1 << 20);
    let (count, ctx) = &mut sandbox.key(b"key");
    count.set(ctx, 1)?;
    assert_eq!(sandbox.snapshot().unwrap_err().kind(), ErrorKind::Storage);
    assert_eq!(sandbox.end_batch().unwrap_err().kind(), ErrorKind::Storage);
    Ok(())
}

#[test]
fn the_default_policy_keeps_hot_keys_through_a_scan_and_lru_does_not() -> Result<()> {
    let declare = |name| ValueState::<u32>::new(name, Json);
    let states = (declare("default"), declare("lru").with_eviction(Lru::default));
    let mut sandbox = cramped(states, BackendKind::Memory, 100_000, 1 << 20);
    let mut visit = |keys: std::ops::Range<u32>| {
        let before = sandbox.stats();
        for key in keys.map(u32::to_be_bytes) {
            let ((default, lru), ctx) = &mut sandbox.key(&key);
            *default.or_default(ctx)? += 1;
            *lru.or_default(ctx)? += 1;
            sandbox.end_batch()?;
        }
        Ok::<_, Error>([0, 1].map(|state| sandbox.stats()[state].loads - before[state].loads))
    };
    [0..300, 0..300, 1_000..10_000].into_iter().try_for_each(|keys| visit(keys).map(drop))?;
    assert_eq!(visit(0..300)?, [0, 300]);
    Ok(())
}

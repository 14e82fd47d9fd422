//! Drives a sandbox as a worker drives a task.

use std::time::{Duration, Instant};

use tidegate::Result;
use tidegate::state::{Sandbox, Scope, StateSettings, States};

pub const MIB: usize = 1 << 20;
pub const BATCH: usize = 512;
const BARRIER_INTERVAL: Duration = Duration::from_secs(2);
const REBALANCE_INTERVAL: Duration = Duration::from_millis(100);

pub type Key = [u8; 8];

pub fn on_disk() -> StateSettings {
    StateSettings { dir: std::env::temp_dir(), ..StateSettings::default() }
}

pub struct Driver<S> {
    pub sandbox: Sandbox<S>,
    /// Whether the cache manager moves memory.
    pub rebalances: bool,
    /// The time that barriers have taken.
    pub journaling: Duration,
    /// A task asks for a barrier early once it has this much to journal.
    most_unjournaled: usize,
    last_barrier: Instant,
    last_rebalance: Instant,
}

impl<S: States> Driver<S> {
    pub fn new(states: S, settings: &StateSettings, memory: usize) -> Result<Self> {
        let (sandbox, now) = (Sandbox::with_settings(|| states, settings, memory)?, Instant::now());
        let (journaling, most_unjournaled) = (Duration::ZERO, memory / 16);
        Ok(Self { sandbox, rebalances: true, journaling, most_unjournaled, last_barrier: now, last_rebalance: now })
    }

    /// Calls `operation` for each key, with all that a task does around a batch.
    #[inline]
    pub fn batch(
        &mut self,
        keys: &[Key],
        mut operation: impl FnMut(&mut S, &mut Scope<'_>) -> Result<()>,
    ) -> Result<()> {
        self.sandbox.start_batch(keys.iter().map(Key::as_slice))?;
        for key in keys {
            let (states, mut ctx) = self.sandbox.key(key);
            operation(states, &mut ctx)?;
        }
        self.sandbox.end_batch()?;
        let now = Instant::now();
        if self.rebalances && now > self.last_rebalance + REBALANCE_INTERVAL {
            self.last_rebalance = now;
            self.sandbox.rebalance();
        }
        if now > self.last_barrier + BARRIER_INTERVAL || self.sandbox.unjournaled_bytes() > self.most_unjournaled {
            self.barrier()?;
        }
        Ok(())
    }

    pub fn barrier(&mut self) -> Result<()> {
        let start = Instant::now();
        std::hint::black_box(self.sandbox.checkpoint()?);
        self.last_barrier = Instant::now();
        self.journaling += self.last_barrier - start;
        Ok(())
    }

    /// Accesses so far, those that missed the working tables, and those that were read from the backend.
    pub fn counts(&mut self) -> [u64; 3] {
        let add =
            |[a, b, c]: [u64; 3], s: &tidegate::state::CacheStats| [a + s.accesses, b + s.loads, c + s.backend_reads];
        self.sandbox.stats().iter().fold([0; 3], add)
    }
}

/// Runs batches for this long, and returns thousands of operations for each second.
pub fn rate(seconds: f64, mut batch: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut batches) = (Instant::now(), 0);
    while start.elapsed().as_secs_f64() < seconds {
        batch()?;
        batches += 1;
    }
    Ok((batches * BATCH) as f64 / start.elapsed().as_secs_f64() / 1e3)
}

/// The most that the process has had resident, on Linux.
pub fn peak_mib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0_usize) / 1024
}

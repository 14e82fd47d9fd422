//! Divides memory among caches, in blocks.
//!
//! Free blocks go to whoever asks. Once none is left, they move from the caches that gain least from their last byte to
//! the full ones that gain most.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::KIB;
use super::share::Account;

const BLOCK: usize = 64 * KIB;
/// How many rounds a cache may leave blocks unused before it loses them.
const PATIENCE: u32 = 10;
/// A block moves only for this much more gain, so that noise does not move it back and forth.
const MARGIN: f64 = 1.25;

struct Cache {
    account: Arc<Account>,
    /// A moving average of the reported gain.
    gain: f64,
    rounds_with_slack: u32,
}

pub(super) struct CacheManager {
    caches: Vec<Cache>,
    /// What may be granted now. It follows the process's real memory, between `least` and `most`.
    limit: usize,
    least: usize,
    most: usize,
    granted: usize,
    /// The highest recent resident memory, slowly forgotten.
    peak: usize,
}

impl CacheManager {
    pub fn new(limit: usize, most: usize) -> Self {
        Self { caches: Vec::new(), limit, least: limit / 8, most, granted: 0, peak: 0 }
    }

    pub fn register(&mut self, account: Arc<Account>) {
        self.caches.push(Cache { account, gain: 0.0, rounds_with_slack: 0 });
    }

    pub fn unregister(&mut self, account: &Arc<Account>) {
        self.granted -= account.granted.swap(0, Relaxed);
        self.caches.retain(|cache| !Arc::ptr_eq(&cache.account, account));
    }

    pub fn grant_free(&mut self, account: &Account, wanted: usize) {
        let missing = wanted.saturating_sub(account.allowance()).next_multiple_of(BLOCK);
        let bytes = missing.min(self.limit.saturating_sub(self.granted) / BLOCK * BLOCK);
        account.granted.fetch_add(bytes, Relaxed);
        self.granted += bytes;
    }

    /// Corrects for all that estimates miss: fragmentation, indexes of the backend, and the job's own memory.
    pub fn follow_memory(&mut self, resident: usize, budget: usize) {
        let comfortable = budget - budget / 16;
        let unused = |cache: &Cache| cache.account.allowance().saturating_sub(cache.account.wanted.load(Relaxed));
        self.peak = resident.max(self.peak.saturating_sub(budget / 256));
        let promised = self.peak + self.caches.iter().map(unused).sum::<usize>();
        if resident > budget {
            // Caches take a round to shrink, so one round corrects only a part.
            self.limit = self.limit.min(self.granted).saturating_sub((resident - budget) / 2).max(self.least);
        } else if promised < comfortable && self.granted + BLOCK > self.limit {
            self.limit = (self.limit + (comfortable - promised) / 8).min(self.most);
        }
    }

    pub fn move_blocks(&mut self) {
        for cache in &mut self.caches {
            cache.gain += (cache.account.gain.swap(0, Relaxed) as f64 - cache.gain) / 4.0;
            let slack = cache.account.allowance().saturating_sub(cache.account.wanted.load(Relaxed) + BLOCK);
            cache.rounds_with_slack = if slack >= BLOCK { cache.rounds_with_slack + 1 } else { 0 };
            if cache.rounds_with_slack >= PATIENCE {
                self.granted -= take(&cache.account, slack / BLOCK * BLOCK);
            }
        }
        self.caches.sort_by(|a, b| a.gain.total_cmp(&b.gain));
        while self.granted > self.limit {
            for cache in &self.caches {
                self.granted -= take(&cache.account, step(&cache.account).min(self.granted.saturating_sub(self.limit)));
            }
        }
        self.trade();
    }

    /// Pairs the caches off from both ends of the order of gain.
    fn trade(&mut self) {
        let is_full = |cache: &&Cache| cache.account.wanted.load(Relaxed) + BLOCK > cache.account.allowance();
        let mut givers = self.caches.iter().map(|cache| (cache, step(&cache.account))).peekable();
        for taker in self.caches.iter().rev().filter(is_full).filter(|cache| cache.gain >= 1.0) {
            let mut room = 2 * step(&taker.account);
            while room > 0 {
                let Some((giver, offer)) = givers.peek_mut().filter(|(giver, _)| giver.gain * MARGIN < taker.gain)
                else {
                    return;
                };
                let moved = take(&giver.account, room.min(*offer));
                taker.account.granted.fetch_add(moved, Relaxed);
                room -= moved;
                *offer -= moved;
                if moved == 0 {
                    givers.next();
                }
            }
        }
    }
}

/// The most that a cache gives up in one round.
fn step(account: &Account) -> usize {
    (account.allowance() / 8).max(1).next_multiple_of(BLOCK)
}

fn take(account: &Account, bytes: usize) -> usize {
    let taken = bytes.next_multiple_of(BLOCK).min(account.granted.load(Relaxed));
    account.granted.fetch_sub(taken, Relaxed);
    taken
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::memory::{MIB, Share};

    fn two_caches() -> (Arc<Mutex<CacheManager>>, [Share; 2]) {
        let manager = Arc::new(Mutex::new(CacheManager::new(64 * MIB, 64 * MIB)));
        let shares = [Share::new(&manager, 0), Share::new(&manager, 0)];
        (manager, shares)
    }

    #[test]
    fn blocks_follow_the_gain_and_never_pass_the_limit() {
        let (manager, shares) = two_caches();
        for hot in [1, 0] {
            for _ in 0..60 {
                assert!(shares.iter().map(|share| share.ask(100 * MIB)).sum::<usize>() <= 64 * MIB);
                shares[hot].report(100, MIB);
                shares[1 - hot].report(10, MIB);
                manager.lock().move_blocks();
            }
            assert!(shares[hot].allowance() > 60 * MIB);
        }
    }

    #[test]
    fn blocks_come_back_when_unused_and_when_a_cache_goes() {
        let (manager, [first, second]) = two_caches();
        assert_eq!((first.ask(64 * MIB), second.ask(64 * MIB)), (64 * MIB, 0));
        first.ask(16 * MIB - BLOCK);
        (0..PATIENCE).for_each(|_| manager.lock().move_blocks());
        assert_eq!(second.ask(64 * MIB), 48 * MIB);
        drop(first);
        assert_eq!(second.ask(64 * MIB), 64 * MIB);
    }

    #[test]
    fn caches_shrink_under_pressure_and_grow_again() {
        let (manager, [cache, _]) = two_caches();
        let run = |other_memory: usize| {
            for _ in 0..100 {
                let resident = cache.ask(100 * MIB) + other_memory;
                manager.lock().follow_memory(resident, 100 * MIB);
                manager.lock().move_blocks();
            }
            cache.allowance() / MIB
        };
        assert!((24..=30).contains(&run(70 * MIB)));
        assert_eq!(run(10 * MIB), 64);
    }
}

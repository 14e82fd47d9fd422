//! Clean, encoded rows that have shown reuse, in moka.
//!
//! An insert costs a good part of a backend read, so a row earns it by being read twice. Every write removes its row
//! from here, and nothing here is the only copy.

use std::sync::Arc;

use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::buffer::ShortHash;
use super::state_id_of;
use crate::memory::{KIB, Share};
use crate::state::eviction::Ghost;

/// What moka and the allocator add to each row.
const ROW_OVERHEAD: usize = 256;
const LEAST_CAPACITY: usize = 64 * KIB;

type Rows = Cache<Box<[u8]>, Arc<[u8]>, RandomState>;

pub struct RowCache {
    rows: Option<Rows>,
    capacity: usize,
    /// The states that may have rows here. Others pay nothing.
    states: Vec<u32>,
    read_once: Ghost,
    share: Share,
    /// The mean weight of a row.
    weight: usize,
    /// Second reads since the last report: the hits that as much room again would have given.
    second_reads: usize,
}

impl RowCache {
    pub fn new(share: Share) -> Self {
        let (states, read_once) = Default::default();
        Self { rows: None, capacity: 0, states, read_once, share, weight: ROW_OVERHEAD, second_reads: 0 }
    }

    #[inline]
    fn rows_of(&self, key: &[u8]) -> Option<&Rows> {
        self.rows.as_ref().filter(|_| self.states.contains(&state_id_of(key)))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Arc<[u8]>> {
        self.rows_of(key)?.get(key)
    }

    #[inline]
    pub fn remove(&self, key: &[u8]) {
        if let Some(rows) = self.rows_of(key) {
            rows.invalidate(key);
        }
    }

    /// Notes a row that came from the backend.
    pub fn offer(&mut self, key: &[u8], value: &[u8]) {
        let weight = key.len() + value.len() + ROW_OVERHEAD;
        self.weight = (self.weight * 15 + weight) / 16;
        let hash = ShortHash::of(key);
        if !self.read_once.take(hash) {
            self.read_once.insert(hash, self.capacity / self.weight);
            return;
        }
        self.second_reads += 1;
        if let Some(rows) = &self.rows {
            if !self.states.contains(&state_id_of(key)) {
                self.states.push(state_id_of(key));
            }
            rows.insert(key.into(), value.into());
        }
    }

    pub fn settle(&mut self) {
        let second_reads = std::mem::take(&mut self.second_reads);
        // A hit here still has to be decoded.
        let work = second_reads * (Share::BACKEND_WORK - 2 * Share::CODEC_WORK);
        self.share.report(work, self.read_once.capacity() * self.weight);
        let used = self.rows.as_ref().map_or(0, |rows| rows.weighted_size() as usize);
        let is_full = second_reads > 0 && used >= self.capacity / 8 * 7;
        let allowance = match is_full {
            true => self.share.ask((2 * self.capacity).max(LEAST_CAPACITY)),
            false => self.share.allowance(),
        };
        // moka cannot be resized, so it is replaced, and only for a large step.
        if allowance < self.capacity {
            self.replace(allowance / 4 * 3);
        } else if is_full && allowance >= (self.capacity / 2 * 3).max(LEAST_CAPACITY) {
            self.replace(allowance / 8 * 7);
        }
    }

    fn replace(&mut self, capacity: usize) {
        self.capacity = if capacity < LEAST_CAPACITY / 2 { 0 } else { capacity };
        self.rows = (self.capacity > 0).then(|| {
            let weigh = |key: &[u8], value: &[u8]| (key.len() + value.len() + ROW_OVERHEAD) as u32;
            let builder = Cache::<Box<[u8]>, Arc<[u8]>>::builder().max_capacity(capacity as u64);
            let builder = builder.eviction_policy(EvictionPolicy::lru());
            builder.weigher(move |key, value| weigh(key, value)).build_with_hasher(RandomState::default())
        });
    }
}

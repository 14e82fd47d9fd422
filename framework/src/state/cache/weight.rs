//! Learns by sampling how much a table's items weigh.

use super::{Cache, Kind};

/// A mean rests on at most this many samples, so that it follows values that grow.
const MEMORY: u32 = 256;
/// One sample for each batch may weigh this much. A larger one is paid off by pausing.
const BYTES_PER_BATCH: usize = 4096;

pub struct Scales {
    heap: f64,
    encoded: f64,
    samples: u32,
    debt: usize,
    random: fastrand::Rng,
}

impl Default for Scales {
    fn default() -> Self {
        Self { heap: 0.0, encoded: 32.0, samples: 0, debt: 0, random: fastrand::Rng::with_seed(0) }
    }
}

impl<K: Kind> Cache<K> {
    /// The estimated size of the table.
    pub(super) fn bytes(&self) -> usize {
        self.table.bytes() + self.rows.items * (K::ITEM_BYTES + self.scales.heap as usize)
    }

    /// The estimated size of a row.
    pub(super) fn row_bytes(&self) -> usize {
        self.scales.encoded as usize
    }

    pub(super) fn weigh(&mut self) {
        let scales = &mut self.scales;
        scales.debt = scales.debt.saturating_sub(BYTES_PER_BATCH);
        let tries = if scales.samples < MEMORY { 16 } else { 2 };
        for _ in 0..tries.min(self.rows.items) {
            if scales.debt > 0 && scales.samples > 0 {
                return;
            }
            let slot = self.table.slot(scales.random.u32(..self.table.span()));
            let Some(sample) = self.kind.sample(&slot.key, &slot.cell, &mut self.rows.value) else { continue };
            scales.samples = (scales.samples + 1).min(MEMORY);
            scales.heap += (sample.heap as f64 - scales.heap) / f64::from(scales.samples);
            scales.encoded +=
                ((sample.encoded + slot.key.len() + 10) as f64 - scales.encoded) / f64::from(scales.samples);
            scales.debt += sample.encoded.saturating_sub(BYTES_PER_BATCH);
        }
    }
}

//! How much to fetch at once.
//!
//! Kafka limits a fetch by its compressed size, and librdkafka unpacks all of it at once, so no single setting is both
//! fast for ordinary data and safe for data that shrinks a thousandfold. A reader therefore starts with one batch,
//! sees how far it expands, and shifts to the largest fetch that fits its share of memory.

/// A fetch size. A client has only one, so each gear in use has a client of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gear(usize);

/// Kafka's header for a batch, with the smallest of messages.
const SMALLEST_BATCH_BYTES: usize = 68;

impl Gear {
    /// Kafka always sends at least one batch.
    pub const ONE_BATCH: Self = Self(1);
    pub const TOP: Self = Self(1 << 20);
    const LARGER: [Self; 5] = [Self::TOP, Self(256 << 10), Self(64 << 10), Self(16 << 10), Self(4 << 10)];

    pub fn fetch_bytes(self) -> usize {
        self.0
    }

    /// The gear for data of which `wire` bytes took `unpacked` bytes of memory. A reader holds two fetches, one that it
    /// hands out and the next.
    pub fn fitting(share: usize, wire: usize, unpacked: usize) -> Self {
        let expansion = unpacked.div_ceil(wire.max(SMALLEST_BATCH_BYTES));
        let fits = |gear: &Self| gear.0.saturating_mul(2 * expansion) <= share;
        Self::LARGER.into_iter().find(fits).unwrap_or(Self::ONE_BATCH)
    }
}

/// Follows one partition's fetches and says when to shift.
pub struct Gearbox {
    gear: Gear,
    share: usize,
    /// The most memory that one batch has taken. No gear fetches less.
    largest_batch: usize,
    /// Full fetches in a row that came out far below the share.
    underfilled: u32,
}

impl Gearbox {
    /// Enough that measuring again, which wastes a fetch, costs little.
    const REMEASURE_AFTER: u32 = 256;

    pub fn new(share: usize) -> Self {
        Self { gear: Gear::ONE_BATCH, share, largest_batch: 0, underfilled: 0 }
    }

    pub fn gear(&self) -> Gear {
        self.gear
    }

    /// Notes a fetch that brought messages. Only in the lowest gear is `wire` one partition's alone, so every other
    /// shift goes through that gear.
    pub fn observe(&mut self, wire: usize, unpacked: usize) {
        let is_underfilled = self.gear != Gear::TOP && (self.gear.0..self.share / 16).contains(&unpacked);
        self.underfilled = if is_underfilled { self.underfilled + 1 } else { 0 };
        if self.gear == Gear::ONE_BATCH {
            self.largest_batch = self.largest_batch.max(unpacked);
            (self.gear, self.underfilled) = (Gear::fitting(self.share, wire, unpacked), 0);
        } else if unpacked > self.share.max(2 * self.largest_batch) || self.underfilled == Self::REMEASURE_AFTER {
            self.gear = Gear::ONE_BATCH;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARE: usize = 16 << 20;

    #[test]
    fn the_gear_follows_the_data() {
        let mut gearbox = Gearbox::new(SHARE);
        gearbox.observe(100_000, 400_000);
        assert_eq!(gearbox.gear(), Gear::TOP);

        gearbox.observe(1 << 20, 200 << 20);
        assert_eq!(gearbox.gear(), Gear::ONE_BATCH);
        gearbox.observe(5_000, 1 << 20);
        assert_eq!(gearbox.gear(), Gear(16 << 10));

        (0..Gearbox::REMEASURE_AFTER).for_each(|_| gearbox.observe(16_000, 64_000));
        gearbox.observe(16_000, 64_000);
        assert_eq!(gearbox.gear(), Gear::TOP);
    }

    #[test]
    fn data_that_no_gear_fits_comes_a_batch_at_a_time() {
        assert_eq!(Gear::fitting(SHARE, 0, 1 << 20), Gear::ONE_BATCH);
        assert_eq!(Gear::fitting(0, 1000, 1000), Gear::ONE_BATCH);
    }
}

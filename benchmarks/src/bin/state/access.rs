//! Orders in which keys are used.

use clap::ValueEnum;

use crate::driver::{BATCH, Key};

/// A prime, which scatters neighbouring ranks over the keys.
const STRIDE: u64 = 2_654_435_761;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Pattern {
    /// Any key is as likely as another.
    Uniform,
    /// The n-th most popular key is used 1/n as often as the first.
    Zipf,
    /// A key is used about ten times, among 1,000 others that are active, and then rests.
    Burst,
    /// All keys in turn, over and over.
    Scan,
}

pub struct Keys {
    pattern: Pattern,
    count: u64,
    random: fastrand::Rng,
    turn: u64,
    active: Vec<u64>,
}

impl Keys {
    pub fn new(pattern: Pattern, count: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(pattern as u64);
        Self { pattern, count, active: (0..1000).map(|_| random.u64(..count)).collect(), random, turn: 0 }
    }

    pub fn batch(&mut self) -> [Key; BATCH] {
        std::array::from_fn(|_| (self.rank() * STRIDE % self.count).to_be_bytes())
    }

    fn rank(&mut self) -> u64 {
        match self.pattern {
            Pattern::Uniform => self.random.u64(..self.count),
            Pattern::Zipf => (self.count as f64).powf(self.random.f64()) as u64,
            Pattern::Burst => {
                let place = self.random.usize(..self.active.len());
                if self.random.u8(..10) == 0 {
                    self.active[place] = self.random.u64(..self.count);
                }
                self.active[place]
            }
            Pattern::Scan => {
                self.turn = (self.turn + 1) % self.count;
                self.turn
            }
        }
    }
}

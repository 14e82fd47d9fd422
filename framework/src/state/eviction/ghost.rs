use crate::state::store::ShortHash;

const LEAST_CAPACITY: usize = 1024;

/// Remembers roughly which keys were seen lately, in two bytes each. A new key overwrites a random old one.
#[derive(Default)]
pub struct Ghost(Vec<u16>);

impl Ghost {
    pub fn capacity(&self) -> usize {
        self.0.len()
    }

    fn place(&self, hash: ShortHash) -> (usize, u16) {
        (((u64::from(hash.0) * self.0.len() as u64) >> 32) as usize, (hash.wide() >> 32) as u16 | 1)
    }

    /// Adds a key. All is forgotten if the capacity has to change to stay near `keys`.
    pub fn insert(&mut self, hash: ShortHash, keys: usize) {
        let keys = keys.max(LEAST_CAPACITY);
        if !(keys / 2..keys * 2).contains(&self.0.len()) {
            self.0 = vec![0; keys];
        }
        let (at, mark) = self.place(hash);
        self.0[at] = mark;
    }

    /// Forgets a key, and says whether it was there.
    #[inline]
    pub fn take(&mut self, hash: ShortHash) -> bool {
        let (at, mark) = self.place(hash);
        self.0.get_mut(at).filter(|held| **held == mark).map(|held| *held = 0).is_some()
    }
}

use super::queues::Queues;
use super::{EntryId, EvictionPolicy};

/// Evicts the entry that was used least recently. One pass over many keys pushes all the hot ones out.
#[derive(Default)]
pub struct Lru(Queues<1>);

impl EvictionPolicy for Lru {
    fn admit(&mut self, entry: EntryId, _: bool) {
        self.0.push(0, entry);
    }

    fn remove(&mut self, entry: EntryId) {
        self.0.remove(entry);
    }

    fn evict(&mut self, _: &mut dyn FnMut(EntryId) -> u8) -> Option<EntryId> {
        self.0.pop(0)
    }

    fn follows_hits(&self) -> bool {
        true
    }

    fn hit(&mut self, entry: EntryId) {
        self.0.remove(entry);
        self.0.push(0, entry);
    }
}

use super::queues::Queues;
use super::{EntryId, EvictionPolicy};

const TRIAL: usize = 0;
const MAIN: usize = 1;

/// The default policy, after S3-FIFO. New entries wait in a small queue, and only those that are used again, or that
/// return soon after leaving, enter the main one. So a pass over many keys leaves the hot ones in place.
#[derive(Default)]
pub struct S3Fifo(Queues<2>);

impl EvictionPolicy for S3Fifo {
    fn admit(&mut self, entry: EntryId, returning: bool) {
        self.0.push(if returning { MAIN } else { TRIAL }, entry);
    }

    fn remove(&mut self, entry: EntryId) {
        self.0.remove(entry);
    }

    fn evict(&mut self, take_hits: &mut dyn FnMut(EntryId) -> u8) -> Option<EntryId> {
        loop {
            let entry = self.0.pop(if self.0.len(TRIAL) * 9 > self.0.len(MAIN) { TRIAL } else { MAIN })?;
            if take_hits(entry) == 0 {
                return Some(entry);
            }
            self.0.push(MAIN, entry);
        }
    }
}

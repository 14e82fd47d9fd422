//! What leaves a working table when it is full.

mod ghost;
mod lru;
mod queues;
mod s3_fifo;

pub(super) use ghost::Ghost;
pub use lru::Lru;
pub use s3_fifo::S3Fifo;

/// Names an entry of a working table. Ids are small and dense, and one is used again after its entry has gone.
pub type EntryId = u32;

/// Picks the entries that leave a working table. It sees only their ids, never keys, values or storage.
///
/// A policy is made when its table first overflows, and is told of the entries that are there by then. A table that
/// shrinks a lot renumbers its entries, and makes a new policy.
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{EntryId, EvictionPolicy, ValueState};
///
/// /// Evicts the newest entry, which suits keys that come round in a long cycle.
/// #[derive(Default)]
/// struct NewestFirst(Vec<EntryId>);
///
/// impl EvictionPolicy for NewestFirst {
///     fn admit(&mut self, entry: EntryId, _returning: bool) {
///         self.0.push(entry);
///     }
///
///     fn remove(&mut self, entry: EntryId) {
///         self.0.retain(|&other| other != entry);
///     }
///
///     fn evict(&mut self, _take_hits: &mut dyn FnMut(EntryId) -> u8) -> Option<EntryId> {
///         self.0.pop()
///     }
/// }
///
/// let totals = ValueState::<u64>::new("totals", Json).with_eviction(NewestFirst::default);
/// ```
pub trait EvictionPolicy: 'static {
    /// An entry has come in. It is `returning` if its key was evicted not long ago.
    fn admit(&mut self, entry: EntryId, returning: bool);

    /// An entry has gone without being evicted.
    fn remove(&mut self, entry: EntryId);

    /// Picks an entry to leave, and forgets it. `take_hits` gives an entry's hits since it was last asked, up to 254.
    fn evict(&mut self, take_hits: &mut dyn FnMut(EntryId) -> u8) -> Option<EntryId>;

    /// Whether to be told of each hit, which makes hits slower. It is asked once.
    fn follows_hits(&self) -> bool {
        false
    }

    /// An entry was used. It is called only if the policy [follows hits](Self::follows_hits).
    fn hit(&mut self, _entry: EntryId) {}
}

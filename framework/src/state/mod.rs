//! What a step remembers: typed handles over a cache over a backend.
//!
//! ```text
//! handles         ValueState, ListState, MapState, ReducingState, AggregatingState, and the step's timers
//! cache/          one working table for each handle: decoded values, so a hit is a plain `&mut T`
//! store/          one for each task: the journal, write buffers, and a cache of clean rows
//! backend/        RocksDB, or memory
//! ```
//!
//! A row's key is the state's id, the length of the user's key, that key, and for collections the element's place.
//!
//! # Invariants
//!
//! - A callback changes only working tables. Rows reach the journal and the store between callbacks.
//! - A change reaches the journal no later than the store.
//! - A delete is left out only where the row is known to be absent.
//! - Undoing a record needs no before-images. `Managed::keep` writes a table's changes out, so that `Managed::undo` can
//!   simply forget later ones.

mod backend;
mod cache;
mod collection;
mod eviction;
mod fold;
mod format;
mod list;
mod managed;
mod map;
mod options;
pub(crate) mod portable;
mod sandbox;
mod scope;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod timers;
mod ttl;
mod value;

pub use backend::{Backend, BackendOptions, Change, Direction, MemoryBackend, RocksBackend};
pub use cache::CacheStats;
pub use collection::OrderedKey;
pub use eviction::{EntryId, EvictionPolicy, Lru, S3Fifo};
pub use fold::{AggregatingState, ReducingState};
pub use list::ListState;
pub use managed::States;
#[doc(hidden)]
pub use managed::{Declaration, Managed};
pub use map::MapState;
pub use sandbox::Sandbox;
pub use scope::{Access, Scope, Times};
pub use settings::{BackendKind, StateSettings};
pub(crate) use store::{Rebuild, Storage, state_id_of};
#[doc(hidden)]
pub use store::{Store, Swept};
#[doc(hidden)]
pub use timers::{Fired, Timers};
pub use ttl::Ttl;
pub use value::ValueState;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/state.md")]
struct Manual;

/// The most bytes in a key that has state, and in an encoded key of a [`MapState`].
pub const MAX_KEY_BYTES: usize = 16 << 10;
/// The most bytes in one encoded value, or in one element of a list or map.
pub const MAX_VALUE_BYTES: usize = 16 << 20;

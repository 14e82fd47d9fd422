//! How the runtime looks after handles without knowing their types.

use super::portable::Portability;
use super::{CacheStats, Store, Swept, Times};
use crate::Result;

/// What the job's manifest records of a state.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Declaration {
    pub name: String,
    pub kind: String,
    pub codec: String,
    pub version: u32,
    pub renamed_from: Option<String>,
    pub portability: Portability,
}

/// A handle, as its task sees it. No method is called during a callback.
pub trait Managed {
    /// The state's name and stored form.
    fn declaration(&self) -> Declaration;

    /// Binds the handle to its rows in a store that was just rebuilt.
    fn open(&mut self, id: u32, store: &mut Store) -> Result<()>;

    /// Loads together those of a batch's keys that are missing.
    fn prefetch(&mut self, keys: &mut dyn Iterator<Item = &[u8]>, store: &mut Store) -> Result<()>;

    /// Expires, evicts and reports to the cache manager: after each batch, and now and then when idle.
    fn settle(&mut self, store: &mut Store, times: Times) -> Result<()>;

    /// Puts the changes since the last barrier in the store's journal.
    fn journal(&mut self, store: &mut Store) -> Result<()>;

    /// Roughly what `journal` would write.
    fn unjournaled_bytes(&self) -> usize;

    /// Roughly what `drain` has left to write.
    fn unstored_bytes(&self) -> usize;

    /// Writes about `most_bytes` of changes to the store, and to the journal if it lacks them. True when none is left.
    fn drain(&mut self, store: &mut Store, most_bytes: usize) -> Result<bool>;

    /// What a sweep should do with a stored row of this state.
    fn judge(&mut self, row_key: &[u8], value: &[u8], times: Times) -> Swept;

    /// Makes the present state the one that `undo` goes back to.
    fn keep(&mut self, store: &mut Store) -> Result<()> {
        self.drain(store, usize::MAX).map(drop)
    }

    /// Forgets every change since `keep`. Only callbacks and reads may have come in between.
    fn undo(&mut self);

    /// How the working table has fared.
    fn stats(&self) -> CacheStats;
}

/// The state of a step: one handle, a tuple of up to eight, or `()`. Tuples nest.
pub trait States: 'static {
    #[doc(hidden)]
    fn visit(&mut self, f: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()>;
}

impl States for () {
    fn visit(&mut self, _: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        Ok(())
    }
}

macro_rules! tuple_states {
    ($($part:ident $index:tt),+) => {
        impl<$($part: States),+> States for ($($part,)+) {
            fn visit(&mut self, f: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
                $(self.$index.visit(f)?;)+
                Ok(())
            }
        }
    };
}

tuple_states!(A 0);
tuple_states!(A 0, B 1);
tuple_states!(A 0, B 1, C 2);
tuple_states!(A 0, B 1, C 2, D 3);
tuple_states!(A 0, B 1, C 2, D 3, E 4);
tuple_states!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_states!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple_states!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);

use super::Store;
use crate::Timestamp;

/// The clocks by which state expires.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// The step's watermark.
    pub event: Timestamp,
    /// The event time of the record or timer.
    pub record: Timestamp,
    /// The task's wall clock.
    pub wall: Timestamp,
}

/// The key and the moment for which state is read and written.
pub struct Scope<'a> {
    pub(super) key: &'a [u8],
    pub(super) store: &'a mut Store,
    pub(super) times: Times,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(crate) fn new(key: &'a [u8], store: &'a mut Store, times: Times) -> Self {
        Self { key, store, times }
    }

    /// The key's bytes.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    #[inline]
    #[doc(hidden)]
    pub fn store(&mut self) -> &mut Store {
        self.store
    }
}

/// What state handles take to know the current key: a callback's context.
pub trait Access<'a> {
    /// The current key and times.
    fn scope(&mut self) -> &mut Scope<'a>;
}

impl<'a> Access<'a> for Scope<'a> {
    #[inline]
    fn scope(&mut self) -> &mut Scope<'a> {
        self
    }
}

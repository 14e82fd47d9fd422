//! Where the late records of a window, join or pattern go. They are never just dropped.

use crate::{Context, Key, SideOutput, Stream};

/// The output that the user has named for a step's late records, or else the job's own topic, `<job>-late`.
pub(crate) struct Late<T>(Option<SideOutput<T>>);

impl<T: 'static> Late<T> {
    /// For a step that is about to take `input`.
    pub fn new<U, K>(output: Option<SideOutput<T>>, input: &Stream<U, K>) -> Self {
        input.graph.borrow_mut().has_late_topic |= output.is_none();
        Self(output)
    }

    /// The job's own topic gets the message that the record stems from, since a record need not have a codec.
    pub fn send<K: Key, Out>(&self, record: T, context: &mut Context<'_, K, Out>) {
        match self.0 {
            Some(output) => context.emit_to(output, record),
            None => context.set_aside_as_late(),
        }
    }
}

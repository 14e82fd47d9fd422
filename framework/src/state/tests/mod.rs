//! Tests of the state layer as a whole.

mod evolution;
mod expiry;
mod limits;
mod model;
mod operations;
mod simulation;

use super::*;
use crate::memory::Budget;

/// A sandbox whose tables may each hold `table` bytes, and whose write buffers `buffers`.
fn cramped<S: States>(states: S, backend: BackendKind, table: usize, buffers: usize) -> Sandbox<S> {
    let settings = StateSettings { dir: std::env::temp_dir(), backend, ..StateSettings::default() };
    let inline = matches!(backend, BackendKind::Memory);
    Sandbox::with_budget(states, &settings, Budget::fixed(table, buffers), inline).unwrap()
}

impl<S: States> Sandbox<S> {
    /// The rows that a snapshot would have now.
    fn stored_rows(&mut self) -> usize {
        self.snapshot().unwrap();
        let mut rows = 0;
        let mut count = |_: &[u8], _: &[u8]| {
            rows += 1;
            Swept::Shadowed
        };
        assert_eq!(self.store.sweep(&[], usize::MAX, &mut count).unwrap(), None);
        rows
    }

    /// Sweeps a slice, as a task does.
    fn sweep(&mut self, cursor: &[u8], bytes: usize) -> Option<Vec<u8>> {
        let mut judge = |row_key: &[u8], value: &[u8]| {
            let (mut ids, mut verdict) = (0.., Swept::Dropped);
            let asked = self.states.visit(&mut |state| {
                if ids.next() == Some(state_id_of(row_key)) {
                    verdict = state.judge(row_key, value, self.times);
                }
                Ok(())
            });
            asked.map(|()| verdict).unwrap()
        };
        self.store.sweep(cursor, bytes, &mut judge).unwrap()
    }
}

//! De-duplication: passes on the first record with each key, and forgets the key after a while.

#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::time::Duration;

use tidegate::prelude::*;
use tidegate::state::Ttl;

/// Drops each record whose key was first seen less than `remember` before, in event time.
pub fn drop_repeats<T: 'static>(records: KeyedStream<Vec<u8>, T>, remember: Duration) -> KeyedStream<Vec<u8>, T> {
    records.process("drop-repeats", FirstOnly { remember, records: PhantomData })
}

struct FirstOnly<T> {
    remember: Duration,
    records: PhantomData<fn(T)>,
}

impl<T: 'static> Process for FirstOnly<T> {
    type Key = Vec<u8>;
    type In = T;
    type Out = T;
    type State = ValueState<bool>;

    fn state(&self) -> Self::State {
        // The TTL needs no timer, and its space comes back whether or not the key does.
        ValueState::new("seen", Json).with_ttl(Ttl::event_time(self.remember))
    }

    fn on_record(&self, record: T, seen: &mut Self::State, ctx: &mut Context<'_, Vec<u8>, T>) -> Result<(), BoxError> {
        if seen.get(ctx)?.is_none() {
            seen.set(ctx, true)?;
            ctx.emit(record);
        }
        Ok(())
    }
}

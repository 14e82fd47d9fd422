//! Puts records in event-time order before a function sees them.

mod sort;

use std::marker::PhantomData;
use std::sync::Arc;

pub(crate) use sort::Tie;

use super::{Late, OnTime};
use crate::{BoxError, Codec, Context, Key, KeyedStream, Process, SideOutput};

/// A stream that is to be sorted. It comes from [`in_event_time_order`](crate::Stream::in_event_time_order).
#[must_use = "end it with `process` or `stream`"]
pub struct InOrder<K, T> {
    input: KeyedStream<K, T>,
    codec: Arc<dyn Codec<T>>,
    late: Option<SideOutput<T>>,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Holds each record until the watermark reaches it, and then hands it on, so that each key's records come sorted.
    /// `codec` encodes those that wait.
    ///
    /// Records of one millisecond are ordered by where they were read: topic, partition and offset. The order is the
    /// same on every run.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn replay<P: Process<Key = String, In = String>>(moves: KeyedStream<String, String>, play: P)
    /// # -> KeyedStream<String, P::Out> {
    /// moves.in_event_time_order(Text).process("play", play)
    /// # }
    /// ```
    pub fn in_event_time_order(self, codec: impl Codec<T>) -> InOrder<K, T> {
        InOrder { input: self, codec: Arc::new(codec), late: None }
    }
}

impl<K: Key, T: 'static> InOrder<K, T> {
    /// Sends late records to a side output of the result, instead of the job's own topic.
    pub fn late_to(self, output: SideOutput<T>) -> Self {
        Self { late: Some(output), ..self }
    }

    /// Runs a function over the sorted records. Its event-time timers fire in order among them, each after the records
    /// of its own millisecond. The records wait in a second step, named `<name>-order`.
    #[track_caller]
    pub fn process<P: Process<Key = K, In = T>>(self, name: &str, function: P) -> KeyedStream<K, P::Out> {
        self.process_shaped(name, "", function)
    }

    /// Gives the sorted records. They stay sorted up to the next `key_by` or `merge`.
    #[track_caller]
    pub fn stream(self, name: &str) -> KeyedStream<K, T> {
        self.process(name, PassOn(PhantomData))
    }

    #[track_caller]
    pub(crate) fn process_shaped<P: Process<Key = K, In = T>>(
        self,
        name: &str,
        parameters: &str,
        function: P,
    ) -> KeyedStream<K, P::Out> {
        let late = Late::new(self.late, &self.input);
        let set_aside = move |record, ctx: &mut Context<'_, K, P::Out>| late.send(record, ctx);
        let tie = Tie { precedence: 0, keeps_its_place: self.input.is_sorted() };
        self.input.sorted(name, self.codec, move |_| tie).process_shaped(
            name,
            parameters,
            OnTime { function, set_aside },
        )
    }
}

struct PassOn<K, T>(PhantomData<fn(K, T)>);

impl<K: Key, T: 'static> Process for PassOn<K, T> {
    type Key = K;
    type In = T;
    type Out = T;
    type State = ();

    fn state(&self) {}

    fn on_record(&self, record: T, (): &mut (), ctx: &mut Context<'_, K, T>) -> Result<(), BoxError> {
        ctx.emit(record);
        Ok(())
    }
}

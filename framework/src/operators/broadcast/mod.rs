//! Global tables: every task has its own whole copy, in checkpointed state.
//!
//! Changes cross an exchange that sends each to all tasks. They take effect as they arrive, and have no part in event
//! time, so a table that never changes holds no watermark back.

mod look_up;
mod whole;

use std::marker::PhantomData;
use std::sync::Arc;

pub use whole::Broadcast;

use super::join::Changes;
use super::process::Either;
use crate::error::with_sources;
use crate::{Codec, Error, ErrorKind, Job, Key, KeyedStream, Process, Source, Stream};

/// A table that is copied to every task of the step that uses it: [`global_join`](Stream::global_join) looks up one row,
/// and [`with_broadcast`](Stream::with_broadcast) gives them all.
#[must_use = "hand it to `global_join` or `with_broadcast`"]
pub struct GlobalTable<K, V> {
    /// Each travels with its row's key.
    changes: Stream<Option<V>>,
    codec: Arc<dyn Codec<V>>,
    keys: PhantomData<fn(K)>,
}

impl Job {
    /// Reads a topic as a [`GlobalTable`]: each message sets its key's row, and a tombstone deletes it. The topic may
    /// have any number of partitions. `codec` encodes the rows on their way, in a step named `<name>-copy`, and in state.
    ///
    /// The first time that the job runs, a stream that uses the table waits until the topic has been read to its end.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn read(job: &Job, topic: Source<String>) -> GlobalTable<u64, String> {
    /// job.global_table::<u64, _>("read-countries", topic, Text)
    /// # }
    /// ```
    #[track_caller]
    pub fn global_table<K: Key, V: 'static>(
        &self,
        name: &str,
        source: Source<V>,
        codec: impl Codec<V>,
    ) -> GlobalTable<K, V> {
        let changes = self.source(name, source.records()).transform("global_table", |record, meta| {
            check_key::<K>(meta.key)?;
            Ok([record.value])
        });
        GlobalTable::new(&format!("{name}-copy"), changes, codec, true)
    }
}

impl<K: Key, V: 'static> KeyedStream<K, Option<V>> {
    /// Makes a [`GlobalTable`] of a table that the job works out itself. It starts empty, and nothing waits for it.
    /// `name` names the topic that carries its changes.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn share(prices: KeyedStream<String, u64>) -> GlobalTable<String, u64> {
    /// prices.map(Some).broadcast("latest-prices", Json)
    /// # }
    /// ```
    #[track_caller]
    pub fn broadcast(self, name: &str, codec: impl Codec<V>) -> GlobalTable<K, V> {
        GlobalTable::new(name, self.unkeyed(), codec, false)
    }
}

impl<K: Key, V: 'static> GlobalTable<K, V> {
    #[track_caller]
    fn new(name: &str, changes: Stream<Option<V>>, codec: impl Codec<V>, loads_first: bool) -> Self {
        let codec: Arc<dyn Codec<V>> = Arc::new(codec);
        let changes = changes.copied_to_all(name, Changes(codec.clone()), K::name(), loads_first);
        Self { changes, codec, keys: PhantomData }
    }

    /// Runs a function over a stream's records and the table's changes. It must keep only state for the whole task.
    #[track_caller]
    fn serve<T: 'static, M, P>(self, name: &str, stream: Stream<T, M>, function: P) -> Stream<P::Out, M>
    where
        P: Process<Key = (), In = Either<T, Option<V>>>,
    {
        // The stream joins the graph first, so that it decides the stage's name and partitions.
        let stream: KeyedStream<(), T> = stream.exchanged().retag();
        let mut changes = self.changes.retag();
        changes.placement = stream.placement;
        stream.either(changes).process_shaped(name, &format!("rows by {}", K::name()), function).retag()
    }
}

fn check_key<K: Key>(key: Option<&[u8]>) -> crate::Result<()> {
    key.ok_or_else(|| "it has none".into()).and_then(K::check).map_err(|error| {
        let cause = format_args!("the key of a table's row cannot be read as {}: {}", K::name(), with_sources(&*error));
        Error::new(ErrorKind::BadRecord, cause).with_remedy("give `global_table` the keys' real type")
    })
}

use std::marker::PhantomData;
use std::sync::Arc;

use super::GlobalTable;
use crate::operators::process::Either;
use crate::state::portable::Spread;
use crate::state::{Access, MapState};
use crate::{BoxError, Codec, Context, Key, Process, Stream};

impl<T: 'static, M> Stream<T, M> {
    /// Pairs each record with the row that a global table has just then under `key`. The stream is not shuffled, and
    /// need not be keyed. The table may be larger than memory.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # #[derive(Clone)] struct Click { country: u64 }
    /// fn locate(clicks: Stream<Click>, countries: GlobalTable<u64, String>) -> Stream<(Click, Option<String>)> {
    ///     clicks.global_join("locate", countries, |click| click.country)
    /// }
    /// ```
    #[track_caller]
    pub fn global_join<K: Key, V: Clone + 'static>(
        self,
        name: &str,
        table: GlobalTable<K, V>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Stream<(T, Option<V>), M> {
        let function = LookUp { codec: table.codec.clone(), key, records: PhantomData };
        table.serve(name, self, function)
    }
}

/// A task's copy of a table, by the bytes of its keys.
pub(super) type Rows<V> = MapState<Vec<u8>, V>;

pub(super) fn rows<V: 'static>(codec: &Arc<dyn Codec<V>>) -> Rows<V> {
    MapState::new("rows", codec.clone()).spread(Spread::Copied)
}

/// Changes the row of the current key.
pub(super) fn apply<'a, V>(change: Option<V>, rows: &mut Rows<V>, ctx: &mut impl Access<'a>) -> crate::Result<()> {
    let key = ctx.scope().key().to_vec();
    match change {
        Some(row) => rows.insert(ctx, key, row),
        None => rows.remove(ctx, &key).map(drop),
    }
}

struct LookUp<T, V, F> {
    codec: Arc<dyn Codec<V>>,
    key: F,
    records: PhantomData<fn(T)>,
}

impl<T: 'static, K: Key, V: Clone + 'static, F: Fn(&T) -> K + Send + Sync + 'static> Process for LookUp<T, V, F> {
    type Key = ();
    type In = Either<T, Option<V>>;
    type Out = (T, Option<V>);
    type State = Rows<V>;

    fn state(&self) -> Rows<V> {
        rows(&self.codec)
    }

    fn on_record(
        &self,
        record: Self::In,
        rows: &mut Rows<V>,
        ctx: &mut Context<'_, (), Self::Out>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Left(record) => {
                let mut key = Vec::new();
                (self.key)(&record).encode(&mut key);
                let row = rows.get(ctx, &key)?.cloned();
                ctx.emit((record, row));
            }
            Either::Right(change) => apply(change, rows, ctx)?,
        }
        Ok(())
    }
}

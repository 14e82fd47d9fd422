//! Stores each open window as one row.

use std::sync::Arc;

use super::shelf::{Shelf, Spot};
use crate::codec::varint::{read_bytes, read_number, read_time, write_bytes, write_number, write_time};
use crate::operators::aggregate::Input;
use crate::state::MapState;
use crate::window::trigger::Progress;
use crate::window::{Firing, Window, Windowed};
use crate::{Aggregate, BoxError, Codec, Context, Key, Timestamp};

/// Tells a key's windows apart. It stays the same while a window grows.
pub(crate) type Id = (i64, i64);

#[derive(Clone)]
pub(crate) struct Row<Total> {
    pub window: Window,
    pub(in crate::operators::window) progress: Progress,
    pub total: Total,
}

pub(super) type Rows<Total> = MapState<Id, Row<Total>>;

/// The context of a step that keeps its records on `S`.
pub(super) type Ctx<'a, K, T, A, S> = Context<'a, K, Windowed<<S as Shelf<T, <A as Aggregate<T>>::Total>>::Out>>;

pub(crate) struct Keeper<T, A: Aggregate<T>, S> {
    pub aggregate: Arc<A>,
    pub codec: Arc<dyn Codec<A::Total>>,
    pub shelf: S,
}

impl<T: 'static, A: Aggregate<T>, S: Shelf<T, A::Total>> Keeper<T, A, S> {
    pub(super) fn rows(&self) -> Rows<A::Total> {
        MapState::new("windows", RowCodec(self.codec.clone()))
    }

    /// Adds `input` to the row `id`, and stretches that over `window`. A record is shelved under `shelf_id`. `then` is
    /// shown the row.
    #[inline]
    pub(super) fn add<K: Key, R>(
        &self,
        input: &Input<T, A::Total>,
        (id, shelf_id, window): (Id, Id, Window),
        (rows, shelf): (&mut Rows<A::Total>, &mut S::State),
        ctx: &mut Ctx<'_, K, T, A, S>,
        then: impl FnOnce(&mut Row<A::Total>, &mut Ctx<'_, K, T, A, S>) -> Result<R, BoxError>,
    ) -> Result<R, BoxError> {
        let row = match rows.get_mut(ctx, &id)? {
            Some(row) => input.add_to(&mut row.total, &*self.aggregate).map(|()| row)?,
            None => {
                let total = input.total(&*self.aggregate)?;
                rows.or_insert_with(ctx, id, || Row { window, progress: Progress::default(), total })?
            }
        };
        row.window = row.window.cover(window);
        row.progress.records += 1;
        row.progress.unreported += 1;
        if let Some(record) = input.record() {
            self.shelf.put((shelf_id, ctx.timestamp(), row.progress.records), record, shelf, ctx)?;
        }
        then(row, ctx)
    }

    #[inline]
    pub(super) fn emit<K: Key>(
        &self,
        result: Windowed<A::Total>,
        (at, spot): (Timestamp, Spot),
        shelf: &mut S::State,
        ctx: &mut Ctx<'_, K, T, A, S>,
    ) -> Result<(), BoxError> {
        let Windowed { window, firing, value } = result;
        let value = self.shelf.read(value, spot, shelf, ctx)?;
        ctx.emit_at(at, Windowed { window, firing, value });
        Ok(())
    }
}

impl<Total> Row<Total> {
    pub(super) fn into_result(self, firing: Firing) -> Windowed<Total> {
        Windowed { window: self.window, firing, value: self.total }
    }
}

struct RowCodec<Total>(Arc<dyn Codec<Total>>);

impl<Total: 'static> Codec<Row<Total>> for RowCodec<Total> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn encode(&self, Row { window, progress, total }: &Row<Total>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        write_time(window.start, out);
        write_time(window.end, out);
        write_number(progress.records, out);
        write_number(progress.unreported << 1 | u64::from(progress.has_timer), out);
        write_bytes(&progress.memory, out);
        self.0.encode(total, out)
    }

    fn decode(&self, mut bytes: &[u8]) -> Result<Row<Total>, BoxError> {
        let bytes = &mut bytes;
        let window = Window { start: read_time(bytes)?, end: read_time(bytes)? };
        let (records, pair, memory) = (read_number(bytes)?, read_number(bytes)?, read_bytes(bytes)?.to_vec());
        let progress = Progress { records, unreported: pair >> 1, has_timer: pair & 1 == 1, memory };
        Ok(Row { window, progress, total: self.0.decode(bytes)? })
    }
}

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::GlobalTable;
use super::look_up::{Rows, apply, rows};
use crate::operators::process::Either;
use crate::state::{Access, Managed, States};
use crate::{BoxError, Codec, Context, Error, ErrorKind, Key, Process, Result, Stream};

/// The most rows that are held decoded, outside the memory budget.
const MAX_ROWS: usize = 10_000;

/// All rows of a [`GlobalTable`] at one moment. It is cheap to clone.
pub type Broadcast<K, V> = Arc<BTreeMap<K, V>>;

impl<T: 'static, M> Stream<T, M> {
    /// Pairs each record with all rows that a global table has just then, such as rules that change while the job runs.
    /// The table may have up to 10,000 rows.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// fn censor(posts: Stream<String>, banned: GlobalTable<u64, String>) -> Stream<String> {
    ///     posts
    ///         .with_broadcast("censor", banned)
    ///         .flat_map(|(post, banned)| banned.values().all(|word| !post.contains(word)).then_some(post))
    /// }
    /// ```
    #[track_caller]
    pub fn with_broadcast<K: Key + Ord, V: Clone + 'static>(
        self,
        name: &str,
        table: GlobalTable<K, V>,
    ) -> Stream<(T, Broadcast<K, V>), M> {
        let function = Attach { codec: table.codec.clone(), types: PhantomData };
        table.serve(name, self, function)
    }
}

struct Attach<T, K, V> {
    codec: Arc<dyn Codec<V>>,
    types: PhantomData<fn(T, K)>,
}

struct Table<K, V: 'static> {
    rows: Rows<V>,
    /// The same rows, once they have been read after a restore.
    decoded: Option<Broadcast<K, V>>,
}

impl<K: 'static, V> States for Table<K, V> {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        self.rows.visit(visit)
    }
}

impl<T: 'static, K: Key + Ord, V: Clone + 'static> Process for Attach<T, K, V> {
    type Key = ();
    type In = Either<T, Option<V>>;
    type Out = (T, Broadcast<K, V>);
    type State = Table<K, V>;

    fn state(&self) -> Table<K, V> {
        Table { rows: rows(&self.codec), decoded: None }
    }

    fn on_record(
        &self,
        record: Self::In,
        Table { rows, decoded }: &mut Table<K, V>,
        ctx: &mut Context<'_, (), Self::Out>,
    ) -> Result<(), BoxError> {
        let decoded = match decoded {
            Some(decoded) => decoded,
            None => {
                let all = rows.iter(ctx)?.map(|(key, row)| Ok((K::decode(key)?, row.clone())));
                decoded.insert(Arc::new(all.collect::<Result<_, BoxError>>()?))
            }
        };
        match record {
            Either::Left(record) => ctx.emit((record, decoded.clone())),
            Either::Right(change) => {
                let key = K::decode(ctx.scope().key())?;
                if change.is_some() && decoded.len() >= MAX_ROWS && !decoded.contains_key(&key) {
                    let cause = format_args!("a table for `with_broadcast` has more than {MAX_ROWS} rows");
                    return Err(Error::new(ErrorKind::BadRecord, cause).with_remedy("use `global_join`").into());
                }
                // A failure is undone only in state, so the decoded rows change last.
                apply(change.clone(), rows, ctx)?;
                match change {
                    Some(row) => Arc::make_mut(decoded).insert(key, row),
                    None => Arc::make_mut(decoded).remove(&key),
                };
            }
        }
        Ok(())
    }
}

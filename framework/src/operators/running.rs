//! Totals that never close, and `distinct`.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::sync::Arc;

use super::aggregate::{Count, Extreme, Fold, LittleEndian, Many, Reduce, Sum, Top};
use crate::codec::Bytes;
use crate::state::{MapState, Ttl, ValueState};
use crate::{Aggregate, BoxError, Codec, Context, Key, KeyedStream, Number, Process};

/// A keyed stream that waits to be told what to keep a running total of. See [`KeyedStream::running`].
#[must_use = "a running total needs a function, such as `count`"]
pub struct Running<K, T> {
    stream: KeyedStream<K, T>,
    ttl: Option<Ttl>,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Keeps a total for each key, and emits it after every record, in the order in which they arrive. No record is late.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn balances(payments: KeyedStream<String, i64>) -> KeyedStream<String, i64> {
    /// payments.running().sum("balance", |cents| *cents)
    /// # }
    /// ```
    pub fn running(self) -> Running<K, T> {
        Running { stream: self, ttl: None }
    }

    /// Passes on the first record to arrive with each id, for each key. An id is forgotten `ttl` after that record.
    ///
    /// ```
    /// # use {std::time::Duration, tidegate::prelude::*, tidegate::state::Ttl};
    /// # fn first_views(pages: KeyedStream<String, String>) -> KeyedStream<String, String> {
    /// pages.distinct("first-views", Ttl::event_time(Duration::from_secs(3_600)), |page| page.clone())
    /// # }
    /// ```
    #[track_caller]
    pub fn distinct<I: Key>(self, name: &str, ttl: Ttl, id: impl Fn(&T) -> I + Send + Sync + 'static) -> Self {
        self.process_shaped(name, &format!("distinct {}", I::name()), Distinct { ttl, id, types: PhantomData })
    }
}

impl<K: Key, T: 'static> Running<K, T> {
    /// Forgets the total of a key that has had no record for this long. Otherwise it is kept for ever.
    pub fn with_ttl(self, ttl: Ttl) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// The total of an [`Aggregate`], stored with `codec`.
    #[track_caller]
    pub fn aggregate<A: Aggregate<T>>(
        self,
        name: &str,
        codec: impl Codec<A::Total>,
        aggregate: A,
    ) -> KeyedStream<K, A::Total> {
        self.total(name, "total", codec, aggregate)
    }

    /// A total that starts as its default, and that `fold` adds each record to.
    #[track_caller]
    pub fn fold<A: Default + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<A>,
        fold: impl Fn(&mut A, &T) + Send + Sync + 'static,
    ) -> KeyedStream<K, A> {
        self.aggregate(name, codec, Fold::new(fold))
    }

    /// The first record, with each later one merged into it.
    #[track_caller]
    pub fn reduce(
        self,
        name: &str,
        codec: impl Codec<T>,
        reduce: impl Fn(&mut T, &T) + Send + Sync + 'static,
    ) -> KeyedStream<K, T>
    where
        T: Clone,
    {
        self.aggregate(name, codec, Reduce(reduce))
    }

    /// The number of records.
    #[track_caller]
    pub fn count(self, name: &str) -> KeyedStream<K, u64> {
        self.total(name, "count", LittleEndian, Count)
    }

    /// The sum of a number from each record.
    #[track_caller]
    pub fn sum<N: Number>(self, name: &str, number: impl Fn(&T) -> N + Send + Sync + 'static) -> KeyedStream<K, N> {
        self.total(name, "sum", LittleEndian, Sum(number))
    }

    /// The least of a value from each record.
    #[track_caller]
    pub fn min<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, V> {
        self.total(name, "min", codec, Extreme { value, wins: Ordering::Less })
    }

    /// The greatest of a value from each record.
    #[track_caller]
    pub fn max<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, V> {
        self.total(name, "max", codec, Extreme { value, wins: Ordering::Greater })
    }

    /// The `count` greatest of a value from each record, greatest first.
    #[track_caller]
    pub fn top<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        count: usize,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, Vec<V>> {
        self.total(name, &format!("top {count}"), Many::of(codec), Top { value, count })
    }

    #[track_caller]
    fn total<A: Aggregate<T>>(
        self,
        name: &str,
        what: &str,
        codec: impl Codec<A::Total>,
        aggregate: A,
    ) -> KeyedStream<K, A::Total> {
        let function = Totals { aggregate, codec: Arc::new(codec), ttl: self.ttl, types: PhantomData };
        self.stream.process_shaped(name, &format!("running {what}"), function)
    }
}

struct Totals<K, T, A: Aggregate<T>> {
    aggregate: A,
    codec: Arc<dyn Codec<A::Total>>,
    ttl: Option<Ttl>,
    types: PhantomData<fn(K, T)>,
}

impl<K: Key, T: 'static, A: Aggregate<T>> Process for Totals<K, T, A> {
    type Key = K;
    type In = T;
    type Out = A::Total;
    type State = ValueState<A::Total>;

    fn state(&self) -> Self::State {
        self.ttl.into_iter().fold(ValueState::new("total", self.codec.clone()), ValueState::with_ttl)
    }

    fn on_record(
        &self,
        record: T,
        state: &mut Self::State,
        ctx: &mut Context<'_, K, A::Total>,
    ) -> Result<(), BoxError> {
        let total = match state.get_mut(ctx)? {
            Some(total) => self.aggregate.add(total, &record).map(|()| total)?,
            None => {
                let first = self.aggregate.first(&record)?;
                state.or_insert_with(ctx, || first)?
            }
        };
        ctx.emit(total.clone());
        Ok(())
    }
}

struct Distinct<K, T, F> {
    ttl: Ttl,
    id: F,
    types: PhantomData<fn(K, T)>,
}

impl<K: Key, T: 'static, I: Key, F: Fn(&T) -> I + Send + Sync + 'static> Process for Distinct<K, T, F> {
    type Key = K;
    type In = T;
    type Out = T;
    type State = MapState<Vec<u8>, Vec<u8>>;

    fn state(&self) -> Self::State {
        MapState::new("seen", Bytes).with_ttl(self.ttl)
    }

    fn on_record(&self, record: T, seen: &mut Self::State, ctx: &mut Context<'_, K, T>) -> Result<(), BoxError> {
        let mut id = Vec::new();
        (self.id)(&record).encode(&mut id);
        if !seen.contains_key(ctx, &id)? {
            seen.insert(ctx, id, Vec::new())?;
            ctx.emit(record);
        }
        Ok(())
    }
}

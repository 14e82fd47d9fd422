//! What can be made of a window's records.

use std::cmp::Ordering;
use std::sync::Arc;

use super::kinds::{Kind, Layout};
use super::steps::{NoRecords, Records};
use super::{Windowed, WindowedStream};
use crate::operators::aggregate::{Count, Extreme, Fold, LittleEndian, Many, Reduce, Sum, Top};
use crate::{Aggregate, Codec, Key, KeyedStream, Number};

impl<K: Key, T: 'static> WindowedStream<K, T> {
    /// The total of an [`Aggregate`], stored with `codec`. `name` identifies the step's state, here as in the other
    /// functions, so it must stay the same from one release of the job to the next.
    #[track_caller]
    pub fn aggregate<A: Aggregate<T>>(
        self,
        name: &str,
        codec: impl Codec<A::Total>,
        aggregate: A,
    ) -> KeyedStream<K, Windowed<A::Total>> {
        self.merging(name, "total", Arc::new(codec), aggregate)
    }

    /// One record, with all the others merged into it in no fixed order.
    #[track_caller]
    pub fn reduce(
        self,
        name: &str,
        codec: impl Codec<T>,
        reduce: impl Fn(&mut T, &T) + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<T>>
    where
        T: Clone,
    {
        self.aggregate(name, codec, Reduce(reduce))
    }

    /// A total that starts as its default, and that `fold` adds each record to as it arrives.
    ///
    /// Such totals cannot be merged, so nothing is combined, and each of a record's windows costs an update. Sessions
    /// do merge, so they take [`aggregate`](Self::aggregate) or [`contents`](Self::contents) instead.
    ///
    /// ```
    /// # use {std::time::Duration, tidegate::prelude::*};
    /// # fn letters(words: KeyedStream<String, String>) -> KeyedStream<String, Windowed<usize>> {
    /// words.window(Tumbling::of(Duration::from_secs(60))).fold("letters", Json, |sum, word| *sum += word.len())
    /// # }
    /// ```
    #[track_caller]
    pub fn fold<A: Default + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<A>,
        fold: impl Fn(&mut A, &T) + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<A>> {
        if let Ok(Kind::Timed(Layout::Sessions(_))) = self.windows.0 {
            let remedy = "use `aggregate` or `reduce`, or fold over `contents`";
            self.stream.graph.borrow_mut().refuse("sessions merge, and the totals of a `fold` cannot", remedy);
        }
        self.one_by_one(name, "fold", Arc::new(codec), Fold::new(fold), NoRecords)
    }

    /// All of a window's records, by event time and then by their encoded bytes. They are stored one by one with `codec`.
    #[track_caller]
    pub fn contents(self, name: &str, codec: impl Codec<T>) -> KeyedStream<K, Windowed<Vec<T>>>
    where
        T: Clone,
    {
        self.one_by_one(name, "contents", Arc::new(LittleEndian), Count, Records(Arc::new(codec)))
    }

    /// The number of records.
    #[track_caller]
    pub fn count(self, name: &str) -> KeyedStream<K, Windowed<u64>> {
        self.merging(name, "count", Arc::new(LittleEndian), Count)
    }

    /// The sum of a number from each record.
    #[track_caller]
    pub fn sum<N: Number>(
        self,
        name: &str,
        number: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<N>> {
        self.merging(name, "sum", Arc::new(LittleEndian), Sum(number))
    }

    /// The least of a value from each record.
    #[track_caller]
    pub fn min<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<V>> {
        self.merging(name, "min", Arc::new(codec), Extreme { value, wins: Ordering::Less })
    }

    /// The greatest of a value from each record.
    #[track_caller]
    pub fn max<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<V>> {
        self.merging(name, "max", Arc::new(codec), Extreme { value, wins: Ordering::Greater })
    }

    /// The `count` greatest of a value from each record, greatest first. A tuple carries what a score belongs to, and
    /// breaks ties.
    ///
    /// ```
    /// # use {std::time::Duration, tidegate::prelude::*};
    /// # fn longest(words: KeyedStream<String, String>) -> KeyedStream<String, Windowed<Vec<(usize, String)>>> {
    /// words.window(Calendar::days("Asia/Kolkata")).top("longest", 3, Json, |word| (word.len(), word.clone()))
    /// # }
    /// ```
    #[track_caller]
    pub fn top<V: PartialOrd + Clone + 'static>(
        self,
        name: &str,
        count: usize,
        codec: impl Codec<V>,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> KeyedStream<K, Windowed<Vec<V>>> {
        self.merging(name, &format!("top {count}"), Arc::new(Many::of(codec)), Top { value, count })
    }
}

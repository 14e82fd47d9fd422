//! Steps that turn each record into any number of others, with no state. A record keeps its key and event time.

use std::sync::Arc;

use super::{Downstream, Meta, Push, guard};
use crate::graph::Role;
use crate::runtime::Effects;
use crate::{BoxError, Error, Result, Stream};

impl<T: 'static, K> Stream<T, K> {
    /// Replaces each record.
    ///
    /// ```
    /// # fn lengths(lines: tidegate::Stream<String>) -> tidegate::Stream<usize> {
    /// lines.map(|line| line.len())
    /// # }
    /// ```
    #[track_caller]
    pub fn map<U: 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U, K> {
        self.transform("map", move |record, _| Ok([map(record)]))
    }

    /// Replaces each record, or fails on it, which makes it a bad record.
    ///
    /// ```
    /// # fn numbers(lines: tidegate::Stream<String>) -> tidegate::Stream<u64> {
    /// lines.try_map(|line| line.parse::<u64>())
    /// # }
    /// ```
    #[track_caller]
    pub fn try_map<U: 'static, E: Into<BoxError>>(
        self,
        map: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U, K> {
        self.transform("try_map", move |record, _| {
            Ok([map(record).map_err(|error| Error::from_callback(error.into()))?])
        })
    }

    /// Keeps the records that pass a test.
    ///
    /// ```
    /// # fn worded(lines: tidegate::Stream<String>) -> tidegate::Stream<String> {
    /// lines.filter(|line| !line.is_empty())
    /// # }
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.transform("filter", move |record, _| Ok(keep(&record).then_some(record)))
    }

    /// Replaces each record with all that an iterator or an `Option` yields.
    ///
    /// ```
    /// # fn words(lines: tidegate::Stream<String>) -> tidegate::Stream<String> {
    /// lines.flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
    /// # }
    /// ```
    #[track_caller]
    pub fn flat_map<I: IntoIterator<Item: 'static>>(
        self,
        expand: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item, K> {
        self.transform("flat_map", move |record, _| Ok(expand(record)))
    }

    /// Ends a stream whose records are not wanted.
    #[track_caller]
    pub fn discard(self) {
        let _ = self.then::<()>("discard", Role::Stateless, 0, |_| Ok(Box::new(Discard)));
    }

    #[track_caller]
    pub(crate) fn transform<I: IntoIterator<Item: 'static>>(
        self,
        operator: &str,
        function: impl Fn(T, &Meta<'_>) -> Result<I> + Send + Sync + 'static,
    ) -> Stream<I::Item, K> {
        let function = Arc::new(function);
        self.then(operator, Role::Stateless, 1, move |wiring| {
            Ok(Box::new(Transform {
                name: wiring.name(),
                function: function.clone(),
                next: wiring.output::<I::Item>(0),
            }))
        })
    }
}

struct Transform<F, U> {
    name: Arc<str>,
    function: Arc<F>,
    next: Downstream<U>,
}

impl<T, U, I: IntoIterator<Item = U>, F: Fn(T, &Meta<'_>) -> Result<I>> Push<T> for Transform<F, U> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        guard(&self.name, || {
            (self.function)(record, meta)?.into_iter().try_for_each(|output| self.next.push(output, meta, effects))
        })
    }
}

struct Discard;

impl<T> Push<T> for Discard {
    fn push(&mut self, _: T, _: &Meta<'_>, _: &mut Effects) -> Result<()> {
        Ok(())
    }
}

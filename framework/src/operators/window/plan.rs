//! Chooses the step that runs a window's function, and whether a combiner comes before it.

use std::marker::PhantomData;
use std::sync::Arc;

use super::kinds::{Grouping, Kind, Layout, Refusal, whole_millis};
use super::steps::{Counting, Keeper, NoRecords, Panes, Shelf, Timed};
use super::{Counted, Windowed, WindowedStream};
use crate::operators::Late;
use crate::operators::aggregate::Input;
use crate::time::millis;
use crate::{Aggregate, Codec, Key, KeyedStream};

impl<K: Key, T: 'static> WindowedStream<K, T> {
    /// Runs an aggregate whose totals can be merged.
    #[track_caller]
    pub(super) fn merging<A: Aggregate<T>>(
        self,
        name: &str,
        what: &str,
        codec: Arc<dyn Codec<A::Total>>,
        aggregate: A,
    ) -> KeyedStream<K, Windowed<A::Total>> {
        let Ok(Kind::Timed(layout)) = &self.windows.0 else {
            return self.one_by_one(name, what, codec, aggregate, NoRecords);
        };
        let (aggregate, meaning) = (Arc::new(aggregate), self.describe(what));
        let grouping = if self.trigger.is_some() { Grouping::NONE } else { layout.grouping(self.lateness) };
        let combine = {
            let (aggregate, codec, meaning) = (aggregate.clone(), codec.clone(), &meaning);
            |stream: KeyedStream<K, T>| {
                stream.combined(name, meaning, aggregate, codec, move |at, watermark| grouping.group(at, watermark))
            }
        };
        match *layout {
            // Other results than final ones need each window's own total at hand.
            Layout::Grid(grid) if self.trigger.is_none() && self.lateness.is_zero() => {
                let late = Late::new(self.late, &self.stream);
                let panes = Panes { grid, aggregate, codec, late, key: PhantomData };
                combine(self.stream).process_shaped(name, &format!("{meaning}, in panes"), panes)
            }
            _ => self.run(name, what, Keeper { aggregate, codec, shelf: NoRecords }, combine),
        }
    }

    /// Runs a function that must be given each record itself.
    #[track_caller]
    pub(super) fn one_by_one<A: Aggregate<T>, S: Shelf<T, A::Total>>(
        self,
        name: &str,
        what: &str,
        codec: Arc<dyn Codec<A::Total>>,
        aggregate: A,
        shelf: S,
    ) -> KeyedStream<K, Windowed<S::Out>> {
        self.run(name, what, Keeper { aggregate: Arc::new(aggregate), codec, shelf }, |stream| {
            stream.map(Input::Record)
        })
    }

    #[track_caller]
    fn run<A: Aggregate<T>, S: Shelf<T, A::Total>>(
        self,
        name: &str,
        what: &str,
        keeper: Keeper<T, A, S>,
        to_inputs: impl FnOnce(KeyedStream<K, T>) -> KeyedStream<K, Input<T, A::Total>>,
    ) -> KeyedStream<K, Windowed<S::Out>> {
        let parameters = self.describe(what);
        let Self { stream, windows, lateness, trigger, late } = self;
        let refusal = match whole_millis("the allowed lateness", lateness).and(windows.0) {
            Ok(Kind::Timed(layout)) => {
                let late = Late::new(late, &stream);
                let timed = Timed { layout, lateness, trigger, late, keeper, key: PhantomData };
                return to_inputs(stream).process_shaped(name, &parameters, timed);
            }
            Ok(Kind::Counted(counted)) if trigger.is_none() && lateness.is_zero() => {
                return stream.process_shaped(name, &parameters, Counting { counted, keeper, key: PhantomData });
            }
            Ok(Kind::Counted(_)) => Refusal {
                cause: "counted windows take no trigger and no allowed lateness".into(),
                remedy: "leave them out, or use `Global` windows with a trigger",
            },
            Err(refusal) => refusal,
        };
        stream.graph.borrow_mut().refuse(refusal.cause, refusal.remedy);
        // The job will not start, but the rest of it is built first.
        stream.process(name, Counting { counted: Counted::of(1), keeper, key: PhantomData })
    }

    fn describe(&self, what: &str) -> String {
        match &self.windows.0 {
            Ok(Kind::Timed(layout)) => {
                format!("{what} of {}, kept for {} ms", layout.describe(), millis(self.lateness))
            }
            Ok(Kind::Counted(counted)) => format!("{what} of {} records, every {}", counted.size, counted.slide),
            Err(_) => String::new(),
        }
    }
}

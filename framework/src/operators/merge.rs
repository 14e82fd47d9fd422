use std::cell::RefCell;
use std::rc::Rc;

use super::{Downstream, Meta, Push};
use crate::graph::{Role, Wiring};
use crate::runtime::Effects;
use crate::{Result, Stream};

impl<T: 'static, K> Stream<T, K> {
    /// Gives one stream with the records of both. Its watermark is the lower of theirs.
    ///
    /// Both run in the same tasks, so their topics must have the same number of partitions.
    ///
    /// ```
    /// # use tidegate::Stream;
    /// # fn all(web: Stream<String>, mobile: Stream<String>) -> Stream<String> {
    /// web.merge(mobile)
    /// # }
    /// ```
    #[track_caller]
    pub fn merge(self, other: Self) -> Self {
        self.exchanged().merge_in_stage(other.exchanged())
    }

    #[track_caller]
    fn merge_in_stage(self, other: Self) -> Self {
        let mut graph = self.graph.borrow_mut();
        if !Rc::ptr_eq(&self.graph, &other.graph) {
            graph.refuse("streams of two jobs meet", "build both streams from the same job");
            drop(graph);
            return self;
        }
        if self.placement != other.placement {
            let (ours, theirs) = (self.placement.name(), other.placement.name());
            let cause = format!("a stream whose keys are placed by {ours} meets one placed by {theirs}");
            graph.refuse(cause, "read the topic that is not placed by murmur2 with `source`, and then use `key_by`");
        }
        let inputs = [self.port, other.port];
        let build = move |wiring: &mut Wiring<'_>| {
            let shared = Rc::new(RefCell::new(Merge(wiring.output::<T>(0))));
            inputs.into_iter().for_each(|input| wiring.connect::<T>(input, Box::new(shared.clone())));
            Ok(())
        };
        let node = graph.add("merge", Role::Stateless, inputs.into(), 1, Box::new(build));
        Stream::new(self.graph.clone(), node, self.placement)
    }
}

struct Merge<T>(Downstream<T>);

impl<T> Push<T> for Merge<T> {
    #[inline]
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        self.0.push(record, meta, effects)
    }
}

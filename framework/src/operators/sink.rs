use std::sync::Arc;

use super::{Meta, Push, guard};
use crate::graph::Role;
use crate::runtime::{Effects, Lane};
use crate::topics::Draft;
use crate::{Error, Result, Sink, Stream};

impl<T: 'static, K> Stream<T, K> {
    /// Writes each record to a topic, exactly once. The topic must exist.
    ///
    /// ```
    /// # fn write(lines: tidegate::Stream<String>, topic: tidegate::Sink<String>) {
    /// lines.sink("write-lines", topic);
    /// # }
    /// ```
    #[track_caller]
    pub fn sink(self, name: &str, sink: Sink<T>) {
        let role = Role::Sink { log: sink.log.clone(), topic: sink.topic.clone() };
        let sink = Arc::new(sink);
        let _ = self.then::<()>(name, role, 0, move |wiring| {
            let lane = wiring.outbox.lane(wiring.deployment.topic(&sink.topic));
            Ok(Box::new(Write { name: wiring.name(), sink: sink.clone(), lane, draft: Draft::default() }))
        });
    }
}

struct Write<T> {
    name: Arc<str>,
    sink: Arc<Sink<T>>,
    lane: Lane,
    draft: Draft,
}

impl<T: 'static> Push<T> for Write<T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        guard(&self.name, || {
            let message = self.sink.message(&record, meta.key, meta.timestamp, &mut self.draft);
            effects.outbox.send(self.lane, message.map_err(Error::unencodable)?)
        })
    }
}

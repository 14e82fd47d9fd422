//! Exchanges: records cross from one stage to the next through a shuffle topic.
//!
//! An exchange joins the graph only when its stream is used. Until then the next step can put a combiner before it.

mod receive;
mod send;
mod wire;

use std::sync::Arc;

use receive::Receive;
use send::Dispatch;

use super::{Downstream, Meta, Push, guard};
use crate::graph::{Role, Wiring};
use crate::runtime::Effects;
use crate::{Codec, Key, KeyedStream, Partitioner, Result, Stream};

/// An exchange that is not in the graph yet.
pub(crate) struct Exchange<T> {
    name: String,
    codec: Arc<dyn Codec<T>>,
    /// The name of the keys' encoding; none if records are dealt out in turn.
    keys: Option<String>,
    /// What the records are, if not the user's own.
    contents: String,
    /// What then comes before one of the user's own records. It is left out of late records and dead letters.
    tag: &'static [u8],
    partitions: Option<u32>,
    route: Route,
}

/// Which tasks a record goes to.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    ByKey,
    InTurn,
    /// Such an exchange has no part in event time. Its only watermark is the last one, which says that the sender has
    /// read its inputs to their ends once. With `loads_first`, receivers read nothing else until all senders have.
    ToAll {
        loads_first: bool,
    },
}

impl<T> Exchange<T> {
    /// How the user's records are encoded.
    pub fn codec(&self) -> Arc<dyn Codec<T>> {
        self.codec.clone()
    }

    /// The same exchange for other records. `contents` must differ wherever their bytes would mean something else.
    pub fn carrying<U>(self, contents: String, tag: &'static [u8], codec: impl Codec<U>) -> Exchange<U> {
        Exchange {
            name: self.name,
            codec: Arc::new(codec),
            keys: self.keys,
            contents,
            tag,
            partitions: self.partitions,
            route: self.route,
        }
    }
}

impl<T: 'static, K> Stream<T, K> {
    /// Brings all records with the same key to the same task, through a topic of the job's own.
    ///
    /// `name` names that topic, and `codec` encodes the records in it. Records keep their event time. The stream stays
    /// keyed through later steps, so none of them shuffles again.
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn by_word(words: Stream<String>) -> KeyedStream<String, String> {
    /// words.key_by("by-word", Text, |word| word.to_lowercase())
    /// # }
    /// ```
    #[track_caller]
    pub fn key_by<L: Key>(
        self,
        name: &str,
        codec: impl Codec<T>,
        key: impl Fn(&T) -> L + Send + Sync + 'static,
    ) -> KeyedStream<L, T> {
        let (key, step) = (Arc::new(key), Arc::<str>::from(name));
        let keyed: Self = self.then("key_by", Role::Stateless, 1, move |wiring| {
            Ok(Box::new(AssignKey { name: step.clone(), key: key.clone(), bytes: Vec::new(), next: wiring.output(0) }))
        });
        keyed.retag().exchange(name, codec, Some(L::name()), Route::ByKey)
    }

    /// Deals records out evenly over the tasks of a new stage, through a topic of the job's own. It spreads costly
    /// steps when the input is skewed, or has too few [`partitions`](Self::partitions).
    ///
    /// ```
    /// # use tidegate::prelude::*;
    /// # fn spread(pages: Stream<String>) -> Stream<String> {
    /// pages.rebalance("spread", Text).partitions(16)
    /// # }
    /// ```
    #[track_caller]
    pub fn rebalance(self, name: &str, codec: impl Codec<T>) -> Stream<T> {
        self.exchanged().retag().exchange(name, codec, None, Route::InTurn)
    }

    /// Sets the number of tasks in the stage that `key_by` or `rebalance` has just begun. By default it is that of the
    /// stage before. Once the job has run, it changes only through a [savepoint](crate::Job::savepoint).
    #[track_caller]
    pub fn partitions(mut self, count: u32) -> Self {
        match &mut self.exchange {
            Some(exchange) if count > 0 => exchange.partitions = Some(count),
            _ => self.graph.borrow_mut().refuse(
                format_args!("`partitions({count})` has no meaning here"),
                "call it straight after `key_by` or `rebalance`, with 1 or more",
            ),
        }
        self
    }

    /// Sends each record, with its key, to every task of the stage that takes this stream.
    #[track_caller]
    pub(crate) fn copied_to_all(self, name: &str, codec: impl Codec<T>, keys: String, loads_first: bool) -> Self {
        self.exchanged().exchange(name, codec, Some(format!("{keys} and copied to all")), Route::ToAll { loads_first })
    }

    fn exchange(mut self, name: &str, codec: impl Codec<T>, keys: Option<String>, route: Route) -> Self {
        let (name, contents) = (name.to_owned(), "records".to_owned());
        self.exchange =
            Some(Exchange { name, codec: Arc::new(codec), keys, contents, tag: &[], partitions: None, route });
        self.placement = Partitioner::Murmur2;
        self
    }

    /// Adds the stream's exchange to the graph, if it has one waiting.
    #[track_caller]
    pub(crate) fn exchanged(mut self) -> Self {
        let Some(Exchange { name, codec, keys, contents, tag, partitions, route }) = self.exchange.take() else {
            return self;
        };
        let encoder = codec.clone();
        let format = format!("{contents} in {}, keyed by {}", codec.name(), keys.as_deref().unwrap_or("nothing"));
        let sent = self.then::<()>(&name, Role::ShuffleOut, 0, move |wiring| {
            let send = Dispatch::new(encoder.clone(), route, wiring);
            Ok(Box::new(wiring.add_step(send)))
        });
        let sender = sent.port.node;
        let build = move |wiring: &mut Wiring<'_>| {
            let receive = Receive::new(codec.clone(), tag, route, sender, wiring);
            wiring.add_intake(receive);
            Ok(())
        };
        let role = Role::ShuffleIn { sender, partitions, format };
        let node = sent.graph.borrow_mut().add(&name, role, Vec::new(), 1, Box::new(build));
        for end in [sender, node] {
            sent.graph.borrow_mut().nodes[end].is_timeless = matches!(route, Route::ToAll { .. });
        }
        Stream::new(sent.graph, node, sent.placement)
    }
}

struct AssignKey<F, T> {
    name: Arc<str>,
    key: Arc<F>,
    bytes: Vec<u8>,
    next: Downstream<T>,
}

impl<T, K: Key, F: Fn(&T) -> K> Push<T> for AssignKey<F, T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        guard(&self.name, || {
            self.bytes.clear();
            (self.key)(&record).encode(&mut self.bytes);
            self.next.push(record, &Meta { key: Some(&self.bytes), ..*meta }, effects)
        })
    }
}

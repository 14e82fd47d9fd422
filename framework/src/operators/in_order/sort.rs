//! The step in which records wait for the watermark: one queue for the whole task, with no state or timer for a key.
//!
//! Records leave one at a time, with the key, time and origin that they came with, so each fails on its own. Before it
//! lets a record go, the step moves its watermark to just before it. Later steps thus see the same series of records
//! and timers however the inputs' watermark jumped. Late records pass straight through.

use std::sync::Arc;

use crate::codec::Protobuf;
use crate::error::with_sources;
use crate::graph::{Role, Wiring};
use crate::log::Message;
use crate::operators::{Downstream, Meta, Numbers, Push, Step, guard};
use crate::runtime::{Effects, Place};
use crate::state::portable::Spread;
use crate::state::{Managed, MapState, Scope, States, Store, Times};
use crate::{Codec, Error, ErrorKind, Key, KeyedStream, Origin, Result, Timestamp};

/// The time; the precedence, a checksum of the topic, the partition and the offset; a hash of the key and value; and a
/// number, which tells apart only records that are alike in all that. Records that come sorted have only the time, the
/// precedence and the number, so they keep their order.
type Rank = (Timestamp, (u8, u32, u32, u64), u64, u64);

#[derive(Clone, PartialEq, prost::Message)]
struct Waiting {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
    /// Empty if the record has no origin.
    #[prost(string, tag = "3")]
    topic: String,
    /// These two are zero where the rank holds them.
    #[prost(uint32, tag = "4")]
    partition: u32,
    #[prost(uint64, tag = "5")]
    offset: u64,
}

/// How a record ranks within its millisecond.
#[derive(Clone, Copy)]
pub(crate) struct Tie {
    /// The lower comes first.
    pub precedence: u8,
    /// Whether its stream [is sorted](KeyedStream::is_sorted) already.
    pub keeps_its_place: bool,
}

type Ties<T> = Arc<dyn Fn(&T) -> Tie + Send + Sync>;

type Queue = (MapState<Rank, Waiting>, Numbers);

fn queue() -> Queue {
    let key = |row: &[u8]| <Waiting as prost::Message>::decode(row).ok().map(|waiting| waiting.key);
    (MapState::new("waiting", Protobuf).spread(Spread::ByKey(key)), Numbers::new())
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Whether its records come straight from a sorting step, with no shuffle or merge since. Their order is then the
    /// same on every run, and may carry meaning: of a table's two changes in one millisecond, the second holds.
    pub(crate) fn is_sorted(&self) -> bool {
        let nodes = &self.graph.borrow().nodes;
        let mut chain = std::iter::successors(Some(&nodes[self.port.node]), |node| match node.inputs[..] {
            [only] => Some(&nodes[only.node]),
            _ => None,
        });
        self.exchange.is_none() && chain.any(|node| node.sorts)
    }

    /// Sorts the stream for the step `name`.
    #[track_caller]
    pub(crate) fn sorted(
        self,
        name: &str,
        codec: Arc<dyn Codec<T>>,
        tie: impl Fn(&T) -> Tie + Send + Sync + 'static,
    ) -> Self {
        let mut states = Vec::new();
        let _ = queue().visit(&mut |state| {
            states.push(state.declaration());
            Ok(())
        });
        let shape = format!("keys: {} by {}; records in {}", K::name(), self.placement.name(), codec.name());
        let tie: Ties<T> = Arc::new(tie);
        let sorted: Self = self.then(&format!("{name}-order"), Role::Stateful { states, shape }, 1, move |wiring| {
            let sort = Sort::new(codec.clone(), tie.clone(), wiring);
            Ok(Box::new(wiring.add_step(sort)))
        });
        sorted.graph.borrow_mut().nodes[sorted.port.node].sorts = true;
        sorted
    }
}

struct Sort<T> {
    name: Arc<str>,
    codec: Arc<dyn Codec<T>>,
    tie: Ties<T>,
    queue: Queue,
    /// No record in the queue is earlier than this.
    earliest: Timestamp,
    /// The watermark of its inputs.
    incoming: Timestamp,
    passed_on: Timestamp,
    /// The record that was taken.
    due: (Rank, Waiting),
    next: Downstream<T>,
}

impl<T: 'static> Sort<T> {
    fn new(codec: Arc<dyn Codec<T>>, tie: Ties<T>, wiring: &mut Wiring<'_>) -> Self {
        Self {
            name: wiring.name(),
            codec,
            tie,
            queue: queue(),
            earliest: Timestamp::MIN,
            incoming: Timestamp::MIN,
            passed_on: Timestamp::MIN,
            due: Default::default(),
            next: wiring.output(0),
        }
    }
}

fn place<'a>(((_, (_, _, partition, offset), ..), waiting): &'a (Rank, Waiting)) -> Option<Place<'a>> {
    let (partition, offset) = (waiting.partition.max(*partition), waiting.offset.max(*offset));
    (!waiting.topic.is_empty()).then_some(Place { topic: &waiting.topic, partition, offset })
}

/// FNV-1a. It orders stored records, so it must never change.
fn hash(Waiting { key, value, .. }: &Waiting) -> u64 {
    key.iter()
        .chain(value)
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

impl<T: 'static> Push<T> for Sort<T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        if meta.timestamp <= meta.watermark {
            return self.next.push(record, meta, effects);
        }
        guard(&self.name, || {
            let Place { topic, partition, offset } =
                meta.origin.unwrap_or(Place { topic: "", partition: 0, offset: 0 });
            let key = meta.key.unwrap_or_default().into();
            let mut waiting = Waiting { key, value: Vec::new(), topic: topic.into(), partition: 0, offset: 0 };
            self.codec.encode(&record, &mut waiting.value).map_err(Error::unencodable)?;
            let Tie { precedence, keeps_its_place } = (self.tie)(&record);
            let (read_at, hash) = match keeps_its_place {
                true => {
                    (waiting.partition, waiting.offset) = (partition, offset);
                    ((precedence, 0, 0, 0), 0)
                }
                false => ((precedence, crc32fast::hash(topic.as_bytes()), partition, offset), hash(&waiting)),
            };
            let (scope, (queue, numbers)) =
                (&mut Scope::new(&[], &mut effects.store, Times::default()), &mut self.queue);
            let rank = (meta.timestamp, read_at, hash, numbers.next(scope)?);
            self.earliest = self.earliest.min(meta.timestamp);
            queue.insert(scope, rank, waiting)
        })
    }
}

impl<T: 'static> Step for Sort<T> {
    fn states(&mut self, visit: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        self.queue.visit(visit).map_err(|error| error.in_step(&self.name))
    }

    fn take_due(&mut self, watermark: Timestamp, _: Timestamp, store: &mut Store) -> Result<bool> {
        self.incoming = watermark;
        let (scope, (queue, _)) = (&mut Scope::new(&[], store, Times::default()), &mut self.queue);
        if self.earliest <= watermark {
            let first = queue.first(scope)?.map(|((time, ..), _)| *time);
            self.earliest = first.unwrap_or(Timestamp::MAX);
            if let Some(time) = first.filter(|time| *time <= watermark) {
                if self.passed_on < time.previous() {
                    self.passed_on = time.previous();
                    return Ok(false);
                }
                self.due = queue.pop_first(scope)?.expect("it was just seen");
                return Ok(true);
            }
        }
        self.passed_on = watermark;
        Ok(false)
    }

    fn holds_back(&self) -> bool {
        self.passed_on < self.incoming
    }

    fn fire(&mut self, effects: &mut Effects) -> Result<()> {
        let ((timestamp, ..), Waiting { key, value, .. }) = &self.due;
        let meta =
            Meta { key: Some(key), timestamp: *timestamp, watermark: timestamp.previous(), origin: place(&self.due) };
        guard(&self.name, || {
            let record = self.codec.decode(value).map_err(|error| {
                let cause = format_args!("a record that has waited cannot be decoded: {}", with_sources(&*error));
                Error::new(ErrorKind::BadRecord, cause).with_remedy("let its type read what the last build wrote")
            })?;
            self.next.push(record, &meta, effects)
        })
    }

    fn due(&self) -> Message<'_> {
        let Waiting { key, value, .. } = &self.due.1;
        Message { key: Some(key), value: Some(value), ..Message::default() }
    }

    fn due_origin(&self) -> Option<Origin> {
        place(&self.due).map(Origin::from)
    }

    fn watermark(&self) -> Timestamp {
        self.passed_on
    }

    fn next_timer(&self) -> Timestamp {
        self.earliest
    }
}

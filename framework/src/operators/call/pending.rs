//! The records whose calls have not ended, as state. They are numbered in their order of arrival.

use prost::Message;

use crate::codec::Protobuf;
use crate::operators::Meta;
use crate::runtime::Place;
use crate::state::{Declaration, MAX_VALUE_BYTES, Managed, MapState, Scope, States, Store, Times};
use crate::{Error, ErrorKind, Origin, Result, Timestamp};

/// A record, and all that travels with it.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Pending {
    #[prost(bytes, tag = "1")]
    pub value: Vec<u8>,
    #[prost(bytes, optional, tag = "2")]
    pub key: Option<Vec<u8>>,
    #[prost(sint64, tag = "3")]
    timestamp: i64,
    #[prost(sint64, tag = "4")]
    source_watermark: i64,
    #[prost(sint64, tag = "5")]
    holds: i64,
    #[prost(string, optional, tag = "6")]
    topic: Option<String>,
    #[prost(uint32, tag = "7")]
    partition: u32,
    #[prost(uint64, tag = "8")]
    offset: u64,
}

impl Pending {
    pub fn new(value: Vec<u8>, meta: &Meta<'_>, step_watermark: Timestamp) -> Self {
        Self {
            value,
            key: meta.key.map(<[u8]>::to_vec),
            timestamp: meta.timestamp.as_millis(),
            source_watermark: meta.watermark.as_millis(),
            holds: step_watermark.as_millis(),
            topic: meta.origin.map(|origin| origin.topic.to_owned()),
            partition: meta.origin.map_or(0, |origin| origin.partition),
            offset: meta.origin.map_or(0, |origin| origin.offset),
        }
    }

    pub fn meta(&self) -> Meta<'_> {
        let Self { partition, offset, .. } = *self;
        Meta {
            key: self.key.as_deref(),
            timestamp: Timestamp::from_millis(self.timestamp),
            watermark: Timestamp::from_millis(self.source_watermark),
            origin: self.topic.as_deref().map(|topic| Place { topic, partition, offset }),
        }
    }

    pub fn origin(&self) -> Option<Origin> {
        self.meta().origin.map(Origin::from)
    }

    /// The step's watermark when the record came. No later record came behind it, so the oldest alone holds time back.
    pub fn holds(&self) -> Timestamp {
        Timestamp::from_millis(self.holds)
    }
}

pub(super) struct PendingCalls {
    rows: MapState<u64, Pending>,
    /// The number that the next record gets, once the stored ones have been looked at.
    next: Option<u64>,
    /// The records before this number have been admitted.
    admitted: u64,
}

impl Default for PendingCalls {
    fn default() -> Self {
        Self { rows: MapState::new("(pending calls)", Protobuf).per_task(), next: None, admitted: 0 }
    }
}

pub(super) fn declarations() -> Vec<Declaration> {
    let mut all = Vec::new();
    let _ = PendingCalls::default().visit(&mut |state| {
        all.push(state.declaration());
        Ok(())
    });
    all
}

/// The rows belong to no key, and never expire.
fn scope(store: &mut Store) -> Scope<'_> {
    Scope::new(&[], store, Times::default())
}

impl PendingCalls {
    pub fn visit(&mut self, visitor: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        self.rows.visit(visitor)
    }

    /// If the record then fails in another step, its row is taken back and its number stays unused.
    pub fn add(&mut self, record: Pending, store: &mut Store) -> Result<()> {
        if record.encoded_len() > MAX_VALUE_BYTES {
            let cause = format_args!("a record of more than {} MiB cannot wait for a call", MAX_VALUE_BYTES >> 20);
            return Err(Error::new(ErrorKind::BadRecord, cause).with_remedy("call with a smaller record"));
        }
        let number = self.next(store)?;
        self.next = Some(number + 1);
        self.rows.insert(&mut scope(store), number, record)
    }

    fn next(&mut self, store: &mut Store) -> Result<u64> {
        if self.next.is_none() {
            self.next = self.rows.last(&mut scope(store))?.map(|(last, _)| last + 1);
        }
        Ok(*self.next.get_or_insert(0))
    }

    pub fn has_more_to_admit(&self) -> bool {
        self.next != Some(self.admitted)
    }

    /// The oldest record that has not been returned before.
    pub fn admit(&mut self, store: &mut Store) -> Result<Option<(u64, &Pending)>> {
        let next = self.next(store)?;
        if self.admitted == next {
            return Ok(None);
        }
        let first = self.rows.first_in(&mut scope(store), self.admitted..)?.map(|(number, record)| (*number, record));
        self.admitted = first.map_or(next, |(number, _)| number + 1);
        Ok(first)
    }

    pub fn get(&mut self, number: u64, store: &mut Store) -> Result<&Pending> {
        self.rows.get(&mut scope(store), &number)?.ok_or_else(vanished)
    }

    pub fn remove(&mut self, number: u64, store: &mut Store) -> Result<Pending> {
        self.rows.remove(&mut scope(store), &number)?.ok_or_else(vanished)
    }
}

#[cold]
fn vanished() -> Error {
    Error::new(ErrorKind::Internal, "the record of a call is missing from state").with_remedy("restart the job")
}

//! Writes messages and runs transactions. The calling thread serves the delivery reports, one for each batch.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut, without_provenance_mut};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tidegate::log::{Commit, Message, Write};

use super::client::{Client, Conf, Event, Properties, Queue, Topic};
use super::partitions::PartitionList;
use super::{Code, Failure, Identity, Owned, Reply, check, check_owned, millis, sys, text};

use sys::{rd_kafka_vtype_t as Tag, rd_kafka_vu_s__bindgen_ty_1 as Value};

/// How many messages are queued between two looks at the reports, which free the memory of earlier ones.
const SERVE_EVERY: usize = 4096;

pub struct Producer {
    client: Client,
    events: Queue,
    topics: HashMap<String, Topic>,
    lost_a_connection: bool,
}

/// Where one batch landed.
pub struct Receipt {
    pub topic: String,
    pub partition: u32,
    pub offsets: Range<u64>,
}

#[derive(Default)]
pub struct Written {
    /// The offset of each write's first message.
    pub firsts: Vec<u64>,
    pub receipts: Vec<Receipt>,
}

impl Producer {
    pub fn new(properties: &Properties) -> Reply<Self> {
        // Values are borrowed. A request that copies them cannot outlive the borrow, however it ends.
        let mut properties = properties.clone();
        properties.insert("message.copy.max.bytes".into(), "1000000000".into());
        let client =
            Conf::new().with_events(sys::RD_KAFKA_EVENT_DR | sys::RD_KAFKA_EVENT_ERROR).producer(&properties)?;
        let events = client.queue(sys::rd_kafka_queue_get_main)?;
        Ok(Self { client, events, topics: HashMap::new(), lost_a_connection: false })
    }

    /// Returns once all is durable. After a failure, drop the producer.
    pub fn write(&mut self, writes: &[Write<'_>], timeout: Duration) -> Reply<Written> {
        let deadline = Instant::now() + timeout;
        let written = Written { firsts: vec![0; writes.len()], receipts: Vec::new() };
        let mut flight = Flight { producer: self, deadline, unreported: 0, written };
        match flight.deliver(writes) {
            Ok(()) => Ok(std::mem::take(&mut flight.written)),
            // One refused batch makes librdkafka purge the rest, whose reports can come first.
            Err(first) => Err(flight.recall().unwrap_or(first)),
        }
    }

    fn topic(&mut self, write: &Write<'_>) -> Reply<*mut sys::rd_kafka_topic_t> {
        if !self.topics.contains_key(write.topic) {
            self.topics.insert(write.topic.to_owned(), self.client.topic(write.topic, !write.packed)?);
        }
        Ok(self.topics[write.topic].ptr())
    }

    /// Whether a connection has broken since the last call, so that librdkafka may have sent a request twice.
    pub fn take_lost_connection(&mut self) -> bool {
        while let Some(event) = self.events.poll(Duration::ZERO) {
            self.note(&event);
        }
        std::mem::take(&mut self.lost_a_connection)
    }

    fn note(&mut self, event: &Event) {
        if let Err(failure) = event.check() {
            tracing::debug!(target: "librdkafka", "{}", failure.text);
            self.lost_a_connection |= matches!(failure.code, Code::BrokerTransportFailure | Code::OperationTimedOut);
        }
    }

    /// Ends the transaction of any earlier producer with this transactional id, and shuts that producer out.
    pub fn init_transactions(&mut self, timeout: Duration) -> Reply {
        // SAFETY: the client is live, and what the calls return is ours. So it is below, too.
        unsafe {
            // Asked before it is connected, librdkafka waits 500 ms to try again.
            let cluster = sys::rd_kafka_clusterid(self.client.ptr(), millis(timeout));
            if cluster.is_null() {
                return Err(Failure::new(Code::AllBrokersDown, "no broker answers"));
            }
            sys::rd_kafka_mem_free(self.client.ptr(), cluster.cast());
            check_owned(sys::rd_kafka_init_transactions(self.client.ptr(), millis(timeout)))
        }
    }

    pub fn begin(&mut self) -> Reply {
        // SAFETY: as in `init_transactions`.
        unsafe { check_owned(sys::rd_kafka_begin_transaction(self.client.ptr())) }
    }

    /// Why the open transaction has failed, if librdkafka knows. Only a transactional call tells, and this one changes
    /// nothing.
    pub fn transaction_failure(&mut self) -> Option<Failure> {
        self.begin().err()
    }

    /// After a timeout, drop the producer.
    ///
    /// librdkafka ignores the timeout while it waits for the group's coordinator, so another thread makes the call.
    pub fn send_offsets(&mut self, offsets: &[Commit<'_>], member: Identity, timeout: Duration) -> Reply {
        let mut list = PartitionList::new();
        for commit in offsets {
            list.add(commit.topic, commit.partition, commit.offset.try_into().unwrap_or(i64::MAX), commit.note)?;
        }
        let (client, (sender, outcome)) = (self.client.clone(), mpsc::channel());
        let send = move || {
            // SAFETY: as in `init_transactions`.
            let _ = sender.send(unsafe {
                let (client, timeout) = (client.ptr(), millis(timeout));
                check_owned(sys::rd_kafka_send_offsets_to_transaction(client, list.ptr(), member.ptr(), timeout))
            });
        };
        let thread = std::thread::Builder::new().name("kafka-offsets".into()).spawn(send);
        thread.map_err(|error| Failure::new(Code::Retry, error.to_string()))?;
        let overdue = |_| Failure::new(Code::OperationTimedOut, "the group's coordinator did not answer in time");
        outcome.recv_timeout(timeout).map_err(overdue)?
    }

    pub fn commit(&mut self, timeout: Duration) -> Reply {
        // SAFETY: as in `init_transactions`.
        unsafe { check_owned(sys::rd_kafka_commit_transaction(self.client.ptr(), millis(timeout))) }
    }

    pub fn abort(&mut self, timeout: Duration) -> Reply {
        // SAFETY: as in `init_transactions`.
        unsafe { check_owned(sys::rd_kafka_abort_transaction(self.client.ptr(), millis(timeout))) }
    }
}

/// Messages on their way. librdkafka borrows their values until it reports on them, so dropping this waits for that.
struct Flight<'a> {
    producer: &'a mut Producer,
    deadline: Instant,
    unreported: usize,
    written: Written,
}

impl Flight<'_> {
    fn deliver(&mut self, writes: &[Write<'_>]) -> Reply {
        for (index, write) in writes.iter().enumerate() {
            let named = |failure: Failure| Failure { topic: failure.topic.or(Some(write.topic.into())), ..failure };
            self.send(index, write).map_err(named)?;
        }
        while self.unreported > 0 {
            self.await_report()?;
        }
        Ok(())
    }

    /// Takes back all that is unreported, and returns any lasting failure among the reports.
    fn recall(&mut self) -> Option<Failure> {
        let mut lasting = None;
        while self.unreported > 0 {
            let everything = sys::RD_KAFKA_PURGE_F_QUEUE | sys::RD_KAFKA_PURGE_F_INFLIGHT;
            // SAFETY: the client is live.
            unsafe { sys::rd_kafka_purge(self.producer.client.ptr(), everything) };
            while self.unreported > 0 {
                match self.serve(Duration::from_millis(50)) {
                    Ok(false) => break,
                    Err(failure) if !failure.is_transient() => lasting = lasting.or(Some(failure)),
                    _ => {}
                }
            }
        }
        lasting
    }

    fn send(&mut self, index: usize, write: &Write<'_>) -> Reply {
        let topic = self.producer.topic(write)?;
        for (nth, message) in write.messages.iter().enumerate() {
            // A write's first message carries the write's number, counted from 1, back in its report.
            let tag = if nth == 0 { index + 1 } else { 0 };
            // SAFETY: the producer holds the topic, and the writes outlive the flight.
            while let Err(failure) = unsafe { enqueue(&self.producer.client, topic, write.partition, message, tag) } {
                match failure.code {
                    Code::QueueFull if self.unreported > 0 => self.await_report()?,
                    _ => return self.producer.client.check_alive().and(Err(failure)),
                }
            }
            self.unreported += 1;
            if nth % SERVE_EVERY == SERVE_EVERY - 1 {
                while self.serve(Duration::ZERO)? {}
            }
        }
        Ok(())
    }

    fn await_report(&mut self) -> Reply {
        if Instant::now() > self.deadline {
            return Err(Failure::new(Code::MessageTimedOut, "the broker did not confirm the write in time"));
        }
        if !self.serve(Duration::ZERO)? {
            // SAFETY: the client is live. Batches stop lingering only while a flush runs, and it cannot see them done
            // until this thread has served their reports, so it gets the shortest time there is.
            unsafe { sys::rd_kafka_flush(self.producer.client.ptr(), 1) };
        }
        Ok(())
    }

    /// Returns whether there was an event.
    fn serve(&mut self, wait: Duration) -> Reply<bool> {
        let Some(event) = self.producer.events.poll(wait) else { return Ok(false) };
        if event.kind() != sys::RD_KAFKA_EVENT_DR {
            self.producer.note(&event);
            return self.producer.client.check_alive().map(|()| true);
        }
        // SAFETY: the event owns its messages, and they hold their topic.
        unsafe {
            self.unreported -= sys::rd_kafka_event_message_count(event.ptr());
            let mut receipt: Option<Receipt> = None;
            while let Some(message) = sys::rd_kafka_event_message_next(event.ptr()).as_ref() {
                let topic = || text(sys::rd_kafka_topic_name(message.rkt));
                if message.err != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
                    check(message.err).map_err(|failure| Failure { topic: Some(topic()), ..failure })?;
                }
                let lost = |_| Failure::new(Code::Retry, "a resent message was confirmed without its offset");
                let offset = u64::try_from(message.offset).map_err(lost)?;
                if let Some(index) = message._private.addr().checked_sub(1) {
                    self.written.firsts[index] = offset;
                }
                let new = || Receipt { topic: topic(), partition: message.partition as u32, offsets: offset..offset };
                receipt.get_or_insert_with(new).offsets.end = offset + 1;
            }
            self.written.receipts.extend(receipt);
        }
        Ok(true)
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.recall();
    }
}

/// # Safety
/// `topic` is the client's. If this works, the message's value stays live until the message is reported.
#[inline]
unsafe fn enqueue(
    client: &Client,
    topic: *mut sys::rd_kafka_topic_t,
    partition: u32,
    message: Message<'_>,
    tag: usize,
) -> Reply {
    let bytes = |bytes: Option<&[u8]>| {
        let ptr = bytes.map_or(null_mut(), |bytes| bytes.as_ptr().cast_mut().cast::<c_void>());
        Value { mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size: bytes.map_or(0, <[u8]>::len) } }
    };
    // librdkafka takes 0 for "now", so the epoch itself becomes the nearest time that it can write.
    let millis = message.timestamp.map_or(0, |time| if time.as_millis() == 0 { 1 } else { time.as_millis() });
    let headers = if message.headers.is_empty() { None } else { Some(headers_of(message)?) };
    let field = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
    let fields = [
        field(Tag::RD_KAFKA_VTYPE_RKT, Value { rkt: topic }),
        field(Tag::RD_KAFKA_VTYPE_PARTITION, Value { i32_: partition as i32 }),
        field(Tag::RD_KAFKA_VTYPE_KEY, bytes(message.key)),
        field(Tag::RD_KAFKA_VTYPE_VALUE, bytes(message.value)),
        field(Tag::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: millis }),
        field(Tag::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: without_provenance_mut(tag) }),
        field(Tag::RD_KAFKA_VTYPE_HEADERS, Value { headers: headers.as_ref().map_or(null_mut(), |list| list.ptr) }),
    ];
    // SAFETY: by the contract. The key is copied, and the headers are taken over if the call works.
    unsafe { check_owned(sys::rd_kafka_produceva(client.ptr(), fields.as_ptr(), fields.len())) }?;
    if let Some(headers) = headers {
        headers.disown();
    }
    Ok(())
}

fn headers_of(message: Message<'_>) -> Reply<Owned<sys::rd_kafka_headers_t>> {
    // SAFETY: the list is ours, and copies each name and value by its length.
    unsafe {
        let list = Owned::made(sys::rd_kafka_headers_new(4), sys::rd_kafka_headers_destroy)?;
        for (name, value) in message.headers.iter() {
            let (value, size) = value.map_or((null(), 0), |value| (value.as_ptr().cast(), value.len() as isize));
            check(sys::rd_kafka_header_add(list.ptr, name.as_ptr().cast(), name.len() as isize, value, size))?;
        }
        Ok(list)
    }
}

//! Fetches partitions outside any group, each into a queue of its own.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use tidegate::Timestamp;
use tidegate::log::{Message, Messages, PackedHeaders};

use super::client::{Client, Conf, Properties, Queue, Topic};
use super::{Code, Failure, Reply, c_string, check, check_with, items, millis, sys, wire_meter};

/// A client for one topic.
pub struct Consumer {
    client: Client,
    topic: Topic,
    name: CString,
}

impl Consumer {
    pub fn new(properties: &Properties, topic: &str) -> Reply<Arc<Self>> {
        let conf = Conf::new();
        wire_meter::install(&conf);
        let client = conf.consumer(properties)?;
        Ok(Arc::new(Self { topic: client.topic(topic, true)?, name: c_string(topic)?, client }))
    }

    /// The partition must have no other fetcher on this consumer. `waker` is woken when the queue stops being empty,
    /// under the queue's lock.
    pub fn fetch(self: &Arc<Self>, partition: u32, offset: u64, waker: Waker) -> Reply<Fetcher> {
        let (queue, partition) = (self.client.queue(sys::rd_kafka_queue_new)?, partition as i32);
        let arrival = Arc::new(Arrival { waker, wire_bytes: AtomicUsize::new(0) });
        let first = offset.try_into().unwrap_or(i64::MAX);
        // SAFETY: all handles are live. The fetcher removes the callback before it drops `arrival`.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(queue.ptr(), Some(on_arrival), Arc::as_ptr(&arrival).cast_mut().cast());
            if sys::rd_kafka_consume_start_queue(self.topic.ptr(), partition, first, queue.ptr()) != 0 {
                sys::rd_kafka_queue_cb_event_enable(queue.ptr(), None, null_mut());
                return Err(Failure::new(Code::UnknownPartition, "no such partition"));
            }
        }
        Ok(Fetcher { consumer: self.clone(), queue, partition, arrival, next: offset })
    }
}

struct Arrival {
    waker: Waker,
    wire_bytes: AtomicUsize,
}

unsafe extern "C" fn on_arrival(_: *mut sys::rd_kafka_t, arrival: *mut c_void) {
    // SAFETY: see `Consumer::fetch`.
    let arrival = unsafe { &*arrival.cast::<Arrival>() };
    arrival.wire_bytes.store(wire_meter::last_fetch(), Relaxed);
    arrival.waker.wake_by_ref();
}

/// Fetches one partition until it is dropped.
pub struct Fetcher {
    consumer: Arc<Consumer>,
    queue: Queue,
    partition: i32,
    arrival: Arc<Arrival>,
    next: u64,
}

/// What came with a run of messages.
#[derive(Default)]
pub struct Fetched {
    /// The offset after them, and after any markers that are known to follow.
    pub next: u64,
    /// Whether `next` was the partition's end, as the consumer's isolation level sees it.
    pub at_end: bool,
    /// About the size on the wire of the first fetch among them, with other partitions' share of that fetch.
    pub wire_bytes: usize,
    /// What went wrong after them.
    pub failure: Option<Failure>,
}

struct Drain<'a> {
    arrival: &'a Arrival,
    into: &'a mut Messages,
    headers: Vec<u8>,
    fetched: Fetched,
}

impl Fetcher {
    /// Appends all that is queued, which takes the queue's lock only once. Returns `None` if there is no news.
    pub fn drain(&mut self, into: &mut Messages, wait: Duration) -> Option<Fetched> {
        let (held, fetched) = (into.len(), Fetched { next: self.next, ..Fetched::default() });
        let mut drain = Drain { arrival: &self.arrival, into, headers: Vec::new(), fetched };
        // SAFETY: the callback runs on this thread, and only during the call.
        unsafe {
            sys::rd_kafka_consume_callback_queue(self.queue.ptr(), millis(wait), Some(take), (&raw mut drain).cast())
        };
        let Drain { into, mut fetched, .. } = drain;
        self.next = fetched.next;
        // The end is announced only by a fetch that finds nothing, which steady traffic may never allow.
        fetched.at_end |= into.len() > held && self.last_seen_end() == Some(self.next);
        (into.len() > held || fetched.at_end || fetched.failure.is_some()).then_some(fetched)
    }

    fn last_seen_end(&self) -> Option<u64> {
        let (Consumer { client, name, .. }, mut start, mut end) = (&*self.consumer, 0, -1);
        // SAFETY: all pointers are live. It reads what the last fetch reported, with no request.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(client.ptr(), name.as_ptr(), self.partition, &mut start, &mut end)
        };
        end.try_into().ok()
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        // SAFETY: all handles are live. Removing the callback waits for a call that is under way.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.ptr(), None, null_mut());
            sys::rd_kafka_consume_stop(self.consumer.topic.ptr(), self.partition);
        }
    }
}

unsafe extern "C" fn take(message: *mut sys::rd_kafka_message_t, drain: *mut c_void) {
    // SAFETY: `drain` comes from `Fetcher::drain`, and the message and all its parts are live until this returns.
    unsafe {
        let (raw, Drain { arrival, into, headers, fetched }) = (&*message, &mut *drain.cast::<Drain<'_>>());
        let offset = raw.offset as u64;
        match raw.err {
            sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR if offset < fetched.next => {}
            sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR if fetched.failure.is_none() => {
                let headers = match headers_of(message, headers) {
                    Ok(headers) => headers,
                    Err(failure) => return fetched.failure = Some(failure),
                };
                if fetched.wire_bytes == 0 {
                    fetched.wire_bytes = arrival.wire_bytes.load(Relaxed).max(1);
                }
                let millis = sys::rd_kafka_message_timestamp(message, null_mut());
                into.push(Message {
                    offset,
                    timestamp: (millis != -1).then_some(Timestamp::from_millis(millis)),
                    key: items(raw.key.cast(), raw.key_len),
                    value: items(raw.payload.cast(), raw.len),
                    headers,
                });
                (fetched.next, fetched.at_end) = (offset + 1, false);
            }
            // Nothing after a failure counts, since the client may have skipped what it could not decode.
            _ if fetched.failure.is_some() => {}
            sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__PARTITION_EOF => {
                (fetched.next, fetched.at_end) = (offset.max(fetched.next), true);
            }
            code => fetched.failure = check_with(code, sys::rd_kafka_message_errstr(message)).err(),
        }
    }
}

/// Spares most messages librdkafka's header parser, which allocates even to find none.
///
/// # Safety
/// `message` is a live, fetched message.
#[inline]
unsafe fn has_no_headers(message: *const sys::rd_kafka_message_t) -> bool {
    // SAFETY: the value points into the fetched batch. Only Kafka's current record format has a leader epoch, and in
    // it the count of headers follows the value.
    unsafe {
        let (value, len) = ((*message).payload.cast::<u8>(), (*message).len);
        len > 0 && !value.is_null() && sys::rd_kafka_message_leader_epoch(message) >= 0 && *value.add(len) == 0
    }
}

/// # Safety
/// `message` is a live, fetched message.
#[inline]
unsafe fn headers_of(message: *mut sys::rd_kafka_message_t, buffer: &mut Vec<u8>) -> Reply<PackedHeaders<'_>> {
    let mut list = null_mut();
    // SAFETY: the message owns the list, which owns the names and values.
    unsafe {
        if has_no_headers(message) {
            return Ok(PackedHeaders::default());
        }
        match sys::rd_kafka_message_headers(message, &mut list) {
            sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__NOENT => return Ok(PackedHeaders::default()),
            code => check(code)?,
        }
        let header = |index| {
            let (mut name, mut value, mut size) = (null(), null(), 0);
            sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size);
            (CStr::from_ptr(name).to_bytes(), items(value.cast(), size))
        };
        Ok(PackedHeaders::pack((0..sys::rd_kafka_header_cnt(list)).map(header), buffer))
    }
}

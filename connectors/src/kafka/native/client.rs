//! A client handle, with the queues, events and topic handles that must not outlive it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use super::{Code, Explanation, Failure, Owned, Reply, c_string, check_with, logging, millis, sys};

/// Client properties by name. They can hold secrets, so never print them.
pub type Properties = BTreeMap<String, String>;

/// Why librdkafka does not take a property.
pub enum Rejection {
    Unknown,
    /// The reason may quote the value.
    Invalid(String),
}

pub fn check_property(name: &str, value: &str) -> Result<(), Rejection> {
    Conf::new().set(name, value)
}

pub(super) struct Conf(pub Owned<sys::rd_kafka_conf_t>);

impl Conf {
    pub fn new() -> Self {
        // SAFETY: the constructor aborts rather than return null.
        Self(Owned { ptr: unsafe { sys::rd_kafka_conf_new() }, destroy: sys::rd_kafka_conf_destroy })
    }

    /// Events that are asked for must be polled. Errors that are not go to the log.
    pub fn with_events(self, events: c_int) -> Self {
        // SAFETY: the configuration is live.
        unsafe { sys::rd_kafka_conf_set_events(self.0.ptr, events) };
        self
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Rejection> {
        let name = c_string(name).map_err(|_| Rejection::Unknown)?;
        let value = c_string(value).map_err(|_| Rejection::Invalid("it holds a NUL character".into()))?;
        let mut why = Explanation::new();
        // SAFETY: all pointers are live, and the strings are copied.
        match unsafe { sys::rd_kafka_conf_set(self.0.ptr, name.as_ptr(), value.as_ptr(), why.ptr(), Explanation::SIZE) }
        {
            sys::rd_kafka_conf_res_t::RD_KAFKA_CONF_OK => Ok(()),
            sys::rd_kafka_conf_res_t::RD_KAFKA_CONF_UNKNOWN => Err(Rejection::Unknown),
            sys::rd_kafka_conf_res_t::RD_KAFKA_CONF_INVALID => Err(Rejection::Invalid(why.text())),
        }
    }

    pub fn producer(self, properties: &Properties) -> Reply<Client> {
        self.open(sys::rd_kafka_type_t::RD_KAFKA_PRODUCER, properties)
    }

    pub fn consumer(self, properties: &Properties) -> Reply<Client> {
        self.open(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, properties)
    }

    fn open(mut self, kind: sys::rd_kafka_type_t, properties: &Properties) -> Reply<Client> {
        for (name, value) in properties {
            let refused = |_| Failure::new(Code::NotConfigured, format!("the value of `{name}` is not valid"));
            self.set(name, value).map_err(refused)?;
        }
        let mut why = Explanation::new();
        // SAFETY: the configuration is live, and belongs to the client once there is one.
        let client = unsafe {
            sys::rd_kafka_conf_set_log_cb(self.0.ptr, Some(logging::forward));
            Owned::new(sys::rd_kafka_new(kind, self.0.ptr, why.ptr(), Explanation::SIZE), destroy_in_background)
        };
        let client = client.ok_or_else(|| Failure::new(Code::NotConfigured, why.text()))?;
        self.0.disown();
        Ok(Client(Arc::new(client)))
    }
}

/// Destroying a client joins its threads, which can take as long as a name lookup, so nobody waits for it.
unsafe extern "C" fn destroy_in_background(client: *mut sys::rd_kafka_t) {
    unsafe extern "C" fn destroy(client: *mut sys::rd_kafka_t) {
        // SAFETY: whatever came from the client held a `Client`, so it is gone.
        unsafe { sys::rd_kafka_destroy_flags(client, sys::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) }
    }
    let client = Owned { ptr: client, destroy };
    // If no thread can be started, the closure is dropped here, to the same effect.
    let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop(client));
}

#[derive(Clone)]
pub(super) struct Client(Arc<Owned<sys::rd_kafka_t>>);

/// An object that keeps its client alive.
pub(super) struct Child<T> {
    object: Owned<T>,
    _client: Client,
}

pub(super) type Queue = Child<sys::rd_kafka_queue_t>;
pub(super) type Topic = Child<sys::rd_kafka_topic_t>;
pub(super) type Event = Child<sys::rd_kafka_event_t>;

impl Client {
    pub fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.0.ptr
    }

    /// `get` is one of librdkafka's functions that return a reference to a queue.
    pub fn queue(&self, get: unsafe extern "C" fn(*mut sys::rd_kafka_t) -> *mut sys::rd_kafka_queue_t) -> Reply<Queue> {
        // SAFETY: the client is live, and the reference is ours.
        let object = unsafe { Owned::made(get(self.ptr()), sys::rd_kafka_queue_destroy) }?;
        Ok(Child { object, _client: self.clone() })
    }

    /// The first handle for a topic decides whether the client may compress what it writes there.
    pub fn topic(&self, name: &str, may_compress: bool) -> Reply<Topic> {
        let name = c_string(name)?;
        // SAFETY: all pointers are live. `rd_kafka_topic_new` takes the configuration over, even if it fails.
        let object = unsafe {
            let conf = sys::rd_kafka_default_topic_conf_dup(self.ptr());
            if !may_compress {
                let (name, value) = (c"compression.codec".as_ptr(), c"none".as_ptr());
                sys::rd_kafka_topic_conf_set(conf, name, value, Explanation::new().ptr(), Explanation::SIZE);
            }
            Owned::made(sys::rd_kafka_topic_new(self.ptr(), name.as_ptr(), conf), sys::rd_kafka_topic_destroy)
        }?;
        Ok(Child { object, _client: self.clone() })
    }

    /// Fails if the client has met an error that it cannot recover from.
    pub fn check_alive(&self) -> Reply {
        let mut why = Explanation::new();
        // SAFETY: the client and the buffer are live.
        unsafe { check_with(sys::rd_kafka_fatal_error(self.ptr(), why.ptr(), Explanation::SIZE), why.ptr()) }
    }
}

impl<T> Child<T> {
    pub fn ptr(&self) -> *mut T {
        self.object.ptr
    }
}

impl Queue {
    pub fn poll(&self, wait: Duration) -> Option<Event> {
        // SAFETY: the queue is live, and the event is ours.
        let object =
            unsafe { Owned::new(sys::rd_kafka_queue_poll(self.ptr(), millis(wait)), sys::rd_kafka_event_destroy) }?;
        Some(Child { object, _client: self._client.clone() })
    }
}

impl Event {
    pub fn kind(&self) -> c_int {
        // SAFETY: the event is live.
        unsafe { sys::rd_kafka_event_type(self.ptr()) }
    }

    pub fn check(&self) -> Reply {
        // SAFETY: the event is live, and owns the string.
        unsafe { check_with(sys::rd_kafka_event_error(self.ptr()), sys::rd_kafka_event_error_string(self.ptr())) }
    }
}

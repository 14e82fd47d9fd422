//! Safe wrappers around librdkafka's C API. All of the connector's `unsafe` is in this folder.
//!
//! The `rdkafka` crate's own clients allocate and lock for each message, block without a deadline when dropped, and
//! lack topic ids and group metadata, so only its bindings are used.

#![allow(unsafe_code)]

mod admin;
mod client;
mod fetcher;
mod logging;
mod member;
mod partitions;
mod producer;
mod wire_meter;

use std::ffi::{CStr, CString, c_char, c_int};
use std::time::Duration;

use rdkafka::bindings as sys;
pub use rdkafka::types::RDKafkaErrorCode as Code;

pub use self::admin::{Admin, Isolation, Mark};
pub use self::client::{Properties, Rejection, check_property};
pub use self::fetcher::{Consumer, Fetched, Fetcher};
pub use self::member::{GroupEvent, Identity, Member};
pub use self::producer::{Producer, Receipt};

/// A failure as librdkafka reports it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub code: Code,
    pub text: String,
    /// The topic that it concerns, if the caller cannot know.
    pub topic: Option<String>,
}

pub type Reply<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), topic: None }
    }
}

fn check(code: sys::rd_kafka_resp_err_t) -> Reply {
    // SAFETY: any code has a static description.
    unsafe { check_with(code, sys::rd_kafka_err2str(code)) }
}

/// # Safety
/// `detail` is null or a C string.
unsafe fn check_with(code: sys::rd_kafka_resp_err_t, detail: *const c_char) -> Reply {
    match Code::from(code) {
        Code::NoError => Ok(()),
        _ if detail.is_null() => check(code),
        // SAFETY: by the contract.
        code => Err(Failure::new(code, unsafe { text(detail) })),
    }
}

/// # Safety
/// `error` is null or live.
unsafe fn check_borrowed(error: *const sys::rd_kafka_error_t) -> Reply {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: by the contract.
    unsafe { check_with(sys::rd_kafka_error_code(error), sys::rd_kafka_error_string(error)) }
}

/// # Safety
/// `error` is null, or live and the caller's to destroy.
#[inline]
unsafe fn check_owned(error: *mut sys::rd_kafka_error_t) -> Reply {
    // SAFETY: by the contract.
    unsafe { Owned::new(error, sys::rd_kafka_error_destroy).map_or(Ok(()), |error| check_borrowed(error.ptr)) }
}

/// A C object that is destroyed on drop.
struct Owned<T> {
    ptr: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: no librdkafka object is tied to a thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: the objects that the wrappers share (clients, topics and queues) do their own locking.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `ptr` is null, or the caller's to pass to `destroy`.
    unsafe fn new(ptr: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!ptr.is_null()).then(|| Self { ptr, destroy })
    }

    /// For constructors that return null only if an argument is invalid.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    unsafe fn made(ptr: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Reply<Self> {
        // SAFETY: by the contract.
        unsafe { Self::new(ptr, destroy) }.ok_or_else(|| Failure::new(Code::InvalidArgument, "invalid name or number"))
    }

    /// For when librdkafka has taken the object over.
    fn disown(self) {
        std::mem::forget(self);
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { (self.destroy)(self.ptr) }
    }
}

/// Room for librdkafka to explain a failure.
struct Explanation([c_char; Self::SIZE]);

impl Explanation {
    const SIZE: usize = 512;

    fn new() -> Self {
        Self([0; Self::SIZE])
    }

    fn ptr(&mut self) -> *mut c_char {
        self.0.as_mut_ptr()
    }

    fn text(&self) -> String {
        // SAFETY: it starts as zeros, and librdkafka terminates what it writes.
        unsafe { text(self.0.as_ptr()) }
    }
}

/// # Safety
/// `string` is null or a C string.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: by the contract.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `start` is null, or points to `len` items that outlive `'a`.
#[inline]
unsafe fn items<'a, T>(start: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: by the contract.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, len) })
}

fn c_string(text: &str) -> Reply<CString> {
    CString::new(text).map_err(|_| Failure::new(Code::InvalidArgument, "a name holds a NUL character"))
}

/// Rounds up, so that a wait for a deadline does not spin.
fn millis(duration: Duration) -> c_int {
    duration.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX)
}

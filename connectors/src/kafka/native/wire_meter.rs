//! Measures fetches as they were on the wire, before decompression. Each connection has a thread of its own and one
//! fetch in flight, so the sizes are kept by thread.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use super::client::Conf;
use super::sys::{self, rd_kafka_resp_err_t as Status};

const NAME: &CStr = c"wire-meter";
const FETCH_API_KEY: i16 = 1;
const OK: Status = Status::RD_KAFKA_RESP_ERR_NO_ERROR;

thread_local! {
    static REQUEST: Cell<usize> = const { Cell::new(0) };
    static RESPONSE: Cell<usize> = const { Cell::new(0) };
}

/// About how many bytes of messages the last fetch on this thread brought.
pub(super) fn last_fetch() -> usize {
    // A response spends 37 bytes on each partition that it lists, where its request spent 33.
    RESPONSE.get().saturating_sub(REQUEST.get() * 37 / 33)
}

pub(super) fn install(conf: &Conf) {
    // SAFETY: the configuration is live, and the name is copied.
    unsafe { sys::rd_kafka_conf_interceptor_add_on_new(conf.0.ptr, NAME.as_ptr(), Some(on_new), null_mut()) };
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _: *const sys::rd_kafka_conf_t,
    _: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> Status {
    // SAFETY: this callback is where librdkafka lets interceptors be added.
    unsafe {
        sys::rd_kafka_interceptor_add_on_request_sent(client, NAME.as_ptr(), Some(on_request), null_mut());
        sys::rd_kafka_interceptor_add_on_response_received(client, NAME.as_ptr(), Some(on_response), null_mut())
    }
}

extern "C" fn on_request(
    _: *mut sys::rd_kafka_t,
    _socket: c_int,
    _broker: *const c_char,
    _broker_id: i32,
    api_key: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _: *mut c_void,
) -> Status {
    if api_key == FETCH_API_KEY {
        REQUEST.set(size);
    }
    OK
}

extern "C" fn on_response(
    _: *mut sys::rd_kafka_t,
    _socket: c_int,
    _broker: *const c_char,
    _broker_id: i32,
    api_key: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _round_trip: i64,
    _: Status,
    _: *mut c_void,
) -> Status {
    if api_key == FETCH_API_KEY {
        RESPONSE.set(size);
    }
    OK
}

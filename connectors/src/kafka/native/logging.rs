//! Passes librdkafka's log to `tracing`. Every client repeats itself while a broker is away, so each kind of line is a
//! warning only once in a while.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{sys, text};

const SYSLOG_WARNING: c_int = 4;
const QUIET_PERIOD: Duration = Duration::from_secs(30);

/// Lines about what is routine here: shared properties that one kind of client ignores, aborts, and closing.
const ROUTINE: [&str; 5] = ["CONFWARN", "TXNERR", "TERMINATE", "ERROR", "OFFSET"];

static LAST_WARNED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

pub(super) unsafe extern "C" fn forward(
    _: *const sys::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: librdkafka passes two C strings.
    let (facility, line) = unsafe { (text(facility), text(line)) };
    if level <= SYSLOG_WARNING && !ROUTINE.contains(&facility.as_str()) && is_due(&facility) {
        tracing::warn!(target: "librdkafka", "{line}");
    } else {
        tracing::debug!(target: "librdkafka", facility, "{line}");
    }
}

fn is_due(facility: &str) -> bool {
    let mut last_warned = LAST_WARNED.lock();
    let is_due = last_warned.get(facility).is_none_or(|last| last.elapsed() >= QUIET_PERIOD);
    if is_due {
        last_warned.insert(facility.to_owned(), Instant::now());
    }
    is_due
}

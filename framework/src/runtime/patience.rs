//! Waiting for a server that cannot be reached just now.

use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// Lets some time pass. It fails once the waiting is no longer wanted, which ends the work that waits.
pub(crate) type Pause<'a> = &'a mut dyn FnMut(Duration) -> Result<()>;

const RETRY: Duration = Duration::from_millis(50);

/// Repeats `call` while it is `Unavailable`, and says now and then what it is waiting for.
pub(crate) fn patiently<T>(pause: Pause<'_>, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let mut tries = 0_u32;
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tries += 1;
                if tries.is_power_of_two() || tries.is_multiple_of(64) {
                    tracing::warn!("waiting: {error}");
                }
                pause(RETRY)?;
            }
            outcome => return outcome,
        }
    }
}

/// Sleeps, for an operation that a person waits for: it fails once there has been nothing but waiting for a minute.
/// A pause of zero says that the work has moved on.
pub(crate) fn for_a_while() -> impl FnMut(Duration) -> Result<()> {
    let mut moved_at = Instant::now();
    move |time| {
        std::thread::sleep(time);
        if time.is_zero() {
            moved_at = Instant::now();
        }
        match moved_at.elapsed() < Duration::from_mins(1) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Unavailable, "the brokers have not answered for a minute")
                .with_remedy("check that they are up and can be reached, and try again")),
        }
    }
}

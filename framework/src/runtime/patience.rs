//! Waiting for a server that cannot be reached just now.

use std::time::Duration;

use crate::{ErrorKind, Result};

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

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

/// Ends blocking work on another thread at its next pause.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<(Mutex<bool>, Condvar)>);

impl Cancel {
    pub fn set(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *self.0.0.lock()
    }

    /// Sleeps, and fails once cancelled.
    pub fn pause(&self, time: Duration) -> Result<()> {
        let mut is_set = self.0.0.lock();
        self.0.1.wait_while_for(&mut is_set, |is_set| !*is_set, time);
        if *is_set { Err(Error::new(ErrorKind::Internal, "the work was cancelled")) } else { Ok(()) }
    }
}

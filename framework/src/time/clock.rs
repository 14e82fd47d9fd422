use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{Timestamp, millis};

/// The runtime's only source of the current time, so that tests can set it.
#[derive(Clone)]
pub(crate) enum Clock {
    System { started: Instant },
    Manual(Arc<AtomicI64>),
}

impl Clock {
    pub fn system() -> Self {
        Self::System { started: Instant::now() }
    }

    pub fn manual(now: Timestamp) -> Self {
        Self::Manual(Arc::new(AtomicI64::new(now.as_millis())))
    }

    /// The wall clock, which can jump.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System { .. } => {
                Timestamp::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
            }
            Self::Manual(now) => Timestamp::from_millis(now.load(Ordering::Relaxed)),
        }
    }

    /// Time since an arbitrary start. It never goes back, so deadlines use it.
    pub fn uptime(&self) -> Duration {
        match self {
            Self::System { started } => started.elapsed(),
            Self::Manual(_) => self.now().since(Timestamp::default()),
        }
    }

    /// Moves a manual clock on.
    pub fn advance(&self, by: Duration) {
        if let Self::Manual(now) = self {
            now.fetch_add(millis(by), Ordering::Relaxed);
        }
    }
}

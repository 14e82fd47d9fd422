use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::Timestamp;

/// The runtime's only source of the current time, so that tests can set it.
#[derive(Clone)]
pub(crate) enum Clock {
    System { started: Instant },
    Manual(Arc<Mutex<(Timestamp, Duration)>>),
}

impl Clock {
    pub fn system() -> Self {
        Self::System { started: Instant::now() }
    }

    pub fn manual(now: Timestamp) -> Self {
        Self::Manual(Arc::new(Mutex::new((now, Duration::ZERO))))
    }

    /// The wall clock, which can jump.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System { .. } => {
                Timestamp::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
            }
            Self::Manual(times) => times.lock().0,
        }
    }

    /// Time since an arbitrary start. It never goes back, so the runtime's own deadlines use it.
    pub fn uptime(&self) -> Duration {
        match self {
            Self::System { started } => started.elapsed(),
            Self::Manual(times) => times.lock().1,
        }
    }

    /// Moves a manual clock on. The two times move apart, so that a test's commits fire no wall-clock timers.
    pub fn advance(&self, wall: Duration, uptime: Duration) {
        if let Self::Manual(times) = self {
            let mut times = times.lock();
            *times = (times.0 + wall, times.1 + uptime);
        }
    }
}

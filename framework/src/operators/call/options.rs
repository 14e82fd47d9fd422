use std::fmt;
use std::time::Duration;

use crate::BoxError;

/// A pause stops doubling at this many times the first.
const MAX_BACKOFF_FACTOR: u32 = 64;
/// How many records may wait for each call that may be under way.
const WAITING_FACTOR: usize = 10;

/// The limits of a [`call`](crate::Stream::call) step.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CallOptions {
    pub(super) limit: usize,
    pub(super) timeout: Duration,
    retries: u32,
    backoff: Duration,
}

impl Default for CallOptions {
    fn default() -> Self {
        Self { limit: 100, timeout: Duration::from_secs(10), retries: 3, backoff: Duration::from_millis(100) }
    }
}

impl CallOptions {
    /// How many calls each task may have under way, those that wait to be retried included. The default is 100. A task
    /// stops its input while ten times as many records are unanswered.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// How long one attempt may take before its future is dropped. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many more attempts follow one that fails or times out. The default is 3.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The pause before the first retry. It doubles for each later one, up to 64 times this. The default is 100 ms.
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// The option that is zero and may not be, if any.
    pub(super) fn zero(&self) -> Option<&'static str> {
        (self.limit == 0).then_some("limit").or((self.timeout.as_millis() == 0).then_some("timeout"))
    }

    pub(super) fn most_unanswered(&self) -> usize {
        self.limit.saturating_mul(WAITING_FACTOR)
    }

    /// The pause before the next retry, if there is one after this many.
    pub(super) fn pause_after(&self, retries: u32) -> Option<Duration> {
        let factor = 2_u32.saturating_pow(retries).min(MAX_BACKOFF_FACTOR);
        (retries < self.retries).then(|| self.backoff.saturating_mul(factor))
    }
}

/// How the last attempt at a call ended.
#[derive(Debug)]
pub enum CallError {
    /// It had no answer in time. The other service may have acted on it all the same.
    TimedOut,
    /// It returned this error.
    Failed(BoxError),
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut => "the call timed out",
            Self::Failed(_) => "the call failed",
        })
    }
}

impl std::error::Error for CallError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::TimedOut => None,
            Self::Failed(error) => Some(&**error),
        }
    }
}

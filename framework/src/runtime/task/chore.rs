use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::task::Waker;

use crate::runtime::patience::Pause;
use crate::runtime::worker::Cancel;
use crate::{Error, ErrorKind, Result};

/// Blocking work that a task has done in the background. Dropping it ends the work at its next pause.
pub(super) struct Chore<T> {
    outcome: Receiver<Result<T>>,
    cancel: Cancel,
}

impl<T: Send + 'static> Chore<T> {
    /// With `inline` it is done at once, so that a test repeats exactly.
    pub fn start(inline: bool, waker: &Waker, work: impl FnOnce(Pause<'_>) -> Result<T> + Send + 'static) -> Self {
        let (chore, report) = Self::elsewhere(waker);
        let cancel = chore.cancel.clone();
        let run = move || report(work(&mut |time| cancel.pause(time)));
        if inline {
            run();
        } else {
            // A thread that cannot start drops `report`, which `poll` notices.
            let _ = std::thread::Builder::new().name("snapshots".into()).spawn(run);
        }
        chore
    }

    /// For work that somebody else does, and ends by calling the function.
    pub fn elsewhere(waker: &Waker) -> (Self, impl FnOnce(Result<T>) + Send + use<T>) {
        let ((sender, outcome), waker) = (channel(), waker.clone());
        let report = move |outcome| {
            let _ = sender.send(outcome);
            waker.wake();
        };
        (Self { outcome, cancel: Cancel::default() }, report)
    }

    /// Gives the outcome, once.
    pub fn poll(&self) -> Option<Result<T>> {
        match self.outcome.try_recv() {
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => {
                Some(Err(Error::new(ErrorKind::Internal, "work on a snapshot broke off")))
            }
        }
    }
}

impl<T> Drop for Chore<T> {
    fn drop(&mut self) {
        self.cancel.set();
    }
}

//! Rolling deploys, savepoints and bounded runs on a [`TestJob`].

use std::path::Path;
use std::time::Duration;

use super::TestJob;
use crate::testing::inline_worker::InlineWorker;
use crate::{Error, ErrorKind, Result, Savepoint, Then};

impl TestJob {
    /// Like [`redeploy`](Self::redeploy), but the worker keeps running. Once the next release has started, the two share
    /// the tasks at each [`checkpoint`](Self::checkpoint), until [`finish_roll`](Self::finish_roll).
    pub fn begin_roll(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        self.earlier.extend(self.worker.take());
        self.rolls += 1;
        self.redeploy(settings)
    }

    /// Stops the workers of earlier releases cleanly.
    pub fn finish_roll(&mut self) -> Result<()> {
        self.earlier.drain(..).try_for_each(InlineWorker::shut_down)
    }

    /// Takes a [savepoint](crate::Job::savepoint). Workers that have started run meanwhile, and none is started for it.
    pub fn savepoint(&mut self, dir: impl AsRef<Path>, then: Then) -> Result<Savepoint> {
        let Self { worker, earlier, job, clock, .. } = self;
        let deadline = clock.uptime() + Duration::from_hours(1);
        job.savepoint_by(clock.clone(), dir.as_ref(), then, &mut |time| {
            clock.advance(Duration::ZERO, time);
            if clock.uptime() > deadline {
                return Err(Error::new(ErrorKind::Unavailable, "the log does not answer"));
            }
            worker.iter_mut().chain(&mut *earlier).filter(|_| !time.is_zero()).try_for_each(|it| it.turn().map(drop))
        })
    }

    /// Commits, and tells whether the worker has left because the job has [ended](crate::End) or was stopped.
    pub fn has_ended(&mut self) -> Result<bool> {
        self.checkpoint()?;
        Ok(self.worker.as_ref().is_some_and(InlineWorker::has_left))
    }
}

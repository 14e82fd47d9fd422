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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;
    use crate::codec::Json;

    #[test]
    fn a_job_that_trims_its_journal_under_the_copy_is_drained_again() -> Result<()> {
        let mut test =
            TestJob::with_settings(&[("checkpoints.sweep_after", "1"), ("checkpoints.snapshot_after", "1")])?;
        let (input, output, dir) = (test.topic("in", Json), test.topic("out", Json), test.disk.path().join("saved"));
        let build = |test: &TestJob| {
            let numbers = test.job().keyed_source::<u64, u64>("read", input.source());
            numbers.running().count("count").sink("write", output.sink());
        };
        let write = || (0..9_u64).try_for_each(|key| input.write(Record::new(1).with_key(&key)));
        build(&test);
        write().and_then(|()| test.checkpoint())?;

        let TestJob { worker: Some(worker), job, clock, memory, .. } = &mut test else { unreachable!() };
        let releases = || memory.read_committed("test-control", 0, 0).iter().filter(|it| it.value.is_none()).count();
        let mut rounds = 0..5;
        job.savepoint_by(clock.clone(), &dir, Then::GoOn, &mut |_| {
            if releases() == 1 {
                rounds.try_for_each(|_| write().and_then(|()| worker.settle()))?;
            }
            worker.turn().map(drop)
        })?;
        assert_eq!(releases(), 2);

        test.take_output(&output)?;
        test.redeploy(&[("job.name", "heir")])?;
        build(&test);
        test.job().start_from(&dir).and_then(|()| write())?;
        assert_eq!(test.take_output(&output)?, [7; 9]);
        Ok(())
    }
}

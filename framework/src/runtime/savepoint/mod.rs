//! Takes a job's state out of its topics, and puts state into those of a new job.
//!
//! All of this runs in the process that asks for it, and no worker does more than drain. State is read with the restore
//! code, and written as the first entries of each task's journal.

mod directory;
mod import;
mod lines;
mod observer;
mod placement;
mod positions;
mod take;

use std::io::Write;
use std::path::Path;

pub use self::directory::Savepoint;
use self::import::Import;
use self::lines::Export;
use self::observer::Observer;
use self::placement::Placement;
use super::drain::{Cut, Orders};
use super::manifest::{Control, Manifest};
use super::patience::{Pause, for_a_while, patiently};
use crate::time::Clock;
use crate::{Job, Result};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/upgrades.md")]
struct Manual;

/// What a job does after a savepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// It pauses only until its shuffles are empty.
    GoOn,
    /// Its workers exit with success, and it commits nothing after the savepoint. No worker starts again until
    /// [`Job::resume`].
    Stop,
}

impl Job {
    /// Drains the job, wherever its workers run, and writes all its state and offsets to the new directory `dir`.
    ///
    /// This must be the build that the job runs, with its settings. If no worker runs, the shuffles must be empty.
    ///
    /// ```no_run
    /// # fn build(name: &str) -> tidegate::Result<tidegate::Job> { unimplemented!() }
    /// build("clicks")?.savepoint("savepoints/march", tidegate::Then::Stop)?;
    /// build("clicks-v2")?.start_from("savepoints/march")?;
    /// # Ok::<(), tidegate::Error>(())
    /// ```
    pub fn savepoint(&self, dir: impl AsRef<Path>, then: Then) -> Result<Savepoint> {
        self.savepoint_by(Clock::system(), dir.as_ref(), then, &mut for_a_while())
    }

    pub(crate) fn savepoint_by(&self, clock: Clock, dir: &Path, then: Then, pause: Pause<'_>) -> Result<Savepoint> {
        take::take(&Observer::new(self, clock, pause)?, dir, then, pause)
    }

    /// Lets workers start again after [`Then::Stop`]. They go on from where the job stopped.
    pub fn resume(&self) -> Result<()> {
        let (plan, job, pause) = (self.plan()?, self.config().settings()?.job.name, &mut for_a_while());
        Control::peek(&*plan.log, &job, pause)?.manifest.check_has_run(&job)?;
        patiently(pause, || Orders::give(&*plan.log, &job, Orders::STOP, None))
    }

    /// Gives a job that has never run the state and offsets of a savepoint. Call it once, and then start the workers.
    ///
    /// The job's name, its cluster, its partition counts and its shuffles may all differ. States are matched by their
    /// names and steps, as in any upgrade.
    pub fn start_from(&self, dir: impl AsRef<Path>) -> Result<()> {
        let (savepoint, pause) = (Savepoint::open(dir)?, &mut for_a_while());
        let import = Import::prepare(self, savepoint.manifest(), pause)?;
        let placement = Placement::new(&import.manifest, Some(savepoint.manifest()));
        let headers = positions::first_headers(&savepoint, &import, &placement, pause)?;
        import.run(headers, &placement, pause, |rows| {
            let mut tasks = savepoint.tasks().iter();
            tasks.try_for_each(|task| savepoint.read(task, &mut |key, value| rows.put(task.partition, key, value)))
        })
    }

    /// Writes the job's committed state as JSON Lines, and returns how many. The job is not disturbed, so each task is
    /// as of its own last checkpoint. [`Savepoint::export`] gives all tasks as of one moment.
    pub fn export_state(&self, out: impl Write) -> Result<u64> {
        let pause = &mut for_a_while();
        let observer = Observer::new(self, Clock::system(), pause)?;
        let mut export = Export::new(&observer.manifest, out);
        for task in patiently(pause, || Cut::latest(&observer.deployment))?.0.into_keys() {
            observer.read_latest(task, pause, &mut |key, value| export.row(task.partition, key, value))?;
        }
        export.finish()
    }

    /// Gives a job that has never run the state in a JSON Lines file, such as [`export_state`](Self::export_state)
    /// writes. Its sources begin at their [`start`](crate::Source::start). Nothing is created unless all lines are good.
    pub fn seed(&self, file: impl AsRef<Path>) -> Result<()> {
        let pause = &mut for_a_while();
        let import = Import::prepare(self, &Manifest::default(), pause)?;
        let (manifest, plan) = (import.manifest.clone(), self.plan()?);
        let placement = Placement::new(&manifest, None);
        import
            .run(Default::default(), &placement, pause, |rows| lines::seed(file.as_ref(), &manifest, &plan.graph, rows))
    }
}

//! Reads a job's committed state without being one of its workers.

use std::collections::HashSet;
use std::time::Duration;

use tempfile::TempDir;

use crate::runtime::drain::Orders;
use crate::runtime::journal::Pointer;
use crate::runtime::manifest::{self, Manifest};
use crate::runtime::patience::{Pause, patiently};
use crate::runtime::restore::{Restored, look_at, read_pointer};
use crate::runtime::{Deployment, Home, TaskId};
use crate::state::portable::VisitRow;
use crate::state::{StateSettings, state_id_of};
use crate::time::Clock;
use crate::{Error, ErrorKind, Job, Result};

pub(super) struct Observer {
    pub deployment: Deployment,
    pub manifest: Manifest,
    pub orders: Orders,
    /// Holds one task's state at a time.
    _scratch: TempDir,
}

impl Observer {
    pub fn new(job: &Job, clock: Clock, pause: Pause<'_>) -> Result<Self> {
        let (plan, settings) = (job.plan()?, job.config().settings()?);
        let state: StateSettings = job.config().section("state")?;
        let (manifest, orders) = manifest::as_stored(&plan, &settings.job.name, pause)?;
        let scratch =
            std::fs::create_dir_all(&state.dir).and_then(|()| TempDir::with_prefix_in(".reading-", &state.dir));
        let scratch = scratch.map_err(|error| Error::storage(format_args!("use {}", state.dir.display()), error))?;
        let home = Home { writer: String::new(), dir: scratch.path().into(), clock, state, inline: true };
        let deployment = Deployment::under(manifest.clone(), &orders, plan, settings, home, pause)?;
        Ok(Self { deployment, manifest, orders, _scratch: scratch })
    }

    pub fn restore(&self, task: TaskId, at: Option<Pointer>, pause: Pause<'_>) -> Result<Restored> {
        look_at(&self.deployment, task, at, pause)
    }

    /// Visits the rows of the states that the task still has.
    pub fn visit(&self, task: TaskId, restored: Restored, pause: Pause<'_>, visit: VisitRow<'_>) -> Result<()> {
        let ids: HashSet<_> = self.manifest.stages[task.stage].states.iter().map(|state| state.id).collect();
        let mut rows = 0_u32;
        restored.store.each_row(&mut |key, value| {
            rows = rows.wrapping_add(1);
            if rows.is_multiple_of(4_096) {
                pause(Duration::ZERO)?;
            }
            if ids.contains(&state_id_of(key)) { visit(key, value) } else { Ok(()) }
        })?;
        pause(Duration::ZERO)
    }

    /// A running task may trim its journal under a reader, which then begins again at its newer checkpoint.
    pub fn read_latest(&self, task: TaskId, pause: Pause<'_>, visit: VisitRow<'_>) -> Result<()> {
        let mut tries = 1..;
        loop {
            let pointer = patiently(pause, || read_pointer(&self.deployment, task))?;
            match self.restore(task, pointer, pause) {
                Err(error) if error.kind() == ErrorKind::DataLoss && tries.next() < Some(3) => {}
                restored => return self.visit(task, restored?, pause, visit),
            }
        }
    }
}

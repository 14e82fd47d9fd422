//! What goes wrong. A frozen worker needs no fault of its own: it is one that the seed does not pick for a while.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Simulation, writer};
use crate::Result;
use crate::testing::Fault;
use crate::testing::inline_worker::InlineWorker;

impl Simulation {
    pub(super) fn fault(&mut self, index: usize) -> Result<()> {
        match self.random.u8(..12) {
            0 | 1 => self.crash(index),
            2 | 3 => self.log.expire(&writer(index)),
            4 => self.workers[index].iter_mut().try_for_each(InlineWorker::begin_shutdown)?,
            5 => self.log.delete_offsets("sim"),
            6 => self.log.hold("events", self.random.u32(..self.topics.events.partitions()), self.random.bool()),
            7 => self.crash_inside_a_transaction(index)?,
            _ => self.fail_a_transaction(),
        }
        Ok(())
    }

    fn fail_a_transaction(&mut self) {
        let faults = [Fault::Abort, Fault::TimeOut, Fault::UnknownAborted, Fault::UnknownCommitted];
        self.log.fail_next(faults[self.random.usize(..faults.len())]);
    }

    /// The worker dies, or is evicted and lives on as a zombie, before it learns how its transaction ended.
    fn crash_inside_a_transaction(&mut self, index: usize) -> Result<()> {
        let Some(worker) = &mut self.workers[index] else { return Ok(()) };
        worker.process()?;
        worker.coordinate(Duration::from_millis(100))?;
        worker.work_tasks(|| false)?;
        self.log.fail_next(if self.random.bool() { Fault::UnknownAborted } else { Fault::UnknownCommitted });
        worker.coordinate(Duration::from_millis(5))?;
        if self.random.bool() {
            self.crash(index)
        } else {
            self.log.expire(&writer(index))
        }
        Ok(())
    }

    /// The disk is kept, lost, or left with one file torn, changed or missing.
    fn crash(&mut self, index: usize) {
        self.workers[index] = None;
        let disk = self.disks.path().join(writer(index));
        let (file, harm, place) = (self.random.usize(..), self.random.u8(..6), self.random.usize(..));
        let files = files_under(&disk);
        let Some(file) = files.get(file % files.len().max(1)) else { return };
        let mut bytes = fs::read(file).unwrap();
        let place = place % bytes.len().max(1);
        match harm {
            0 => fs::remove_dir_all(disk),
            1 => fs::remove_file(file),
            2 => fs::write(file, &bytes[..place]),
            3 => {
                bytes.iter_mut().skip(place).take(1).for_each(|byte| *byte ^= 0x10);
                fs::write(file, bytes)
            }
            _ => Ok(()),
        }
        .unwrap();
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|entry| if entry.is_dir() { files_under(&entry) } else { vec![entry] }).collect()
}

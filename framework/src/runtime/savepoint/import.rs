//! Writes a new job's first state, as the first entries of its journals.
//!
//! The job's first manifest names the import, which keeps out workers and other imports. The second says that it is done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::placement::{Deliver, Placement, Rows};
use crate::graph::Plan;
use crate::log::Log;
use crate::runtime::TaskId;
use crate::runtime::deployment::existing;
use crate::runtime::journal::{Header, SavedState, write_entry};
use crate::runtime::manifest::{Control, Manifest, StageRecord, adopt, draft, journal_topic, provide_topics};
use crate::runtime::patience::{Pause, patiently};
use crate::settings::Settings;
use crate::state::portable::write_row;
use crate::{Error, ErrorKind, Job, Result};

/// Each task holds up to this much at once.
const ENTRY_BYTES: usize = 512 << 10;

pub(super) struct Import {
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub manifest: Manifest,
}

impl Import {
    /// Checks that the build can take over what `saved` describes, and creates nothing.
    pub fn prepare(job: &Job, saved: &Manifest, pause: Pause<'_>) -> Result<Self> {
        let (plan, settings) = (job.plan()?, job.config().settings()?);
        let name = &settings.job.name;
        if Control::peek(&*plan.log, name, pause)?.manifest.revision > 0 {
            return Err(exists(name));
        }
        let manifest = adopt(saved, patiently(pause, || draft(&plan, name))?, &plan.graph)?;
        Ok(Self { plan, settings, manifest })
    }

    /// `fill` is called twice: first only to find what is wrong with the rows, so that bad ones leave nothing behind.
    pub fn run(
        mut self,
        mut headers: BTreeMap<TaskId, Header>,
        placement: &Placement,
        pause: Pause<'_>,
        mut fill: impl FnMut(&mut Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut pass = |deliver: Deliver<'_>| {
            let mut rows = Rows::new(placement, deliver);
            fill(&mut rows).and_then(|()| rows.finish())
        };
        pass(&mut |_, _, _| Ok(()))?;
        pause(Duration::ZERO)?;

        let (log, job, manifest) = (&*self.plan.log, &*self.settings.job.name, &mut self.manifest);
        let control = patiently(pause, || Control::open(log, job))?;
        patiently(pause, || provide_topics(log, job, manifest))?;
        (manifest.revision, manifest.importing) = (1, Some(fastrand::u64(..)));
        patiently(pause, || control.propose(manifest))?;
        if control.read(pause)?.manifest.importing != manifest.importing {
            return Err(exists(job));
        }

        let mut write = || {
            let mut journals = BTreeMap::new();
            for (stage, record) in manifest.stages.iter().enumerate() {
                for task in (0..record.partitions).map(|partition| TaskId { stage, partition }) {
                    let header = headers.remove(&task).unwrap_or_default();
                    journals.insert(task, patiently(pause, || Journal::open(log, job, record, task, header.clone()))?);
                }
            }
            pass(&mut |task, key, value| journals.get_mut(&task).expect("every task has one").put(key, value))?;
            journals.values_mut().try_for_each(Journal::write_entry)?;
            pause(Duration::ZERO)?;
            patiently(pause, || control.propose(&Manifest { revision: 2, importing: None, ..manifest.clone() }))
        };
        write().map_err(|error| error.with_remedy("remove the unfinished job with `Job::reset`, and import again"))
    }
}

fn exists(job: &str) -> Error {
    Error::new(ErrorKind::Refused, format_args!("job `{job}` exists already, and state goes only into a new job"))
        .with_remedy("choose another `job.name`, or remove this job with `Job::reset`")
}

/// One task's journal.
struct Journal<'a> {
    log: &'a dyn Log,
    topic: String,
    partition: u32,
    max_message_bytes: usize,
    /// Of the last entry.
    header: Header,
    chunk: Vec<u8>,
}

impl<'a> Journal<'a> {
    fn open(log: &'a dyn Log, job: &str, stage: &StageRecord, task: TaskId, mut header: Header) -> Result<Self> {
        let (topic, partition) = (journal_topic(job, &stage.name), task.partition);
        if log.bounds(&topic, partition)?.end > 0 {
            return Err(Error::new(ErrorKind::Topic, format_args!("topic `{topic}` is not empty")));
        }
        for saved in &mut header.inputs {
            let input = stage.inputs.iter().find(|input| input.step == saved.step).expect("it was made from one");
            saved.topic_id.clone_from(&input.topic_id);
        }
        header.states = stage.states.iter().map(|state| SavedState { id: state.id, version: state.version }).collect();
        let max_message_bytes = existing(log, &topic, &stage.name)?.max_message_bytes;
        Ok(Self { log, topic, partition, max_message_bytes, header, chunk: Vec::new() })
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        write_row(key, value, &mut self.chunk);
        if self.chunk.len() >= ENTRY_BYTES { self.write_entry() } else { Ok(()) }
    }

    /// A failed append is not tried again, since it may have been written after all.
    fn write_entry(&mut self) -> Result<()> {
        let (header, chunk) = (&mut self.header, std::mem::take(&mut self.chunk));
        (header.number, header.parent_nonce, header.nonce) = (header.number + 1, header.nonce, fastrand::u64(1..));
        (header.revision, header.written) = (1, header.written + chunk.len() as u64);
        let entry = write_entry(header, vec![chunk], "import", self.max_message_bytes);
        entry.iter().try_for_each(|message| self.log.append(&self.topic, self.partition, message).map(drop))
    }
}

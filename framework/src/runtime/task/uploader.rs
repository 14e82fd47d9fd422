//! Takes a task's local snapshots to the object store, one at a time: upload, adoption, clean-up.
//!
//! No failure here holds up a checkpoint. While uploads fail, sweeps keep the journal short.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::chore::Chore;
use super::ledger::Ledger;
use crate::Error;
use crate::runtime::journal::{Adopted, Mark};
use crate::runtime::remote::{Files, Fingerprints, Index, Name, Shelf};
use crate::runtime::snapshots::{Label, TaskDir};
use crate::runtime::{Deployment, TaskId};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub(super) struct Uploader {
    deployment: Arc<Deployment>,
    task: TaskId,
    shelf: Shelf,
    waker: Waker,
    fingerprints: Arc<Mutex<Fingerprints>>,
    phase: Phase,
    uploads: BackOff,
    /// The newest snapshot whose adoption has committed and those retained with it, until they are cleaned up after.
    uncleaned: Option<Arc<(Index, Vec<Name>)>>,
    /// It runs beside the next upload, so that a store which is slow to delete starves nothing.
    cleaning: Option<(Chore<()>, u64)>,
    clean_ups: BackOff,
}

enum Phase {
    Resting,
    Uploading(Chore<(Index, u64)>),
    /// The checkpoint with this number adopts it.
    Adopting(Box<Index>, u64),
}

#[derive(Default)]
struct BackOff {
    failures: u32,
    until: Duration,
}

impl Uploader {
    /// `None` unless the job keeps remote snapshots.
    pub fn new(deployment: &Arc<Deployment>, task: TaskId, waker: &Waker) -> Option<Self> {
        Some(Self {
            shelf: Shelf::of(deployment, task)?,
            deployment: deployment.clone(),
            task,
            waker: waker.clone(),
            fingerprints: Arc::default(),
            phase: Phase::Resting,
            uploads: BackOff::default(),
            uncleaned: None,
            cleaning: None,
            clean_ups: BackOff::default(),
        })
    }

    /// Whether the last upload failed.
    pub fn is_failing(&self) -> bool {
        self.uploads.failures > 0
    }

    /// `local` is the local snapshot, if it will stay for the length of this call. Returns whether more is at hand.
    pub fn work(&mut self, local: Option<(&TaskDir, &Label)>, committed: Mark, ledger: &mut Ledger) -> bool {
        let now = self.deployment.home.clock.uptime();
        self.clean(now);
        self.phase = match (&self.phase, local) {
            (Phase::Resting, Some((dir, label))) if now >= self.uploads.until && ledger.can_adopt(label.mark) => {
                self.upload(dir, label, ledger)
            }
            (Phase::Uploading(chore), _) => match chore.poll() {
                None => return false,
                Some(Ok((index, sent))) => {
                    let (task, checkpoint) = (self.deployment.name_of(self.task), index.label.mark.number);
                    tracing::debug!(task, checkpoint, sent, size = index.bytes(), "uploaded {}", ByteSize(sent));
                    self.uploads = BackOff::default();
                    let adopter = ledger.adopt(index.label.mark);
                    Phase::Adopting(Box::new(index), adopter)
                }
                Some(Err(error)) => {
                    self.uploads.fail(now, &self.deployment.name_of(self.task), "an upload", &error);
                    Phase::Resting
                }
            },
            (Phase::Adopting(index, adopter), _) if committed.number >= *adopter => {
                let retained = ledger.header.snapshots.iter().map(name_of).collect();
                self.uncleaned = Some(Arc::new(((**index).clone(), retained)));
                Phase::Resting
            }
            _ => return false,
        };
        true
    }

    fn upload(&self, dir: &TaskDir, label: &Label, ledger: &Ledger) -> Phase {
        let (name, label) = (Name { number: label.mark.number, nonce: ledger.nonce }, label.clone());
        let (files, adopted) =
            (Files::open(&dir.state_of(label.header.id())), ledger.header.snapshots.last().map(name_of));
        let (shelf, fingerprints) = (self.shelf.clone(), self.fingerprints.clone());
        Phase::Uploading(Chore::start(self.deployment.home.inline, &self.waker, move |pause| {
            shelf.upload((name, label, files?), adopted, &mut fingerprints.lock(), pause)
        }))
    }

    fn clean(&mut self, now: Duration) {
        if let Some((chore, number)) = &self.cleaning {
            match chore.poll() {
                None => return,
                Some(Ok(())) => {
                    self.uncleaned.take_if(|uncleaned| uncleaned.0.label.mark.number == *number);
                    self.clean_ups = BackOff::default();
                }
                Some(Err(error)) => self.clean_ups.fail(now, &self.deployment.name_of(self.task), "a clean-up", &error),
            }
        }
        self.cleaning = self.uncleaned.as_ref().filter(|_| now >= self.clean_ups.until).cloned().map(|uncleaned| {
            let (shelf, number) = (self.shelf.clone(), uncleaned.0.label.mark.number);
            let inline = self.deployment.home.inline;
            (Chore::start(inline, &self.waker, move |pause| shelf.clean(&uncleaned.0, &uncleaned.1, pause)), number)
        });
    }
}

impl BackOff {
    fn fail(&mut self, now: Duration, task: &str, what: &str, error: &Error) {
        let wait = (FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY);
        (self.failures, self.until) = (self.failures + 1, now + wait);
        tracing::warn!(task, failures = self.failures, "{what} of snapshots will be tried again in {wait:?}: {error}");
    }
}

fn name_of(adopted: &Adopted) -> Name {
    Name { number: adopted.mark.number, nonce: adopted.nonce }
}

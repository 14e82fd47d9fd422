//! Writes to backends away from the tasks' threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use parking_lot::{Condvar, Mutex};

use super::buffer::Buffer;
use crate::state::backend::Backend;
use crate::{Error, ErrorKind, Result};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in order: on the worker's one background thread, or at once for tests that must repeat exactly.
#[derive(Clone)]
pub struct Flusher(Option<mpsc::Sender<Job>>);

impl Flusher {
    pub fn new(inline: bool) -> Result<Self> {
        if inline {
            return Ok(Self(None));
        }
        let (sender, jobs) = mpsc::channel::<Job>();
        let thread = std::thread::Builder::new().name("state-flusher".into());
        thread.spawn(|| jobs.into_iter().for_each(|job| job())).map_err(|e| Error::storage("start a thread", e))?;
        Ok(Self(Some(sender)))
    }

    fn run(&self, job: Job) {
        match &self.0 {
            Some(sender) => sender.send(job).unwrap_or_else(|refused| refused.0()),
            None => job(),
        }
    }
}

/// How far the flusher has come with one task's jobs.
#[derive(Default)]
struct Progress {
    unfinished: usize,
    /// Buffers written since the task last asked.
    written: usize,
    backend_bytes: u64,
    /// Once a write has failed the backend lacks rows, so nothing later may succeed.
    failure: Option<Error>,
}

/// One task's line to the flusher.
pub struct Writer {
    flusher: Flusher,
    backend: Arc<dyn Backend>,
    shared: Arc<(Mutex<Progress>, Condvar)>,
}

impl Writer {
    pub fn new(flusher: Flusher, backend: Arc<dyn Backend>) -> Self {
        let progress = Progress { backend_bytes: backend.bytes(), ..Progress::default() };
        Self { flusher, backend, shared: Arc::new((Mutex::new(progress), Condvar::new())) }
    }

    pub fn write(&self, buffer: Arc<Buffer>) {
        let note = |progress: &mut Progress, result: &Result<()>| match result {
            Ok(()) => progress.written += 1,
            Err(error) => progress.failure = Some(error.clone()),
        };
        self.submit(move |backend| buffer.write_to(backend), note, drop);
    }

    pub fn snapshot(&self, dir: PathBuf, done: Box<dyn FnOnce(Result<()>) + Send>) {
        let write = move |backend: &dyn Backend| {
            let parent = dir.parent().map_or(Ok(()), std::fs::create_dir_all);
            parent.map_err(|cause| Error::storage(format_args!("create {}", dir.display()), cause))?;
            backend.snapshot(&dir)
        };
        self.submit(write, |_, _| {}, done);
    }

    fn submit(
        &self,
        work: impl FnOnce(&dyn Backend) -> Result<()> + Send + 'static,
        note: fn(&mut Progress, &Result<()>),
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let (backend, shared) = (Arc::clone(&self.backend), Arc::clone(&self.shared));
        shared.0.lock().unfinished += 1;
        self.flusher.run(Box::new(move || {
            let failure = shared.0.lock().failure.clone();
            let attempt = AssertUnwindSafe(|| failure.map_or_else(|| Ok((work(&*backend)?, backend.bytes())), Err));
            let outcome = catch_unwind(attempt)
                .unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "the state backend panicked")));
            // The task may reopen the directory as soon as it hears that nothing is unfinished.
            drop(backend);
            let mut progress = shared.0.lock();
            let result = outcome.map(|((), bytes)| progress.backend_bytes = bytes);
            note(&mut progress, &result);
            progress.unfinished -= 1;
            drop(progress);
            shared.1.notify_all();
            done(result);
        }));
    }

    /// How many more buffers have been written. With `wait`, at least one, if any is on its way.
    pub fn take_written(&self, wait: bool) -> Result<usize> {
        let mut progress = self.shared.0.lock();
        self.shared.1.wait_while(&mut progress, |progress| wait && progress.written == 0 && progress.unfinished > 0);
        progress.failure.clone().map_or_else(|| Ok(std::mem::take(&mut progress.written)), Err)
    }

    pub fn backend_bytes(&self) -> u64 {
        self.shared.0.lock().backend_bytes
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.1.wait_while(&mut self.shared.0.lock(), |progress| progress.unfinished > 0);
    }
}

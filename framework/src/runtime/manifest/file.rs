//! A manifest as a file, against which a build is checked with no broker.

use std::io::Read;
use std::path::Path;

use super::draft::draft_offline;
use super::reconcile::reconcile;
use super::{Control, Manifest};
use crate::runtime::patience::for_a_while;
use crate::{Error, ErrorKind, Job, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

impl Job {
    /// Writes this build's manifest to a file: its stages, shuffles and states. It needs no broker.
    ///
    /// Commit the file with each release, for [`check_against`](Self::check_against).
    pub fn write_manifest(&self, file: impl AsRef<Path>) -> Result<()> {
        self.take_over(&Manifest::default())?.write(file.as_ref())
    }

    /// Writes the manifest that the job runs under to a file. Unlike a build's own, it has the partition counts.
    pub fn fetch_manifest(&self, file: impl AsRef<Path>) -> Result<()> {
        let (plan, job) = (self.plan()?, self.config().settings()?.job.name);
        let manifest = Control::peek(&*plan.log, &job, &mut for_a_while())?.manifest;
        manifest.check_has_run(&job)?;
        manifest.write(file.as_ref())
    }

    /// Fails as a worker would if this build cannot take over from the one that a manifest file describes. It needs no
    /// broker.
    ///
    /// ```no_run
    /// # fn build() -> tidegate::Result<tidegate::Job> { unimplemented!() }
    /// build()?.check_against("released-manifest.json")?;
    /// # Ok::<(), tidegate::Error>(())
    /// ```
    pub fn check_against(&self, file: impl AsRef<Path>) -> Result<()> {
        self.take_over(&Manifest::read(file.as_ref())?).map(drop)
    }

    pub(in crate::runtime) fn take_over(&self, stored: &Manifest) -> Result<Manifest> {
        let plan = self.plan()?;
        let stages = draft_offline(&plan, &self.config().settings()?.job.name, stored)?;
        reconcile(stored, stages, &plan.graph.dropped, &plan.graph.renamed)
    }
}

impl Manifest {
    fn read(file: &Path) -> Result<Self> {
        const REMEDY: &str = "give the path of a file that `Job::write_manifest` or `Job::fetch_manifest` wrote";
        let mut bytes = Vec::new();
        let read = std::fs::File::open(file).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| {
            Error::new(ErrorKind::Storage, format_args!("could not read {}: {error}", file.display()))
                .with_remedy(REMEDY)
        })?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Self::parse(json, format_args!("the file {}", file.display())).map_err(|error| match error.kind() {
            ErrorKind::Incompatible => error,
            _ => error.with_remedy(format_args!("{REMEDY}, saved as UTF-8")),
        })
    }

    fn write(&self, file: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).expect("a manifest is plain data") + "\n";
        std::fs::write(file, json).map_err(|error| Error::unwritable(file, error))
    }
}

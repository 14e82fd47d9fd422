//! A worker's name, and the directory that it alone uses.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

pub(in crate::runtime) struct Identity {
    pub id: String,
    pub dir: PathBuf,
    /// Held until the process ends, so that replicas which share a volume do not share an identity.
    _lock: File,
}

impl Identity {
    /// Without a configured id, the first free directory is taken, with the id that it has had before.
    pub fn claim(job_dir: &Path, configured: Option<&str>) -> Result<Self> {
        let attempt = |name: String| {
            let dir = job_dir.join(name);
            Self::lock(&dir, configured).map_err(|error| Error::storage(format_args!("use {}", dir.display()), error))
        };
        match configured {
            None => (0..).find_map(|number| attempt(format!("worker-{number}")).transpose()).expect("one is free"),
            Some(id) => attempt(format!("named-{id}"))?.ok_or_else(|| {
                Error::new(ErrorKind::Settings, format_args!("another process is running as worker `{id}`"))
                    .with_remedy("give each worker its own `worker.id`, or leave it unset")
            }),
        }
    }

    /// Whether a path has a name that [`claim`](Self::claim) gives.
    pub fn is_dir_of_one(path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_numbered = name.strip_prefix("worker-").is_some_and(|number| number.parse::<u32>().is_ok());
        path.is_dir() && (is_numbered || name.starts_with("named-"))
    }

    /// Whether a process on this machine is using any of a job's directories.
    pub fn is_any_claimed(job_dir: &Path) -> bool {
        let files =
            fs::read_dir(job_dir).into_iter().flatten().flatten().map(|dir| File::open(dir.path().join("identity")));
        files.flatten().any(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    fn lock(dir: &Path, configured: Option<&str>) -> io::Result<Option<Self>> {
        fs::create_dir_all(dir)?;
        let mut file = File::options().read(true).append(true).create(true).open(dir.join("identity"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let mut id = String::new();
        file.read_to_string(&mut id)?;
        if id.is_empty() {
            id = configured.map_or_else(|| format!("{:016x}", fastrand::u64(..)), str::to_owned);
            file.write_all(id.as_bytes())?;
        }
        Ok(Some(Self { id: configured.map_or(id, str::to_owned), dir: dir.to_owned(), _lock: file }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_on_one_volume_differ_and_a_restart_keeps_its_name() -> Result<()> {
        let volume = tempfile::tempdir().unwrap();
        let (first, second) = (Identity::claim(volume.path(), None)?, Identity::claim(volume.path(), None)?);
        assert!(first.id != second.id && first.dir != second.dir);
        let id = first.id.clone();
        drop(first);
        assert_eq!(Identity::claim(volume.path(), None)?.id, id);

        let _named = Identity::claim(volume.path(), Some("a"))?;
        assert!(Identity::claim(volume.path(), Some("a")).is_err_and(|error| error.kind() == ErrorKind::Settings));
        Ok(())
    }
}

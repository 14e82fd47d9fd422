//! Every stored format, as one small job has written it: each version's files must open, and damage must be noticed.

mod fuzz;
mod golden;
mod job;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::memory_log::TopicImage;

/// All that the job has stored.
#[derive(Clone)]
struct Stored {
    topics: BTreeMap<String, TopicImage>,
    /// By their paths within `state.dir`: the worker's snapshots, and whatever else the job was told to write there.
    files: BTreeMap<PathBuf, Vec<u8>>,
}

const TOPICS: &str = "topics";

fn golden_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden")
}

impl Stored {
    /// That of each version.
    fn golden() -> Vec<Self> {
        let versions: BTreeSet<_> =
            fs::read_dir(golden_dir()).unwrap().map(|version| version.unwrap().path()).collect();
        assert!(!versions.is_empty());
        versions.iter().map(|version| Self::read(version)).collect()
    }

    fn read(dir: &Path) -> Self {
        let (topics, files): (BTreeMap<_, _>, _) =
            read_files(dir).into_iter().partition(|(path, _)| path.starts_with(TOPICS));
        let parse = |(path, json): (PathBuf, Vec<u8>)| {
            (path.file_stem().unwrap().to_str().unwrap().to_owned(), serde_json::from_slice(&json).unwrap())
        };
        Self { topics: topics.into_iter().map(parse).collect(), files }
    }

    fn write(&self, dir: &Path) {
        let file = |(name, topic)| (PathBuf::from(format!("{name}.json")), serde_json::to_vec_pretty(topic).unwrap());
        write_files(&self.topics.iter().map(file).collect(), &dir.join(TOPICS));
        write_files(&self.files, dir);
    }

    fn without(mut self, dir: &str) -> Self {
        self.files.retain(|path, _| !path.starts_with(dir));
        self
    }
}

fn read_files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut unread) = (BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(path) = unread.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => unread.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => drop(files.insert(path.strip_prefix(dir).unwrap().to_owned(), fs::read(&path).unwrap())),
        }
    }
    files
}

fn write_files(files: &BTreeMap<PathBuf, Vec<u8>>, dir: &Path) {
    for (path, bytes) in files {
        fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
        fs::write(dir.join(path), bytes).unwrap();
    }
}

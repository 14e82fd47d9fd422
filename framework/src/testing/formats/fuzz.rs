//! Damages one stored thing at a time, and runs the real job on the rest. `FUZZ_SEEDS` sets how often.
//!
//! Where a checksum guards the bytes, the job must stop or be right. Where the checksum is forged, or there is only the
//! log's own, it must just not panic or take much memory.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fastrand::Rng;

use super::Stored;
use super::job::{EXPORT, MANIFEST, NAME, OUTPUT, REMOTE, Run, SAVEPOINT};
use crate::testing::memory_log::MessageImage;
use crate::{Result, Savepoint};

/// Far above what a sound run allocates in all, and below what a damaged length would ask for.
const MOST_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Right,
    RightOrStop,
    NoPanic,
}

fn fuzz(expected: Expected, case: impl Fn(Stored, &mut Rng) -> Result<Vec<String>>) {
    let (golden, mut stops) = (Stored::golden(), 0);
    for seed in 0..std::env::var("FUZZ_SEEDS").map_or(100, |count| count.parse().unwrap()) {
        let (stored, before) = (golden[seed % golden.len()].clone(), allocated());
        let outcome = catch_unwind(AssertUnwindSafe(|| case(stored, &mut Rng::with_seed(seed as u64))));
        match outcome.unwrap_or_else(|_| panic!("seed {seed} panicked")) {
            Ok(output) => assert!(expected == Expected::NoPanic || output == OUTPUT, "seed {seed}: {output:?}"),
            Err(error) => {
                let is_explained = error.remedy().is_some() && !error.cause().contains("panicked");
                assert!(expected != Expected::Right && is_explained, "seed {seed}: {error}");
                stops += 1;
            }
        }
        assert!(allocated() - before < MOST_BYTES, "seed {seed} allocated {} bytes", allocated() - before);
    }
    assert!(expected == Expected::Right || stops > 0, "no damage was noticed");
}

fn allocated() -> usize {
    #[cfg(feature = "jemalloc")]
    return tikv_jemalloc_ctl::thread::allocatedp::read().unwrap().get() as usize;
    #[cfg(not(feature = "jemalloc"))]
    0
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let run = at..bytes.len().min(at + random.usize(1..10));
    match random.u8(..7) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2 => drop(bytes.drain(run)),
        3 => bytes[run].fill(0xFF),
        4 => bytes[run].fill(0),
        _ => bytes[run].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

impl Stored {
    fn messages(&mut self, topic: &str, random: &mut Rng) -> &mut Vec<MessageImage> {
        let topics = self.topics.iter_mut().filter(|(name, _)| name.contains(topic));
        &mut random.choice(topics.flat_map(|(_, topic)| &mut topic.partitions).collect::<Vec<_>>()).unwrap().messages
    }

    fn message(&mut self, topic: &str, random: &mut Rng) -> &mut MessageImage {
        let messages = self.messages(topic, random);
        random.choice(messages).unwrap()
    }

    fn file(&mut self, under: &str, random: &mut Rng) -> (&Path, &mut Vec<u8>) {
        let files = self.files.iter_mut().filter(|(path, _)| path.starts_with(under));
        random.choice(files.map(|(path, bytes)| (&**path, bytes)).collect::<Vec<_>>()).unwrap()
    }

    fn run(&self) -> Result<Vec<String>> {
        Run::on(self, NAME)?.finish()
    }

    fn run_from_savepoint(&self) -> Result<Vec<String>> {
        let mut run = Run::on(self, "heir")?;
        Savepoint::open(run.dir.join(SAVEPOINT))?.export(std::io::sink())?;
        run.test.job().start_from(run.dir.join(SAVEPOINT))?;
        run.finish()
    }
}

impl MessageImage {
    fn damage(&mut self, random: &mut Rng) {
        let part = if random.u8(..5) == 0 { &mut self.key } else { &mut self.value };
        damage(&mut part.as_mut().unwrap().0, random);
    }
}

#[test]
fn journal_frames() {
    fuzz(Expected::RightOrStop, |stored, random| {
        let mut stored = if random.bool() { stored.without(NAME) } else { stored };
        match random.u8(..4) {
            0 => {
                let messages = stored.messages("journal", random);
                messages.remove(random.usize(..messages.len()));
            }
            _ => stored.message("journal", random).damage(random),
        }
        stored.run()
    });
}

#[test]
fn journal_headers_and_rows_behind_a_forged_checksum() {
    fuzz(Expected::NoPanic, |mut stored, random| {
        let frame = &mut stored.message("journal", random).value.as_mut().unwrap().0;
        let mut payload = frame.split_off(25);
        damage(&mut payload, random);
        frame.extend(payload);
        let checksum = crc32fast::hash(&frame[5..]);
        frame[1..5].copy_from_slice(&checksum.to_be_bytes());
        stored.without(NAME).run()
    });
}

#[test]
fn shuffle_packs() {
    fuzz(Expected::NoPanic, |mut stored, random| {
        stored.message("shuffle", random).damage(random);
        stored.run()
    });
}

#[test]
fn pointers_and_their_notes() {
    fuzz(Expected::RightOrStop, |mut stored, random| {
        let partitions = stored.topics.values_mut().flat_map(|topic| &mut topic.partitions);
        let (offset, note) =
            random.choice(partitions.filter_map(|it| it.committed.as_mut()).collect::<Vec<_>>()).unwrap();
        if random.u8(..4) == 0 {
            *offset = random.u64(..2 * *offset + 2);
        } else {
            let mut bytes = std::mem::take(note).into_bytes();
            damage(&mut bytes, random);
            *note = String::from_utf8_lossy(&bytes).into();
        }
        if random.bool() { stored.without(NAME).run() } else { stored.run() }
    });
}

#[test]
fn manifests() {
    fuzz(Expected::RightOrStop, |mut stored, random| {
        stored.messages("control", random)[0].damage(random);
        stored.run()
    });
}

#[test]
fn local_snapshots_and_their_labels() {
    fuzz(Expected::Right, |mut stored, random| {
        damage(stored.file(NAME, random).1, random);
        stored.run()
    });
}

#[test]
fn remote_snapshots_and_their_indexes() {
    fuzz(Expected::Right, |mut stored, random| {
        damage(stored.file(REMOTE, random).1, random);
        Run::on(&stored.without(NAME), NAME)?.with_remote_snapshots()?.finish()
    });
}

#[test]
fn savepoints() {
    fuzz(Expected::RightOrStop, |mut stored, random| {
        damage(stored.file(SAVEPOINT, random).1, random);
        stored.run_from_savepoint()
    });
}

#[test]
fn savepoints_behind_forged_checksums() {
    fuzz(Expected::NoPanic, |mut stored, random| {
        let figures = |file: &[u8]| format!("\"bytes\": {},\n      \"crc32\": {}", file.len(), crc32fast::hash(file));
        let (_, file) = stored.file(SAVEPOINT, random);
        let before = figures(file);
        damage(file, random);
        let after = figures(file);
        let index = stored.files.get_mut(&Path::new(SAVEPOINT).join("savepoint.json")).unwrap();
        *index = String::from_utf8_lossy(index).replace(&before, &after).into();
        let checksum = format!("{:08x}", crc32fast::hash(index));
        stored.files.insert(Path::new(SAVEPOINT).join("savepoint.crc32"), checksum.into());
        stored.run_from_savepoint()
    });
}

#[test]
fn exports_and_manifest_files() {
    fuzz(Expected::NoPanic, |mut stored, random| {
        damage(stored.file(if random.bool() { EXPORT } else { MANIFEST }, random).1, random);
        let mut run = Run::on(&stored, "heir")?;
        run.test.job().check_against(run.dir.join(MANIFEST))?;
        run.test.job().seed(run.dir.join(EXPORT))?;
        run.finish()
    });
}

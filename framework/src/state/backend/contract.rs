//! What every backend must do.

use std::collections::BTreeMap;
use std::path::Path;

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn open<B: Backend>(dir: &Path, snapshot: Option<&Path>) -> Result<B> {
    B::open(BackendOptions { dir, snapshot, write_memory: 1 << 20, direct_reads: false })
}

fn random_key(random: &mut fastrand::Rng) -> Vec<u8> {
    (0..random.usize(..5)).map(|_| [0, 1, b'a', 0xFF][random.usize(..4)]).collect()
}

fn write_some(backend: &impl Backend, model: &mut Model, random: &mut fastrand::Rng) {
    let mut change = || (random_key(random), (random.u8(..3) > 0).then(|| vec![random.u8(..); random.usize(..40)]));
    let changes: BTreeMap<_, _> = (0..30).map(|_| change()).collect();
    backend.write(&changes.iter().map(|(key, value)| (&key[..], value.as_deref())).collect::<Vec<_>>()).unwrap();
    for (key, value) in changes {
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
    }
}

fn scan(backend: &impl Backend, start: &[u8], end: &[u8], from: Direction, most: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut rows = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        rows.push((key.to_vec(), value.to_vec()));
        rows.len() < most
    };
    backend.scan(start, end, from, &mut visit).unwrap();
    rows
}

fn all_rows(backend: &impl Backend) -> Model {
    scan(backend, &[], &[0xFF; 8], Direction::Forward, usize::MAX).into_iter().collect()
}

fn answers_like_an_ordered_map<B: Backend>() {
    let dir = tempfile::tempdir().unwrap();
    let (backend, mut model) = (open::<B>(dir.path(), None).unwrap(), Model::new());
    let random = &mut fastrand::Rng::with_seed(1);
    for round in 0..200 {
        write_some(&backend, &mut model, random);
        if round % 20 == 0 {
            backend.flush().unwrap();
            assert!(backend.bytes() > 0);
        }
        let keys: Vec<_> = (0..8).map(|_| random_key(random)).collect();
        let mut values = vec![None; keys.len()];
        let borrowed: Vec<_> = keys.iter().map(Vec::as_slice).collect();
        backend.get(&borrowed, &mut |position, value| values[position] = Some(value.to_vec())).unwrap();
        assert_eq!(values, keys.iter().map(|key| model.get(key).cloned()).collect::<Vec<_>>());

        let (start, end, most) = (random_key(random), random_key(random), random.usize(1..50));
        let inside = || model.clone().into_iter().filter(|(key, _)| (&start..&end).contains(&key));
        assert_eq!(scan(&backend, &start, &end, Direction::Forward, most), Vec::from_iter(inside().take(most)));
        assert_eq!(scan(&backend, &start, &end, Direction::Backward, most), Vec::from_iter(inside().rev().take(most)));
    }
}

fn starts_from_its_snapshot_and_nothing_else<B: Backend>() {
    let dir = tempfile::tempdir().unwrap();
    let (live, snapshot) = (dir.path().join("live"), dir.path().join("snapshot"));
    let (mut backend, mut model) = (open::<B>(&live, None).unwrap(), Model::new());
    let random = &mut fastrand::Rng::with_seed(2);
    write_some(&backend, &mut model, random);
    backend.snapshot(&snapshot).unwrap();
    for _ in 0..2 {
        for _ in 0..12 {
            write_some(&backend, &mut Model::new(), random);
            backend.flush().unwrap();
        }
        drop(backend);
        backend = open(&live, Some(&snapshot)).unwrap();
        assert_eq!(all_rows(&backend), model);
    }
    drop(backend);
    assert_eq!(all_rows(&open::<B>(&live, None).unwrap()), Model::new());
}

fn refuses_a_snapshot_with_no_files<B: Backend>() {
    let dir = tempfile::tempdir().unwrap();
    let [live, empty, missing] = ["live", "empty", "missing"].map(|name| dir.path().join(name));
    std::fs::create_dir(&empty).unwrap();
    assert!(open::<B>(&live, Some(&empty)).is_err());
    assert!(open::<B>(&live, Some(&missing)).is_err());
}

#[test]
fn a_damaged_table_calls_for_an_empty_disk() {
    let dir = tempfile::tempdir().unwrap();
    let backend = open::<RocksBackend>(dir.path(), None).unwrap();
    backend.write(&[(b"key", Some(b"value"))]).and_then(|()| backend.flush()).unwrap();
    let mut files = std::fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().path());
    let table = files.find(|file| file.extension().is_some_and(|it| it == "sst")).unwrap();
    let mut bytes = std::fs::read(&table).unwrap();
    bytes[4] ^= 1;
    std::fs::write(table, bytes).unwrap();
    let error = backend.get(&[b"key"], &mut |_, _| {}).unwrap_err();
    assert!(error.remedy().unwrap().starts_with("empty `state.dir`"), "{error}");
}

macro_rules! contract {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn in_memory() {
                super::$test::<super::MemoryBackend>();
            }

            #[test]
            fn on_rocksdb() {
                super::$test::<super::RocksBackend>();
            }
        }
    )*};
}

contract!(answers_like_an_ordered_map, starts_from_its_snapshot_and_nothing_else, refuses_a_snapshot_with_no_files);

mod faulty;
mod growth;
mod site;
mod standby;

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use faulty::{Gate, Request};
use parking_lot::Mutex;
use site::{Site, size_of};

use super::Index;
use crate::testing::Fault;
use crate::testing::inline_worker::InlineWorker;
use crate::{Config, ErrorKind, Result};

const MINUTE: Duration = Duration::from_secs(60);

/// Takes a snapshot for each of several ranges of new keys, so that later ones share the files of earlier ones.
fn grow(site: &Site, worker: &mut InlineWorker, rounds: std::ops::Range<u32>) -> Result<()> {
    rounds.into_iter().try_for_each(|round| site.feed(worker, round * 10..round * 10 + 12))
}

/// Checks that the store holds two snapshots, all of their pieces, and no other piece.
#[track_caller]
fn assert_tidy(site: &Site) {
    let indexes =
        site.objects("snapshots").into_iter().map(|path| Index::from_bytes(&fs::read(path).unwrap()).unwrap());
    let indexes: Vec<_> = indexes.collect();
    let needed: BTreeSet<_> = indexes.iter().flat_map(Index::pieces).map(|piece| piece.to_string()).collect();
    let stored = site.objects("pieces").into_iter().map(|path| path.file_name().unwrap().display().to_string());
    assert_eq!((indexes.len(), stored.collect()), (2, needed));
}

/// A gate that lets everything through, and counts the bytes that are written.
fn meter() -> (Gate, Arc<AtomicUsize>) {
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    let gate = move |request| {
        if let Request::Put { bytes } = request {
            counted.fetch_add(bytes, Relaxed);
        }
        true
    };
    (Arc::new(gate), sent)
}

#[test]
fn an_upload_follows_the_change_and_not_the_state() -> Result<()> {
    let (site, (gate, sent)) = (Site::new(&[]), meter());
    site.feed(&mut site.start_behind("a", gate.clone()), 0..6_000)?;
    assert!(sent.swap(0, Relaxed) > 6_000_000);
    // The second worker has its files from a download, and the third from its own disk.
    site.lose("a");
    for _ in 0..2 {
        site.feed(&mut site.start_behind("b", gate.clone()), 0..10)?;
        assert!((10_000..100_000).contains(&sent.swap(0, Relaxed)));
    }
    assert!(site.journal().1 < 100_000);
    site.lose("b");
    site.assert_exact(&mut site.start("c"));
    Ok(())
}

#[test]
fn zombie_in_object_store() -> Result<()> {
    // A freezes at each request of one upload and its clean-up in turn.
    for frozen_at in 0.. {
        let (site, countdown) = (Arc::new(Site::new(&[])), Arc::new(AtomicUsize::new(usize::MAX)));
        let (shared, left) = (site.clone(), countdown.clone());
        let take_over = move || {
            shared.log.expire("job-a");
            grow(&shared, &mut shared.start("b"), 4..8).unwrap();
        };
        let gate = move |_| {
            if left.fetch_sub(1, Relaxed) == 0 {
                std::thread::scope(|threads| drop(threads.spawn(&take_over)));
            }
            true
        };
        let mut zombie = site.start_behind("a", Arc::new(gate));
        grow(&site, &mut zombie, 0..3)?;
        countdown.store(frozen_at, Relaxed);
        grow(&site, &mut zombie, 3..4)?;
        if countdown.load(Relaxed) <= frozen_at {
            assert!(frozen_at > 10);
            break;
        }
        drop(zombie);
        site.lose("a");
        site.lose("b");
        assert!(site.journal().0 > 0);
        site.assert_exact(&mut site.start("c"));
    }
    Ok(())
}

#[test]
fn failed_checkpoint_deletes_shared_files() -> Result<()> {
    for seed in 0..4 {
        let (site, mut random) = (Site::new(&[]), fastrand::Rng::with_seed(seed));
        let dice = Mutex::new(random.fork());
        let flaky: Gate = Arc::new(move |request| request == Request::Get || dice.lock().u8(..25) > 0);
        for life in 0..5 {
            let mut worker = site.start_behind("a", flaky.clone());
            for round in life * 4..life * 4 + 4 {
                let faults = [Fault::Abort, Fault::UnknownAborted, Fault::UnknownCommitted];
                site.log.fail_next(faults[random.usize(..faults.len())]);
                grow(&site, &mut worker, round..round + 1)?;
                site.wait(MINUTE);
            }
            drop(worker);
            site.lose("a");
        }
        let mut worker = site.start("a");
        grow(&site, &mut worker, 0..2)?;
        assert_tidy(&site);

        // The older of the retained snapshots restores too.
        drop(worker);
        site.lose("a");
        fs::remove_file(site.objects("snapshots").pop().unwrap()).unwrap();
        site.assert_exact(&mut site.start("b"));
    }
    Ok(())
}

#[test]
fn damage_to_any_object_gives_a_fallback_or_a_stop() -> Result<()> {
    let site = Site::new(&[]);
    grow(&site, &mut site.start("a"), 0..4)?;
    site.lose("a");
    let (mut stops, mut fallbacks) = (0, 0);
    for (turn, victim) in [site.objects("snapshots"), site.objects("pieces")].concat().iter().enumerate() {
        let (intact, mut random) = (fs::read(victim).unwrap(), fastrand::Rng::with_seed(turn as u64));
        let (mut flipped, at) = (intact.clone(), random.usize(..intact.len()));
        flipped[at] ^= random.u8(1..);
        for damaged in [None, Some(&intact[..at]), Some(&flipped)] {
            damaged.map_or_else(|| fs::remove_file(victim), |bytes| fs::write(victim, bytes)).unwrap();
            // It may not write, so the store stays as it is.
            let mut worker = site.start_behind("b", Arc::new(|it| matches!(it, Request::Get | Request::List)));
            match worker.settle() {
                Ok(()) => {
                    fallbacks += 1;
                    site.assert_exact(&mut worker);
                }
                Err(error) => {
                    stops += 1;
                    assert!(error.kind() == ErrorKind::DataLoss && error.cause().contains("pieces/"), "{error}");
                }
            }
            drop(worker);
            site.lose("b");
            fs::write(victim, &intact).unwrap();
        }
    }
    assert!(stops > 0 && fallbacks > 0);
    Ok(())
}

#[test]
fn a_piece_that_goes_missing_is_uploaded_again() -> Result<()> {
    let site = Site::new(&[]);
    let mut worker = site.start("a");
    grow(&site, &mut worker, 0..3)?;
    fs::remove_dir_all(site.store().join("job")).unwrap();
    grow(&site, &mut worker, 3..4)?;
    drop(worker);
    site.lose("a");
    site.assert_exact(&mut site.start("b"));
    Ok(())
}

#[test]
fn clean_up_starves_checkpoints() -> Result<()> {
    let site = Site::new(&[]);
    let neighbour = site.store().join("job-2/read-0/id/pieces/000000000001-0000000000000001-0000000000000001");
    fs::create_dir_all(neighbour.parent().unwrap()).and_then(|()| fs::write(&neighbour, "theirs")).unwrap();

    // The first clean-up is cut short, and every later delete is refused.
    let deletes = Arc::new(AtomicUsize::new(0));
    let counted = deletes.clone();
    let mut worker =
        site.start_behind("a", Arc::new(move |it| it != Request::Delete || counted.fetch_add(1, Relaxed) < 1));
    grow(&site, &mut worker, 0..20)?;
    site.assert_output();
    assert!(site.objects("snapshots").len() >= 19 && site.journal().1 < 30_000);
    assert!((2..12).contains(&deletes.load(Relaxed)), "failures back off");
    drop(worker);

    // Each object vanishes just before it is deleted.
    let (vanishing, first) = (site.objects("snapshots"), AtomicBool::new(true));
    let vanish = move |request| {
        if request == Request::Delete && first.swap(false, Relaxed) {
            vanishing[..10].iter().for_each(|path| fs::remove_file(path).unwrap());
        }
        true
    };
    let mut worker = site.start_behind("a", Arc::new(vanish));
    site.assert_exact(&mut worker);
    assert_tidy(&site);
    assert!(neighbour.exists());
    Ok(())
}

#[test]
fn sweeps_take_over_while_the_store_is_down() -> Result<()> {
    let (site, is_up) = (Site::new(&[("checkpoints.sweep_after", "50kB")]), Arc::new(AtomicBool::new(true)));
    let switch = is_up.clone();
    let gate: Gate = Arc::new(move |_| switch.load(Relaxed));
    let mut worker = site.start_behind("a", gate.clone());
    grow(&site, &mut worker, 0..3)?;
    is_up.store(false, Relaxed);
    (0..40).try_for_each(|_| site.feed(&mut worker, 0..10))?;
    assert!(site.journal().1 < 200_000);
    drop(worker);
    site.lose("a");
    site.assert_exact(&mut site.start_behind("b", gate));
    Ok(())
}

#[test]
fn the_setting_can_be_dropped_only_while_the_disk_is_kept() -> Result<()> {
    let site = Site::new(&[]);
    grow(&site, &mut site.start("a"), 0..4)?;
    let without = |worker| InlineWorker::start(site.deploy(worker, None, |it| it.checkpoints.snapshots = None));
    site.log.expire("job-a");
    for offsets_expired in [false, true] {
        if offsets_expired {
            site.log.delete_offsets("job");
        }
        let error = without("b")?.settle().unwrap_err();
        assert!(error.kind() == ErrorKind::DataLoss && error.cause().contains("is not set"), "{error}");
        site.lose("b");
    }
    grow(&site, &mut without("a")?, 0..10)?;
    site.lose("a");
    site.assert_exact(&mut without("b")?);
    Ok(())
}

#[test]
fn bad_settings_are_refused() {
    let keys = "s3.access_key_id = 'id'\ns3.secret_access_key = 'hush'";
    let cases = [
        ("gs://bucket", String::new(), "s3://BUCKET"),
        ("s3:/bucket", String::new(), "s3://BUCKET"),
        ("s3://", String::new(), "s3://BUCKET"),
        ("", String::new(), "s3://BUCKET"),
        ("s3://bucket", String::new(), "credentials"),
        ("S3://bucket/a/b", "s3.secret_access_key = 'hush'".into(), "credentials"),
        ("s3://bucket", format!("{keys}\ns3.endpoint = '127.0.0.1:1'"), "s3.endpoint"),
        ("s3://bucket", format!("{keys}\ns3.session_token = \"hush\\n\""), "line break"),
        ("dir", "checkpoints.keep_snapshots = 0".into(), "keep_snapshots"),
    ];
    for (place, more, word) in cases {
        let config = Config::from_toml(&format!("job.name = 'a'\ncheckpoints.snapshots = '{place}'\n{more}")).unwrap();
        let message = config.settings().unwrap_err().to_string();
        assert!(message.contains(word) && !message.contains("hush"), "{message}");
    }
}

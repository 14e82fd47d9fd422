//! Workers and brokers stop, crash and come back.

use std::path::Path;
use std::time::{Duration, SystemTime};

use tidegate_integration_tests::{Broker, Message, eventually};

use crate::fixture::{BULKY, Fixture, TINY_MEMORY, numbered};

#[test]
fn sigterm_commits_and_exits_cleanly() {
    let job = Fixture::new("sigterm", 2);
    let mut worker = job.worker();
    job.under_load(100, || {
        job.await_share(worker.start());
        worker.terminate();
        let ends = job.broker.end_offsets(&job.output);
        eventually("no transaction is open", || job.broker.stable_offsets(&job.output) >= ends);
        assert!(!worker.log().contains("ERROR"));
    });
    job.assert_exact(worker.start());
}

#[test]
fn a_broker_is_waited_for_at_the_start_and_through_outages() {
    let broker = Broker::stopped(&[]);
    let job = Fixture::without_topics(&broker, "waiting");
    let mut worker = job.worker();
    worker.start().await_log("waiting");
    assert!(worker.log().contains(broker.address()));
    worker.terminate();

    broker.restart();
    job.create_topics(2);
    broker.kill();
    worker.start().await_log("waiting");
    broker.restart();
    job.under_load(100, || {
        job.await_share(&mut worker);
        broker.restart();
        job.await_share(&mut worker);
        // Longer than the session timeout, so the worker loses its slots without exiting.
        broker.freeze_for(Duration::from_secs(4));
        job.await_share(&mut worker);
    });
    job.assert_exact(&mut worker);
}

#[test]
fn dirty_disk_trusted() {
    const KEYS: u32 = 6000;
    let job = Fixture::new("dirty-disk", 2);
    let mut worker = job.worker();
    worker.set("worker.id", "only").set("worker.memory", TINY_MEMORY).set("test.padding", BULKY);
    job.send(0..KEYS, KEYS);
    job.assert_exact(worker.start());
    worker.terminate().set("checkpoints.interval", "5s");

    for lose_disk in [false, true] {
        // Restored, so that the files which appear from now on hold new updates.
        job.send(0..10, KEYS);
        job.assert_exact(worker.start());
        let before = newest_table(&worker.state_dir());
        job.send(0..2 * KEYS, KEYS);
        eventually("updates reach the disk", || newest_table(&worker.state_dir()) > before);
        worker.kill();
        assert!(job.read_output().len() < job.read_input().len(), "the kill should come before the last commit");
        if lose_disk {
            worker.wipe();
        }
        job.assert_exact(worker.start());
        worker.terminate();
    }
}

/// When RocksDB last wrote a table file under `path`.
fn newest_table(path: &Path) -> Option<SystemTime> {
    match path.read_dir() {
        Ok(entries) => entries.filter_map(|entry| newest_table(&entry.ok()?.path())).max(),
        Err(_) if path.extension()? == "sst" => path.metadata().ok()?.modified().ok(),
        Err(_) => None,
    }
}

#[test]
fn restore_never_reaches_the_end() {
    let job = Fixture::new("never-the-end", 2);
    let mut worker = job.worker();
    worker.set("worker.id", "only");

    // Empty, with a start that is not zero.
    job.send(0..50, 10);
    job.broker.delete_records(&job.input);
    job.assert_exact(worker.start());
    // Ending in a commit marker, and then in aborted records.
    for commit in [true, false] {
        worker.kill().wipe();
        job.broker.transact(&job.input, numbered(0..50, 10), commit);
        job.assert_exact(worker.start());
    }
    // The journal too ends in aborted records.
    worker.kill().wipe();
    for journal in job.journals() {
        let junk = |partition| Message { partition: Some(partition), ..Message::new("aborted", "junk") };
        job.broker.transact(&journal, [junk(0), junk(1)], false);
    }
    job.send(0..50, 10);
    job.assert_exact(worker.start());
}

#[test]
fn compaction_gaps_are_not_loss() {
    let job = Fixture::without_topics(Broker::shared(), "gaps");
    let compacted = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    job.broker.create_topic_with(&job.input, 1, &compacted);
    job.broker.create_topic(&job.output, 1);
    job.send(0..5, 5);
    let mut worker = job.worker();
    job.assert_exact(worker.start());
    let mut input = job.read_input();
    worker.terminate();

    // The record at the committed offset, and many after it, give way to later ones with their keys.
    job.send(5..105, 5);
    let mut rolls = 0..;
    eventually("the cleaner has run", || {
        job.broker.produce(&job.input, [Message::new(format!("roll-{:?}", rolls.next()), "segment")]);
        job.read_input().first().is_some_and(|message| message.offset == 100)
    });
    input.extend(job.read_input());
    job.assert_counted(worker.start(), input);
}

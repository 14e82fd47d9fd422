//! Savepoints, bounded runs and resets, each done by a process of its own.

use std::path::Path;

use tidegate_integration_tests::Worker;

use crate::fixture::{BULKY, Fixture, assert_stops};

fn shuffling(job: &Fixture<'_>) -> Worker {
    let mut worker = job.worker();
    worker.set("test.shuffle", "true").set("test.padding", BULKY);
    worker
}

fn command(job: &Fixture<'_>, command: &str, path: &Path) -> Worker {
    let mut process = shuffling(job);
    process.set("test.command", command).set("test.path", path).start();
    process
}

#[track_caller]
fn assert_succeeds(process: &mut Worker) {
    assert!(process.wait().status.success());
}

#[test]
fn a_job_under_load_moves_to_another_name_with_nothing_lost_or_repeated() {
    let old = Fixture::new("saved", 3);
    let new = Fixture { name: "moved".into(), ..Fixture::without_topics(old.broker, "saved") };
    let (mut first, mut second, mut heir) = (shuffling(&old), shuffling(&old), shuffling(&new));
    let dir = heir.state_dir().with_file_name("savepoints");
    old.send(0..300, 300);
    first.start();
    second.set("worker.id", "named").set("worker.session_timeout", "1m").start();
    old.under_load(20, || {
        [&mut first, &mut second].into_iter().for_each(|worker| old.await_share(worker));
        assert_succeeds(&mut command(&old, "savepoint", &dir.join("running")));
        old.await_share(&mut first);
        assert_stops(&mut command(&old, "reset", &dir), &["still has workers"]);

        assert_succeeds(&mut command(&old, "stop", &dir.join("last")));
        [&mut first, &mut second].into_iter().for_each(assert_succeeds);
        assert_stops(first.start(), &["was stopped with a savepoint"]);
        assert_succeeds(&mut command(&new, "start-from", &dir.join("last")));
        new.await_share(heir.start());
    });
    new.send(0..300, 300);
    new.assert_exact(&mut heir);

    assert_succeeds(&mut command(&old, "reset", &dir));
    assert!(!old.broker.topics().iter().any(|topic| topic.starts_with("saved-")));
    assert_eq!(old.broker.group_offsets("saved", &old.input), [None; 3]);
}

#[test]
fn a_bounded_run_commits_all_its_output_and_exits() {
    let job = Fixture::new("backfill", 2);
    job.send(0..500, 20);
    let end = job.broker.end_offsets(&job.input);
    job.send(500..600, 20);
    let mut workers = [shuffling(&job), shuffling(&job)];
    for worker in &mut workers {
        worker.set("sources.read.end", format!("{end:?}")).start();
    }
    workers.iter_mut().for_each(assert_succeeds);
    assert_eq!(job.read_output().len(), 500);
}

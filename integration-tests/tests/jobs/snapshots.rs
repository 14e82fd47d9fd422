//! State comes back from a real S3 server, or is at hand on a standby.

use tidegate_integration_tests::{S3, eventually};

use crate::fixture::{BULKY, Fixture, assert_stops};

#[test]
fn a_lost_disk_is_restored_from_s3() {
    let (s3, job) = (S3::start(), Fixture::new("s3", 1));
    let mut worker = job.worker();
    s3.serve(&mut worker);
    worker.set("worker.id", "a").set("test.padding", BULKY).set("checkpoints.snapshot_after", "1MiB");
    worker.command().env("RUST_LOG", "info,tidegate::runtime::task=debug");
    // Enough state for files of several pieces.
    job.send(0..600, 600);
    worker.start();
    job.under_load(100, || {
        eventually("snapshots have replaced the journal's start", || {
            worker.assert_running();
            worker.log().matches("uploaded").count() >= 4 && job.broker.start_offsets(&job.journals()[0])[0] > 0
        });
        assert!(!worker.log().contains("a clean-up") && !worker.log().contains("tidegate-secret"));
        worker.kill().wipe();
    });

    worker.unset("checkpoints.snapshots").start();
    assert_stops(&mut worker, &["needs a remote snapshot"]);
    s3.serve(&mut worker);
    worker.set("s3.secret_access_key", "wrong").start().await_log("waiting: could not list");
    worker.terminate();

    s3.serve(&mut worker);
    job.send(0..600, 600);
    job.assert_exact(worker.start());
    assert!(worker.log().contains("from=\"remote snapshot\""));
}

#[test]
fn slots_land_on_a_warm_worker() {
    let job = Fixture::new("standby", 2);
    let (mut first, mut second) = (job.worker(), job.worker());
    second.set("worker.standby", "true").set("worker.warm_up", "1m");
    job.under_load(100, || {
        job.await_share(first.start());
        second.start().await_log("warmed up");
        job.await_share(&mut second);
        first.terminate();
        eventually("both tasks start from replicas", || second.log().matches("from=\"standby\"").count() == 2);
    });
    job.assert_exact(&mut second);
}

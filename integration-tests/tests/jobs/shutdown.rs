//! SIGTERM at awkward moments.

use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tidegate_integration_tests::{Api, Fate, Message, Scratch, Worker};

use crate::fixture::{Fixture, PROGRAM, assert_stops};
use crate::trap::{Latch, side_by_side};

#[test]
fn shutdown_never_ends() {
    let cases: [(_, fn(&Fixture<'_>)); 10] = [
        ("term-idle", when_idle),
        ("term-transaction", in_a_transaction),
        ("term-unanswered", in_a_transaction_that_never_ends),
        ("term-restore", in_a_restore),
        ("term-rebalance", in_a_rebalance),
        ("term-no-broker", with_the_broker_down),
        ("term-no-input", after_the_input_is_deleted),
        ("term-stuck", |job| in_a_callback(job, false)),
        ("term-panic", |job| in_a_callback(job, true)),
        ("term-pid-1", as_pid_1),
    ];
    side_by_side(cases, |name, case| {
        let job = Fixture::new(name, 2);
        job.send(0..100, 10);
        case(&job);
    });
}

/// It outlasts the test's patience, so the group becomes empty only if the worker leaves it.
fn with_a_long_session(worker: &mut Worker) -> &mut Worker {
    worker.set("worker.session_timeout", "10m")
}

fn with_a_short_deadline(worker: &mut Worker) -> &mut Worker {
    worker.set("worker.shutdown_timeout", "2s")
}

/// Sends SIGTERM to a worker with a short deadline, and returns its exit code.
#[track_caller]
fn stop_in_time(worker: &mut Worker) -> Option<i32> {
    let started = Instant::now();
    let status = worker.ask_to_stop().wait().status;
    // The deadline, 3 s to close, and room for a busy machine.
    assert!(started.elapsed() < Duration::from_secs(15));
    status.code()
}

#[track_caller]
fn assert_left_cleanly(job: &Fixture<'_>, worker: &mut Worker) {
    assert!(worker.wait().status.success());
    job.broker.delete_group(&job.name);
    assert_next_run_is_exact(job, &mut job.worker());
}

#[track_caller]
fn assert_next_run_is_exact(job: &Fixture<'_>, worker: &mut Worker) {
    job.heal();
    job.send(0..100, 10);
    job.assert_exact(worker.start());
}

fn when_idle(job: &Fixture<'_>) {
    let mut worker = job.worker();
    job.assert_exact(with_a_long_session(&mut worker).start());
    assert_left_cleanly(job, worker.ask_to_stop());
}

fn in_a_transaction(job: &Fixture<'_>) {
    let (mut worker, released) = (job.proxied_worker(), Latch::default());
    let latch = released.clone();
    job.trap(&[Api::END_TXN], move || latch.then_pass()).await_from(with_a_long_session(&mut worker).start());
    worker.ask_to_stop().await_log("stopping");
    released.set();
    assert_left_cleanly(job, &mut worker);
}

fn in_a_transaction_that_never_ends(job: &Fixture<'_>) {
    let mut worker = job.proxied_worker();
    job.trap(&[Api::END_TXN], || Fate::Lose).await_from(with_a_short_deadline(&mut worker).start());
    assert_eq!(stop_in_time(&mut worker), Some(1));
    assert_stops(&mut worker, &["did not commit within 2s"]);
    assert_next_run_is_exact(job, &mut worker);
}

fn in_a_restore(job: &Fixture<'_>) {
    let mut worker = job.proxied_worker();
    job.assert_exact(with_a_long_session(&mut worker).start());
    worker.terminate().wipe();
    // Fetches before it has joined are for the manifest.
    let joined = Latch::default();
    job.intercept(move |api| {
        if api == Api::SYNC_GROUP {
            joined.set();
        }
        if api == Api::FETCH && joined.is_set() { Fate::Lose } else { Fate::Pass }
    });
    worker.start().await_log("gained slots");
    worker.terminate();
    assert!(!worker.log().contains("restored"));
    assert_left_cleanly(job, &mut worker);
}

fn in_a_rebalance(job: &Fixture<'_>) {
    let [mut leaver, mut joiner] = [job.proxied_worker(), job.worker()];
    job.assert_exact(with_a_short_deadline(&mut leaver).start());
    let trap = job.trap(&[Api::SYNC_GROUP], || Fate::Lose);
    joiner.start();
    trap.await_from(&mut leaver);
    assert!(matches!(stop_in_time(&mut leaver), Some(0 | 1)));
    job.send(0..100, 10);
    job.assert_exact(&mut joiner);
}

fn with_the_broker_down(job: &Fixture<'_>) {
    let (mut worker, down) = (job.proxied_worker(), Latch::default());
    job.assert_exact(with_a_short_deadline(&mut worker).start());
    // It goes down when the worker has something to commit.
    let latch = down.clone();
    job.intercept(move |api| {
        if api == Api::ADD_PARTITIONS_TO_TXN {
            latch.set();
        }
        if latch.is_set() { Fate::Cut } else { Fate::Pass }
    });
    job.send(0..100, 10);
    down.await_from(&mut worker);
    assert_eq!(stop_in_time(&mut worker), Some(1));
    assert_next_run_is_exact(job, &mut worker);
}

fn after_the_input_is_deleted(job: &Fixture<'_>) {
    let mut worker = job.worker();
    job.assert_exact(with_a_short_deadline(&mut worker).set("worker.id", "only").start());
    // Or else it might notice, and stop by itself, before the signal.
    worker.freeze();
    job.broker.delete_topic(&job.input);
    worker.ask_to_stop().thaw();
    assert!(matches!(worker.wait().status.code(), Some(0 | 1)));
    assert_stops(worker.start(), &[&job.input]);
}

fn in_a_callback(job: &Fixture<'_>, goes_on_to_panic: bool) {
    let (mut worker, dir) = (job.worker(), Scratch::default());
    let fuse = dir.path().join("lit");
    job.broker.produce(&job.input, [Message::new("key-0", "panic")]);
    if goes_on_to_panic {
        worker.set("test.fuse", &fuse).start().await_log("the callback is stuck");
        worker.ask_to_stop().await_log("stopping");
        std::fs::write(&fuse, "").unwrap();
        assert_stops(&mut worker, &["the ledger is on fire"]);
    } else {
        with_a_short_deadline(&mut worker).set("test.fuse", &fuse).start().await_log("the callback is stuck");
        assert_eq!(stop_in_time(&mut worker), Some(1));
    }
    assert_next_run_is_exact(job, worker.unset("test.fuse").set("test.mended", "true"));
}

/// A container's first process gets no default action for a signal.
fn as_pid_1(job: &Fixture<'_>) {
    const NAMESPACE: [&str; 4] = ["--map-root-user", "--pid", "--fork", "--kill-child"];
    if !Command::new("unshare").args(NAMESPACE).arg("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("PID 1 is not tested, as this system allows no PID namespace");
    }
    let mut worker = job.worker_running("unshare");
    worker.command().args(NAMESPACE).arg(PROGRAM);
    job.assert_exact(with_a_long_session(&mut worker).start());
    assert!(job.broker.read_committed(&job.output)[0].text().1.ends_with("@1"));

    let child = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", worker.pid())).unwrap();
    kill_process(Pid::from_raw(child.trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert_left_cleanly(job, &mut worker);
}

//! Transactions that are cut short, unanswered, delayed or abandoned.

use std::time::{Duration, Instant};

use tidegate_integration_tests::{Api, Fate, Worker, eventually};

use crate::fixture::Fixture;
use crate::trap::{Latch, side_by_side};

const TRANSACTION_TIMEOUT: &str = "kafka.producer.transaction_timeout_ms";

/// A worker with some committed state, whose transactions time out soon.
fn settled_worker(job: &Fixture<'_>) -> Worker {
    let mut worker = job.proxied_worker();
    job.send(0..100, 10);
    job.assert_exact(worker.set("worker.id", "only").set(TRANSACTION_TIMEOUT, "3000").start());
    worker
}

fn has_open_transaction(job: &Fixture<'_>) -> bool {
    let ends = job.broker.end_offsets(&job.output);
    job.broker.stable_offsets(&job.output).iter().zip(&ends).any(|(stable, end)| stable < end)
}

#[test]
fn crash_between_checkpoint_and_commit() {
    let steps = [
        ("crash-sealed", (Api::ADD_PARTITIONS_TO_TXN, Fate::Lose)),
        ("crash-begun", (Api::PRODUCE, Fate::Lose)),
        ("crash-written", (Api::ADD_OFFSETS_TO_TXN, Fate::Lose)),
        ("crash-offsets-sent", (Api::TXN_OFFSET_COMMIT, Fate::LoseAnswer)),
        ("crash-commit-sent", (Api::END_TXN, Fate::Lose)),
        ("crash-committed", (Api::END_TXN, Fate::LoseAnswer)),
    ];
    side_by_side(steps, |name, (api, fate)| {
        let job = Fixture::new(name, 2);
        let mut worker = settled_worker(&job);
        for waits_for_the_timeout in [false, true] {
            let (before, trap) = (job.read_output().len(), job.trap(&[api], move || fate));
            job.send(0..100, 10);
            trap.await_from(&mut worker);
            if (api, fate) == (Api::END_TXN, Fate::LoseAnswer) {
                job.await_output(&mut worker, before + 1);
                worker.kill();
            } else {
                worker.kill();
                assert_eq!(job.read_output().len(), before);
            }
            job.heal();
            if waits_for_the_timeout {
                eventually("the broker ends the transaction", || !has_open_transaction(&job));
            }
            job.assert_exact(worker.wipe().start());
        }
    });
}

#[test]
fn commit_outcome_unknown() {
    type Case = fn(&Fixture<'_>, &mut Worker);
    let cases: [(_, Case); 2] =
        [("unknown-unanswered", lose_a_commits_answers), ("unknown-delayed", delay_a_commit_into_the_next_transaction)];
    side_by_side(cases, |name, case| {
        let job = Fixture::new(name, 2);
        let mut worker = settled_worker(&job);
        job.under_load(10, || case(&job, &mut worker));
        job.assert_exact(&mut worker);
    });
}

fn lose_a_commits_answers(job: &Fixture<'_>, worker: &mut Worker) {
    let (lost, replaced) = (Latch::default(), Latch::default());
    let latch = replaced.clone();
    job.intercept(move |api| {
        if api == Api::END_TXN && !latch.is_set() {
            lost.set();
            return Fate::LoseAnswer;
        }
        if api == Api::INIT_PRODUCER_ID && lost.is_set() {
            latch.set();
        }
        Fate::Pass
    });
    replaced.await_from(worker);
    worker.await_log("outcome is unknown");
    job.await_share(worker);
}

/// If the old commit decided the next transaction, that one's output would be committed without its offsets.
fn delay_a_commit_into_the_next_transaction(job: &Fixture<'_>, worker: &mut Worker) {
    let (held, next_is_written) = (Latch::default(), Latch::default());
    let latch = next_is_written.clone();
    job.intercept(move |api| match api {
        Api::END_TXN if held.set() => latch.then_pass(),
        Api::ADD_OFFSETS_TO_TXN if held.is_set() => {
            latch.set();
            Fate::Lose
        }
        _ => Fate::Pass,
    });
    next_is_written.await_from(worker);
    // Time for the old commit to do its harm.
    std::thread::sleep(Duration::from_secs(1));
    worker.kill().wipe();
    job.heal();
    worker.start();
}

/// A worker that waits there hears of no rebalance, and so holds up its whole group.
#[test]
fn an_outage_while_offsets_are_sent_does_not_hang_the_worker() {
    let (job, down) = (Fixture::new("offsets-outage", 2), Latch::default());
    let mut worker = settled_worker(&job);
    job.intercept(move |api| {
        if api == Api::TXN_OFFSET_COMMIT {
            down.set();
        }
        if down.is_set() { Fate::Cut } else { Fate::Pass }
    });
    job.send(0..100, 10);
    worker.await_log("lost all slots");
    job.heal();
    job.assert_exact(&mut worker);
}

#[test]
fn open_transaction_blocks_readers_only_until_fewer_workers_restart() {
    let job = Fixture::new("abandoned", 4);
    let mut workers = [job.proxied_worker(), job.proxied_worker()];
    // Longer than the test waits, so only a successor can end the transactions.
    workers.iter_mut().for_each(|worker| _ = worker.set(TRANSACTION_TIMEOUT, "600000").start());
    job.under_load(100, || {
        workers.iter_mut().for_each(|worker| job.await_share(worker));
        job.trap(&[Api::END_TXN], || Fate::Lose).await_from(&mut workers[0]);
        eventually("a transaction stays open", || has_open_transaction(&job));
        workers.iter_mut().for_each(|worker| _ = worker.kill());
    });

    let (ends, mut successor, started) = (job.broker.end_offsets(&job.output), job.worker(), Instant::now());
    successor.start();
    eventually("readers get past the abandoned transactions", || {
        job.broker.stable_offsets(&job.output).iter().zip(&ends).all(|(stable, end)| stable >= end)
    });
    // It takes the session timeout and about a second. The rest is room for a busy machine.
    assert!(started.elapsed() < Duration::from_secs(30));
    successor.await_log("ending an earlier owner's transaction");
    job.assert_exact(&mut successor);
}

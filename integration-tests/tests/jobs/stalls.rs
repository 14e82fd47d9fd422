//! Partitions that stop being fetched.

use std::time::{Duration, Instant};

use tidegate_integration_tests::{Api, Fate, Message};

use crate::fixture::Fixture;
use crate::trap::{Latch, side_by_side};

#[test]
fn one_partition_stops() {
    let cases: [(_, fn(&Fixture<'_>)); 3] = [
        ("stops-cut", cut_connections_and_rebalance),
        ("stops-unfetched", |job| stall(job, &[Api::FETCH], "has a lag of 1")),
        ("stops-unreachable", |job| stall(job, &[Api::FETCH, Api::LIST_OFFSETS], "its leader does not answer")),
    ];
    side_by_side(cases, |name, case| case(&Fixture::new(name, 6)));
}

fn cut_connections_and_rebalance(job: &Fixture<'_>) {
    let [mut stayer, mut visitor] = [job.proxied_worker(), job.proxied_worker()];
    for worker in [&mut stayer, &mut visitor] {
        worker.set("test.delay", "1ms").set("worker.shutdown_timeout", "2s");
    }
    job.under_load(100, || {
        job.await_share(stayer.start());
        job.intercept(|_| if fastrand::u8(..50) == 0 { Fate::Cut } else { Fate::Pass });
        for _ in 0..2 {
            visitor.start().await_log("gained slots");
            std::thread::sleep(Duration::from_millis(fastrand::u64(..1500)));
            visitor.ask_to_stop().wait();
        }
        job.heal();
    });
    job.assert_exact(&mut stayer);
}

fn stall(job: &Fixture<'_>, held: &[Api], reason: &str) {
    let (mut worker, healed) = (job.proxied_worker(), Latch::default());
    job.send(0..100, 100);
    job.assert_exact(worker.start());
    let latch = healed.clone();
    job.trap(held, move || latch.then_pass()).await_from(&mut worker);
    // The fetch that was under way must not get the record.
    std::thread::sleep(Duration::from_secs(1));
    let is_in_first = |message: &Message| message.partition == Some(0);
    let again = job.read_input().into_iter().find(is_in_first).expect("a record in the first partition");
    job.broker.produce(&job.input, [Message { timestamp: None, ..again }]);

    let started = Instant::now();
    worker.await_log(&format!("topic `{}`, partition 0 has made no progress", job.input));
    // It takes 10 to 20 s. The rest is room for a busy machine.
    assert!(started.elapsed() < Duration::from_secs(45));
    worker.await_log(reason);
    healed.set();
    job.assert_exact(&mut worker);
}

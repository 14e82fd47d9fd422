//! Slots move between running workers.

use std::time::Duration;

use tidegate_integration_tests::{Message, Worker, eventually};

use crate::fixture::{BULKY, Fixture, TINY_MEMORY};

#[test]
fn stale_state_after_hand_over() {
    for (name, memory, padding, keys) in [("roomy", "1GiB", "0", 100), ("tiny", TINY_MEMORY, BULKY, 4000)] {
        let job = Fixture::new(&format!("stale-{name}"), 2);
        let [mut stayer, mut visitor] = [job.worker(), job.worker()];
        for worker in [&mut stayer, &mut visitor] {
            worker.set("worker.memory", memory).set("test.padding", padding);
        }
        job.send(0..keys, keys);
        job.assert_exact(stayer.start());
        job.under_load(keys, || {
            // The second visit meets the visitor's own stale disk too.
            for _ in 0..2 {
                job.await_share(visitor.start());
                visitor.terminate();
                job.await_share(&mut stayer);
            }
        });
        job.send(0..keys, keys);
        job.assert_exact(&mut stayer);
    }
}

#[test]
fn rebalance_inside_transaction() {
    let job = Fixture::new("rebalance", 10);
    let mut workers = [(); 4].map(|()| job.worker());
    job.under_load(200, || {
        let mut running = 0;
        for wanted in [1, 3, 2, 4] {
            workers[running.min(wanted)..wanted].iter_mut().for_each(|worker| _ = worker.start());
            workers[wanted..running.max(wanted)].iter_mut().for_each(|worker| _ = worker.terminate());
            workers[..wanted].iter_mut().for_each(|worker| job.await_share(worker));
            running = wanted;
        }

        let [sleeper, other, ..] = &mut workers;
        freeze_inside_transaction(&job, sleeper);
        let ends = job.broker.end_offsets(&job.output);
        eventually("the others have taken the frozen worker's slots", || {
            other.assert_running();
            job.broker.stable_offsets(&job.output).iter().zip(&ends).all(|(stable, end)| *stable > end + 10)
        });
        sleeper.thaw();
        job.await_share(sleeper);
    });
    job.assert_exact(&mut workers[0]);
    workers.iter_mut().for_each(|worker| _ = worker.terminate());
}

fn freeze_inside_transaction(job: &Fixture<'_>, worker: &mut Worker) {
    eventually("a freeze catches a transaction open", || {
        worker.freeze();
        let ends = job.broker.end_offsets(&job.output);
        // Long enough for the other workers' transactions to end.
        std::thread::sleep(Duration::from_millis(300));
        let is_open = job.broker.stable_offsets(&job.output).iter().zip(&ends).any(|(stable, end)| stable < end);
        if !is_open {
            worker.thaw();
        }
        is_open
    });
}

#[test]
fn slots_move_while_timers_emit() {
    let job = Fixture::new("timers-move", 4);
    let [mut stayer, mut visitor] = [job.worker(), job.worker()];
    stayer.set("test.alarms", "true").start();
    let keys: Vec<_> = (0..4000).map(|key| format!("key-{key:04}")).collect();
    let orders = keys.iter().map(|key| Message::new(key.as_str(), "wall"));
    std::thread::scope(|threads| {
        let orders = orders.inspect(|_| std::thread::sleep(Duration::from_millis(1)));
        threads.spawn(|| job.broker.produce(&job.input, orders));
        job.await_output(&mut stayer, 1);
        visitor.set("test.alarms", "true").start();
        job.await_output(&mut visitor, 3000);
        visitor.terminate();
    });
    let mut output = job.await_output(&mut stayer, keys.len());
    output.sort();
    assert!(output.into_iter().eq(keys.into_iter().map(|key| (key, "rang wall".to_owned()))));
}

#[test]
fn a_worker_whose_identity_is_taken_exits() {
    let job = Fixture::new("identity", 2);
    let [mut first, mut second] = [job.worker(), job.worker()];
    job.under_load(100, || {
        job.await_share(first.set("worker.id", "twin").start());
        job.await_share(second.set("worker.id", "twin").start());
        crate::fixture::assert_stops(&mut first, &["twin"]);
    });
    job.assert_exact(&mut second);
}

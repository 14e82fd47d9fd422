//! Idle partitions, and jobs with no input.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tidegate_integration_tests::{Message, Worker, eventually};

use crate::fixture::Fixture;

/// Checks that the job comes to write nothing at all for seconds on end.
#[track_caller]
fn assert_goes_quiet(job: &Fixture<'_>, workers: &mut [Worker]) {
    let mut topics = job.broker.topics();
    topics.retain(|topic| topic.starts_with(&job.name));
    let ends = || topics.iter().map(|topic| job.broker.end_offsets(topic)).collect::<Vec<_>>();
    eventually("the job writes nothing for 6 s", || {
        let before = ends();
        std::thread::sleep(Duration::from_secs(6));
        ends() == before
    });
    workers.iter_mut().for_each(Worker::assert_running);
}

/// Each runs some of the sources, so the one alarm waits for partitions that only the other worker reads.
fn two_workers(job: &Fixture<'_>, settings: &[(&str, &str)]) -> [Worker; 2] {
    [(); 2].map(|()| {
        let mut worker = job.worker();
        for (key, value) in [("test.shuffle", "true"), ("test.alarms", "true")].iter().chain(settings) {
            worker.set(key, value);
        }
        worker.start().await_log("gained slots");
        worker
    })
}

fn set_an_overdue_alarm(job: &Fixture<'_>) {
    let then = SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - Duration::from_secs(10);
    job.broker.produce(&job.input, [Message { timestamp: Some(then.as_millis() as i64), ..Message::new("a", "set") }]);
}

#[test]
fn idle_partition() {
    let job = Fixture::new("idle", 4);
    let mut workers = two_workers(&job, &[("sources.read.idle_after", "1s")]);
    // The marker that ends a transaction takes an offset, and must not look like unread data.
    job.broker.transact(&job.input, [Message::new("b", "ask")], false);
    set_an_overdue_alarm(&job);
    assert_eq!(job.await_output(&mut workers[0], 1), [("a".to_owned(), "rang set".to_owned())]);
    assert_goes_quiet(&job, &mut workers);
}

#[test]
fn a_job_with_a_shuffle_and_no_input_goes_quiet() {
    let job = Fixture::new("quiet", 4);
    let mut workers = two_workers(&job, &[]);
    set_an_overdue_alarm(&job);
    job.await_no_lag(&mut workers[0]);
    assert_goes_quiet(&job, &mut workers);
    workers[0].await_log("has been silent");
    assert!(job.read_output().is_empty());
}

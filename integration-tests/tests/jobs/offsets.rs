//! What the job has stored in Kafka, or has yet to read there, is gone or changed.

use crate::fixture::{Fixture, assert_stops};

#[test]
fn offsets_expired() {
    let job = Fixture::new("expired", 2);
    let mut worker = job.worker();
    job.send(0..1000, 10);
    job.assert_exact(worker.start());
    for start in ["earliest", "latest", "2020-01-01T00:00:00Z"] {
        worker.terminate().wipe();
        job.broker.delete_group(&job.name);
        job.send(1000..1100, 10);
        job.assert_exact(worker.set("sources.read.start", start).start());
    }

    worker.terminate();
    job.journals().iter().for_each(|journal| job.broker.delete_topic(journal));
    assert_stops(worker.start(), &["journal"]);
    assert_eq!(job.read_output().len(), 1300);
}

#[test]
fn offset_out_of_range() {
    let job = Fixture::new("out-of-range", 1);
    let mut worker = job.worker();
    job.send(0..100, 10);
    job.assert_exact(worker.start());
    let mut input = job.read_input();
    worker.terminate();

    job.send(100..300, 10);
    job.broker.delete_records(&job.input);
    job.send(300..500, 10);
    assert_stops(worker.start(), &[&job.input, "partition 0", "100", "299", "skip_deleted_input"]);
    assert_eq!(job.read_output().len(), 100);

    input.extend(job.read_input());
    job.assert_counted(worker.set("sources.read.skip_deleted_input", "true").start(), input);
    assert!(worker.log().lines().any(|line| ["WARN", "100", "299"].iter().all(|word| line.contains(word))));
}

#[test]
fn offset_out_of_range_while_running() {
    let job = Fixture::new("overtaken", 1);
    let mut worker = job.worker();
    job.send(0..100, 10);
    job.assert_exact(worker.set("worker.session_timeout", "30s").start());

    worker.freeze();
    // A fetch that is waiting at the broker would carry the next records off.
    std::thread::sleep(std::time::Duration::from_secs(1));
    job.send(100..300, 10);
    job.broker.delete_records(&job.input);
    worker.thaw();
    assert_stops(&mut worker, &[&job.input, "partition 0", "100", "299", "skip_deleted_input"]);
}

#[test]
fn reset_offsets_stop_the_job_until_they_are_deleted() {
    let job = Fixture::new("reset", 2);
    let mut worker = job.worker();
    job.send(0..100, 10);
    job.assert_exact(worker.start());
    worker.terminate();

    job.journals().iter().for_each(|journal| job.broker.reset_offsets(&job.name, journal, 0));
    assert_stops(worker.start(), &["reset"]);
    job.broker.delete_group(&job.name);
    job.send(100..200, 10);
    job.assert_exact(worker.start());
}

#[test]
fn a_recreated_input_stops_the_job() {
    let job = Fixture::new("recreated", 2);
    let mut worker = job.worker();
    job.send(0..100, 10);
    job.assert_exact(worker.start());
    worker.terminate();

    job.broker.delete_topic(&job.input);
    job.broker.create_topic(&job.input, 2);
    job.send(0..200, 10);
    assert_stops(worker.start(), &[&job.input]);
    assert_eq!(job.read_output().len(), 100);
}

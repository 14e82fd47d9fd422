//! Shuffle topics: their trimming and their bound.

use std::path::PathBuf;
use std::time::Duration;

use tidegate_integration_tests::{Broker, Message, Scratch, Worker, eventually};

use crate::fixture::{Fixture, assert_stops, numbered};

/// Behind the shuffle, each record's call is answered only while this file exists.
struct Gate(PathBuf, #[expect(dead_code, reason = "it owns the directory")] Scratch);

impl Gate {
    fn closed() -> Self {
        let dir = Scratch::default();
        Self(dir.path().join("open"), dir)
    }

    fn open(&self) {
        std::fs::write(&self.0, "").unwrap();
    }

    fn close(&self) {
        std::fs::remove_file(&self.0).unwrap();
    }

    fn worker(&self, job: &Fixture<'_>) -> Worker {
        let mut worker = job.worker();
        worker.set("test.shuffle", "true").set("test.gate", &self.0);
        worker
    }
}

fn shuffle_of(job: &Fixture<'_>) -> String {
    format!("{}-shuffle-by-key", job.name)
}

/// Checks that each key's records were counted once, in order.
#[track_caller]
fn assert_exact_by_key(job: &Fixture<'_>, worker: &mut Worker) {
    let mut input = job.read_input();
    input.sort_by(|one, other| one.key.cmp(&other.key));
    let of_key = |messages: &[Message]| -> Vec<(String, String)> {
        let texts = messages.iter().map(Message::text).zip(1..);
        texts.map(|((key, text), count)| (key.into(), format!("{count} {text}"))).collect()
    };
    let expected: Vec<_> = input.chunk_by(|one, other| one.key == other.key).flat_map(of_key).collect();
    job.await_no_lag(worker);
    let mut output = job.await_output(worker, expected.len());
    output.sort_by(|one, other| one.0.cmp(&other.0));
    assert!(output == expected, "{} records came out for {}", output.len(), expected.len());
}

#[test]
fn repartition_data_removed_early() {
    let defaults =
        ["log.cleanup.policy=compact,delete", "log.retention.ms=1000", "log.retention.check.interval.ms=500"];
    let (broker, gate) = (Broker::stopped(&defaults), Gate::closed());
    broker.restart();
    let job = Fixture::without_topics(&broker, "trims");
    for topic in [&job.input, &job.output] {
        broker.create_topic_with(topic, 2, &[("cleanup.policy", "delete"), ("retention.ms", "-1")]);
    }
    let send_old = |numbers| {
        let old = |message| Message { timestamp: Some(1_700_000_000_000), ..message };
        broker.produce(&job.input, numbered(numbers, 50).map(old));
    };
    let (shuffle, mut worker) = (shuffle_of(&job), gate.worker(&job));
    let read = || broker.group_offsets(&job.name, &shuffle).into_iter().flatten().collect::<Vec<_>>();
    let is_trimmed_up_to_its_reader = || broker.start_offsets(&shuffle) == read();

    gate.open();
    send_old(0..1_000);
    job.await_output(worker.start(), 1_000);
    gate.close();
    for round in 0..4 {
        send_old(1_000 + round * 10_000..11_000 + round * 10_000);
        job.await_no_lag(&mut worker);
    }
    eventually("the shuffle is trimmed", is_trimmed_up_to_its_reader);
    std::thread::sleep(Duration::from_secs(6));
    assert!(is_trimmed_up_to_its_reader() && !broker.read_committed(&shuffle).is_empty());

    worker.kill().wipe();
    gate.open();
    assert_exact_by_key(&job, worker.start());
    eventually("the shuffle is empty", || broker.start_offsets(&shuffle) == broker.end_offsets(&shuffle));

    broker.create_topic_with("unsafe-shuffle-by-key", 2, &[]);
    assert_stops(worker.set("job.name", "unsafe").start(), &["unsafe-shuffle-by-key", "cleanup.policy"]);
}

#[test]
fn a_stalled_shuffle_stays_within_its_backlog() {
    let (job, gate) = (Fixture::new("backlog", 2), Gate::closed());
    let mut workers = [gate.worker(&job), gate.worker(&job)];
    for worker in &mut workers {
        // The budget bounds what is uncommitted when the limit is reached.
        worker.set("shuffles.max_backlog", "2MB").set("worker.memory", "64MiB").start().await_log("gained slots");
    }
    let bulky = |number: u32| Message::new(format!("key-{}", number % 200), format!("{number:x<1000}"));
    job.broker.produce(&job.input, (0..40_000).map(bulky));

    let backlog = || {
        let messages = job.broker.read_committed(&shuffle_of(&job));
        messages.iter().map(|message| message.value.as_ref().map_or(0, Vec::len)).sum::<usize>()
    };
    eventually("the shuffle fills", || backlog() > 2_000_000);
    std::thread::sleep(Duration::from_secs(5));
    assert!(backlog() < 20_000_000, "{} of 40 MB are in the shuffle", backlog());

    gate.open();
    assert_exact_by_key(&job, &mut workers[0]);
}

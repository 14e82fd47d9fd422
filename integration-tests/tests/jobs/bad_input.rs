//! The job stops with the cause, the place and a remedy, and goes on exactly once the cause is mended.

use tidegate::Partitioner;
use tidegate_integration_tests::{Broker, Message, Worker};

use crate::fixture::{BULKY, Fixture, PROGRAM, TINY_MEMORY, assert_stops};

/// Writes `bad` amid good records, and returns it with its partition and offset.
fn bury(job: &Fixture<'_>, bad: Message) -> Message {
    job.send(0..100, 10);
    job.broker.produce(&job.input, [bad.clone()]);
    job.send(100..200, 10);
    job.read_input().into_iter().find(|message| message.value == bad.value).expect("it was written")
}

fn place(job: &Fixture<'_>, message: &Message) -> String {
    format!("topic `{}`, partition {}, offset {}", job.input, message.partition.unwrap(), message.offset)
}

fn skip_and_go_on(job: &Fixture<'_>, worker: &mut Worker, bad: &Message) {
    worker.set("records.skip", format!("{}:{}:{}", job.input, bad.partition.unwrap(), bad.offset)).start();
    job.assert_counted(worker, job.read_input().into_iter().filter(|message| message != bad).collect());
}

#[test]
fn undecodable_record() {
    let job = Fixture::new("undecodable", 2);
    let bad = bury(&job, Message::new("key-1", [0xff, 0xfe]));
    let mut worker = job.worker();
    assert_stops(worker.start(), &["decode", "step `read`", &place(&job, &bad), "records.skip"]);
    skip_and_go_on(&job, &mut worker, &bad);
}

#[test]
fn misplaced_key() {
    let job = Fixture::new("misplaced", 2);
    let wrong = 1 - Partitioner::Murmur2.partition(b"key-1", 2).cast_signed();
    let bad = bury(&job, Message { partition: Some(wrong), ..Message::new("key-1", "astray") });
    let mut worker = job.worker();
    assert_stops(worker.start(), &["murmur2", "step `read`", &place(&job, &bad)]);
    skip_and_go_on(&job, &mut worker, &bad);
}

fn failing_callback(text: &str, cause: &str) {
    let job = Fixture::new(&format!("callback-{text}"), 2);
    let bad = bury(&job, Message::new("key-1", text));
    let mut worker = job.worker();
    assert_stops(worker.start(), &[cause, "step `count`", &place(&job, &bad)]);
    job.assert_exact(worker.set("test.mended", "true").start());
}

#[test]
fn callback_error() {
    failing_callback("fail", "the ledger does not balance");
}

#[test]
fn callback_panic() {
    failing_callback("panic", "the ledger is on fire");
}

#[test]
fn missing_topic() {
    let job = Fixture::without_topics(Broker::shared(), "missing-topic");
    let mut worker = job.worker();
    for (topic, step) in [(&job.output, "step `write`"), (&job.input, "step `read`")] {
        assert_stops(worker.start(), &[topic, step]);
        job.broker.create_topic(topic, 2);
    }
    job.send(0..100, 10);
    job.assert_exact(worker.start());
}

#[test]
fn unequal_partition_counts() {
    let (job, second) = (Fixture::new("unequal", 2), "in-unequal-too");
    job.broker.create_topic(second, 3);
    job.send(0..100, 10);
    let mut worker = job.worker();
    worker.set("test.inputs", format!("{},{second}", job.input));
    assert_stops(worker.start(), &[&format!("`{}`", job.input), second, "2", "3", "partition"]);
    job.broker.delete_topic(second);
    job.broker.create_topic(second, 2);
    job.assert_exact(worker.start());
}

/// A limit on the size of files fails writes as a full disk does, and needs no privileges.
#[test]
fn full_disk() {
    let job = Fixture::new("full-disk", 2);
    job.send(0..10_000, 10_000);
    let mut worker = job.worker_running("sh");
    worker.command().args(["-c", r#"trap '' XFSZ; ulimit -f "$BLOCKS"; exec "$0""#, PROGRAM]).env("BLOCKS", "512");
    worker.set("worker.memory", TINY_MEMORY).set("test.padding", BULKY);
    assert_stops(worker.start(), &["File too large", "state.dir"]);
    worker.command().env("BLOCKS", "unlimited");
    job.assert_exact(worker.start());
}

#[test]
fn misspelt_setting_ignored() {
    let job = Fixture::new("misspelt", 1);
    job.send(0..10, 10);
    let mut worker = job.worker();
    for (key, value, words) in [
        ("checkpoints.intervall", "1s", ["TIDEGATE_CHECKPOINTS__INTERVALL", "`interval`?"]),
        ("checkpoint.interval", "1s", ["TIDEGATE_CHECKPOINT__INTERVAL", "`checkpoints`?"]),
        ("worker.interval", "1s", ["worker.interval", "unknown"]),
        ("checkpoints_interval", "1s", ["TIDEGATE_CHECKPOINTS_INTERVAL", "two underscores"]),
        ("checkpoints.interval", "100", ["checkpoints.interval", "unit"]),
        ("sources.reed.start", "latest", ["sources.reed", "`read`?"]),
        ("state.dirr", "elsewhere", ["state.dirr", "`dir`?"]),
        ("kafka.consumer.enable.auto.commit", "true", ["enable.auto.commit", "Remedy"]),
        ("kafka.properties.isolation.level", "read_uncommitted", ["isolation.level", "Remedy"]),
        ("kafka.producer.lingr.ms", "5", ["lingr.ms", "Remedy"]),
    ] {
        assert_stops(worker.set(key, value).start(), &words);
        worker.unset(key);
    }
    assert_eq!(job.read_output(), []);

    job.assert_exact(worker.set("kafka.properties.sasl.password", "hunter2").start());
    let log = worker.log();
    assert!(
        log.contains("kafka.properties.sasl.password") && !log.contains("hunter2"),
        "settings are shown, secrets hidden"
    );
}

//! Each sample program, with its own settings file, on a real broker.

use std::process::Command;

use tidegate_integration_tests::{Broker, Message, Worker, eventually};

fn worker(program: &str, name: &str) -> Worker {
    let mut worker = Worker::new(program, Broker::shared(), name);
    worker.command().current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    worker.set("worker.memory", "256MiB");
    worker
}

fn await_values(worker: &mut Worker, topic: &str, expected: &[&str]) {
    eventually(&format!("`{topic}` ends with {expected:?}"), || {
        worker.assert_running();
        let messages = Broker::shared().read_committed(topic);
        messages.iter().map(|message| message.text().1).collect::<Vec<_>>().ends_with(expected)
    });
}

#[test]
fn dedup() {
    let broker = Broker::shared();
    ["events", "unique-events"].iter().for_each(|topic| broker.create_topic(topic, 1));
    broker
        .produce("events", [("a", "first"), ("a", "repeat"), ("b", "second")].map(|(id, text)| Message::new(id, text)));
    await_values(worker(env!("CARGO_BIN_EXE_dedup"), "dedup").start(), "unique-events", &["first", "second"]);
}

#[test]
fn user_profiles() {
    let broker = Broker::shared();
    ["purchases", "bad-purchases", "profiles"].iter().for_each(|topic| broker.create_topic(topic, 1));
    let purchases = ["not JSON", r#"{"item": "atlas", "category": "books", "cents": 2500}"#];
    broker.produce("purchases", purchases.map(|purchase| Message::new("user-1", purchase)));

    let mut worker = worker(env!("CARGO_BIN_EXE_user-profiles"), "user-profiles");
    let profile = r#"{"purchases":1,"recent_items":["atlas"],"interests":{"books":2500}}"#;
    await_values(worker.start(), "profiles", &[profile]);
    await_values(&mut worker, "bad-purchases", &["not JSON"]);
}

#[test]
fn sample_join() {
    let broker = Broker::shared();
    let traffic = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ad-traffic"));
        let output = command.args(["--brokers", broker.address()]).args(arguments).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    assert!(traffic(&["topics"]).0);
    let mut worker = worker(env!("CARGO_BIN_EXE_sample-join"), "sample-join");
    worker.set("join.window", "1s").start();
    assert!(traffic(&["send", "--window", "1", "--seconds", "5"]).0);

    let (is_exact, report) = traffic(&["check", "--window", "1"]);
    assert!(is_exact, "{report}");
    // The check can fail: under another window, other samples are due.
    assert!(!traffic(&["check", "--window", "2"]).0);
}

#[test]
fn fraud_detection() {
    let broker = Broker::shared();
    for (topic, partitions) in [("payments", 2), ("fraud-rules", 3), ("fraud-alerts", 1)] {
        broker.create_topic(topic, partitions);
    }
    let [one, two, large] = [1, 2, 90_000].map(|cents| format!(r#"{{"currency":"EUR","cents":{cents}}}"#));
    broker.produce("payments", [&one, &two, &large].map(|payment| Message::new("card-1", payment.as_str())));
    broker.produce("fraud-rules", [Message::new("EUR", r#"{"small_cents": 100, "large_cents": 50000}"#)]);

    let mut worker = worker(env!("CARGO_BIN_EXE_fraud-detection"), "fraud-detection");
    worker.set("sources.read-payments.idle_after", "1s");
    await_values(worker.start(), "fraud-alerts", &[&format!(r#"{{"probes":[{one},{two}],"strike":{large}}}"#)]);
}

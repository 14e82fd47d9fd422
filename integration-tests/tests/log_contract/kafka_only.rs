//! What only a real broker can show.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use tidegate::ErrorKind;
use tidegate::log::{Assignment, Outcome, Retention, Write};
use tidegate_integration_tests::{Broker, eventually};

use crate::subject::{SLOTS, Subject, Tail, Worker, connect, settled, texts, values};

fn create_with(subject: &Subject, topic: &str, setting: &str, value: &str) {
    let admin: AdminClient<_> = Broker::shared().client_config().create().unwrap();
    let new = NewTopic::new(topic, 1, TopicReplication::Fixed(1)).set(setting, value);
    let created = admin.create_topics([&new], &AdminOptions::new());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(created).unwrap();
    eventually("the topic is known", || subject.log.bounds(topic, 0).is_ok());
}

#[test]
fn an_absent_broker_is_unavailable_and_not_a_missing_topic() {
    let broker = Broker::stopped(&[]);
    let error = connect(broker.address()).describe("clicks").unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains(broker.address()), "{error}");
}

#[test]
fn a_coordinator_that_comes_back_late_crashes_nothing() {
    let broker = Broker::start();
    let log = connect(broker.address());
    let answers = || log.committed("late", "harness", 0).is_ok();
    eventually("the coordinator is known", answers);
    broker.kill();
    assert!(!answers() && !answers());
    broker.restart();
    eventually("the coordinator answers again", answers);
}

#[test]
fn an_own_topic_that_can_lose_data_is_refused() {
    let subject = Subject::kafka("unsafe");
    create_with(&subject, "unsafe-journal", "retention.ms", "60000");
    let error = subject.log.ensure("unsafe-journal", 1, Retention::UntilTrimmed).unwrap_err();
    assert!(error.cause().contains("`retention.ms=60000`") && error.remedy().unwrap().contains("=-1"), "{error}");
}

#[test]
fn batches_shrink_to_fit_a_topic_with_a_small_limit() {
    let subject = Subject::kafka("small-limit");
    let topic = "small-limit-output";
    create_with(&subject, topic, "max.message.bytes", "20000");
    let mut worker = subject.sole_worker("a");
    let messages = texts(&["0123456789".repeat(100).as_str(); 500]);
    let written = worker.session.write(&[Write { topic, partition: 0, messages: &messages, packed: false }]);
    assert!(matches!(written, Ok(Outcome::Done(_))), "{written:?}");
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    eventually("each message is there once", || Broker::shared().read_committed(topic).len() == 500);
}

#[test]
fn a_reader_of_a_deleted_topic_fails() {
    let subject = Subject::kafka("deleted");
    let mut tail = Tail::open(&*subject.feed(), 0, 0);
    tail.read_to(0).unwrap();
    subject.delete(subject.name);
    assert_eq!(tail.read_to(1).unwrap_err().kind(), ErrorKind::Topic);
}

/// Commits the numbers up to `last`, one in each transaction, by the runtime's rules. Returns how often it lost slots.
fn count_to(subject: &Subject, worker: &mut Worker, last: u64) -> usize {
    let mut losses = 0;
    eventually("all is committed", || {
        losses += std::iter::from_fn(|| worker.poll()).filter(|change| *change == Assignment::Lost).count();
        let Ok(committed) = subject.log.committed(subject.name, subject.name, 0) else {
            let _ = worker.session.reset();
            return false;
        };
        let next = committed.map_or(0, |position| position.offset) + 1;
        if next <= last && !worker.slots.is_empty() {
            let in_doubt = match worker.write(0, &texts(&[&next.to_string()])).unwrap() {
                Outcome::Done(_) => worker.commit(0, next).unwrap() == Outcome::Unknown,
                outcome => outcome == Outcome::Unknown,
            };
            if in_doubt {
                settled(|| {
                    losses += usize::from(worker.poll() == Some(Assignment::Lost));
                    worker.session.reset()
                })
                .unwrap();
            }
        }
        next > last
    });
    losses
}

#[test]
fn counting_stays_exact_through_a_frozen_and_a_killed_broker() {
    let broker = Broker::start();
    let subject = Subject::new(connect(broker.address()), "outages");
    let mut worker = subject.sole_worker("a");
    let mut tail = Tail::open(&*subject.feed(), 0, 0);
    count_to(&subject, &mut worker, 5);

    // Past the session timeout, and between a write and its commit.
    worker.begin(0, &["6"]);
    broker.kill();
    let killed = Instant::now();
    assert_ne!(worker.commit(0, 6).unwrap(), Outcome::Done(()));
    std::thread::sleep(Duration::from_secs(7).saturating_sub(killed.elapsed()));
    broker.restart();
    assert!(count_to(&subject, &mut worker, 10) > 0);
    assert_eq!(worker.slots.len(), SLOTS as usize);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(100));
            broker.freeze_for(Duration::from_millis(5500));
        });
        count_to(&subject, &mut worker, 30);
    });
    let read = tail.read_to(subject.await_markers(0).end).unwrap();
    assert_eq!(values(&read), (1..=30).map(|number| number.to_string()).collect::<Vec<_>>());
}

/// A broker writes a commit's markers within a millisecond or so of answering, so the kill usually comes first, and
/// Kafka 4.4 then drops them. The outcome must be the same either way.
#[test]
fn a_commit_survives_a_crash_before_its_markers() {
    const OUTPUTS: u32 = 200;
    let broker = Broker::start();
    let subject = Subject::new(connect(broker.address()), "markers");
    let (own, output) = (subject.name, "markers-output");
    broker.create_topic(output, OUTPUTS as i32);
    let mut worker = subject.sole_worker("a");
    let messages = texts(&["a", "b"]);
    let places = (0..OUTPUTS).map(|partition| (output, partition)).chain([(own, 1)]);
    let writes: Vec<_> =
        places.map(|(topic, partition)| Write { topic, partition, messages: &messages, packed: false }).collect();
    assert!(matches!(worker.session.write(&writes).unwrap(), Outcome::Done(_)));
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    broker.kill();
    assert_eq!(worker.next_change(), Assignment::Lost);
    broker.restart();

    // As a worker that restores does, it only polls.
    eventually("the transaction is complete", || {
        worker.poll();
        let is_decided = |write: &Write<'_>| {
            subject.log.bounds(write.topic, write.partition).is_ok_and(|bounds| bounds.stable_end == bounds.end)
        };
        subject.log.committed(own, own, 0).is_ok() && writes.iter().all(is_decided)
    });
    assert_eq!(subject.committed(0).unwrap().offset, 1);
    assert_eq!(subject.read_all(1), ["a", "b"]);
    let output = broker.read_committed(output);
    assert!(output.iter().map(|message| message.text().1).eq(["a", "b"].repeat(OUTPUTS as usize)));
    println!("{} messages were written again", output.iter().filter(|message| message.offset > 1).count());
}

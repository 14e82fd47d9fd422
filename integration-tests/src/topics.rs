//! What a test does to a broker's topics and groups, through a client that shares no code with the connector.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Headers};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};

use crate::{Broker, PATIENCE, eventually};

/// A message to write, or one that was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// Its key.
    pub key: Option<Vec<u8>>,
    /// Its value; `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Milliseconds since the epoch; the present if not given.
    pub timestamp: Option<i64>,
    /// Its partition; murmur2 of its key if not given.
    pub partition: Option<i32>,
    /// Only of a message that was read.
    pub offset: i64,
    /// Only of a message that was read.
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Message {
    /// A message with a key and a value.
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), value: Some(value.into()), ..Self::default() }
    }

    /// Its key and value, which must be text.
    pub fn text(&self) -> (&str, &str) {
        let [key, value] = [&self.key, &self.value].map(|bytes| str::from_utf8(bytes.as_deref().unwrap_or_default()));
        (key.expect("a text key"), value.expect("a text value"))
    }
}

/// Ends the tests on a failed delivery. A panic here could not unwind through the C client.
struct MustDeliver;

impl ClientContext for MustDeliver {}

impl ProducerContext for MustDeliver {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            eprintln!("the harness could not deliver a message: {error}");
            std::process::exit(1);
        }
    }
}

impl Broker {
    /// Creates a topic unless it exists, and waits until its partitions answer.
    pub fn create_topic(&self, topic: &str, partitions: i32) {
        self.create_topic_with(topic, partitions, &[("retention.ms", "-1")]);
    }

    /// As [`create_topic`](Self::create_topic), with these topic settings.
    pub fn create_topic_with(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let brokers_default = TopicReplication::Fixed(-1);
        let new = NewTopic { config: settings.to_vec(), ..NewTopic::new(topic, partitions, brokers_default) };
        let results = block_on(self.admin().create_topics([&new], &AdminOptions::new())).expect("create a topic");
        assert!(matches!(results[0], Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists))), "{results:?}");
        let consumer = self.consumer("harness");
        eventually("the new topic has leaders", || {
            (0..partitions).all(|partition| consumer.fetch_watermarks(topic, partition, Duration::from_secs(1)).is_ok())
        });
    }

    /// Deletes a topic, and waits until it is gone.
    pub fn delete_topic(&self, topic: &str) {
        let results = block_on(self.admin().delete_topics(&[topic], &AdminOptions::new())).expect("delete a topic");
        assert!(results[0].is_ok(), "{results:?}");
        eventually("the topic is gone", || !self.topics().iter().any(|name| name == topic));
    }

    /// The names of all topics.
    pub fn topics(&self) -> Vec<String> {
        let metadata = self.admin().inner().fetch_metadata(None, PATIENCE).expect("list topics");
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    /// Deletes everything in a topic, as retention would.
    pub fn delete_records(&self, topic: &str) {
        let ends = partitions_at(&self.consumer("harness"), topic, Offset::End);
        let results = block_on(self.admin().delete_records(&ends, &AdminOptions::new())).expect("delete records");
        results.elements().iter().for_each(|partition| partition.error().expect("delete a partition's records"));
    }

    /// Writes messages in order, outside any transaction, and waits until the broker has them.
    pub fn produce(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        send_all(&producer(self.client_config()), topic, messages);
    }

    /// Writes messages in a transaction, which then commits or aborts.
    pub fn transact(&self, topic: &str, messages: impl IntoIterator<Item = Message>, commit: bool) {
        let mut config = self.client_config();
        config.set("transactional.id", format!("harness-{topic}"));
        let producer = producer(config);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).expect("begin a transaction");
        send_all(&producer, topic, messages);
        let outcome = if commit { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) };
        outcome.expect("end a transaction");
    }

    /// Each partition's end, past any open transaction.
    pub fn end_offsets(&self, topic: &str) -> Vec<i64> {
        self.ends(topic, "read_uncommitted")
    }

    /// Each partition's end, or the start of its first open transaction.
    pub fn stable_offsets(&self, topic: &str) -> Vec<i64> {
        self.ends(topic, "read_committed")
    }

    /// Each partition's first offset that has not been deleted.
    pub fn start_offsets(&self, topic: &str) -> Vec<i64> {
        self.bounds(topic, "read_uncommitted").into_iter().map(|(start, _)| start).collect()
    }

    fn ends(&self, topic: &str, isolation: &str) -> Vec<i64> {
        self.bounds(topic, isolation).into_iter().map(|(_, end)| end).collect()
    }

    fn bounds(&self, topic: &str, isolation: &str) -> Vec<(i64, i64)> {
        let consumer: BaseConsumer =
            self.client_config().set("isolation.level", isolation).create().expect("make a consumer");
        let partitions = partitions_at(&consumer, topic, Offset::End);
        let bounds = |partition| consumer.fetch_watermarks(topic, partition, PATIENCE).expect("read its bounds");
        partitions.elements().iter().map(|element| bounds(element.partition())).collect()
    }

    /// What a `read_committed` reader sees now, by partition and offset.
    pub fn read_committed(&self, topic: &str) -> Vec<Message> {
        let consumer = self.consumer("harness");
        let assignment = partitions_at(&consumer, topic, Offset::Offset(0));
        consumer.assign(&assignment).expect("assign partitions");
        let mut unfinished: Vec<_> = assignment.elements().iter().map(|element| element.partition()).collect();
        let (mut messages, deadline) = (Vec::new(), Instant::now() + PATIENCE);
        while !unfinished.is_empty() {
            assert!(Instant::now() < deadline, "gave up reading `{topic}`");
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => messages.push(Message {
                    key: message.key().map(Vec::from),
                    value: message.payload().map(Vec::from),
                    timestamp: message.timestamp().to_millis(),
                    partition: Some(message.partition()),
                    offset: message.offset(),
                    headers: (message.headers().into_iter().flat_map(Headers::iter))
                        .map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec()))
                        .collect(),
                }),
                Some(Err(KafkaError::PartitionEOF(done))) => unfinished.retain(|partition| *partition != done),
                // The client retries by itself.
                Some(Err(_)) | None => {}
            }
        }
        messages.sort_by_key(|message| (message.partition, message.offset));
        messages
    }

    /// The offsets that a group has committed for each partition of a topic.
    pub fn group_offsets(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let consumer = self.consumer(group);
        let mut offsets = Vec::new();
        eventually("the group's coordinator answers", || {
            let answer = consumer.committed_offsets(partitions_at(&consumer, topic, Offset::Invalid), PATIENCE);
            answer.is_ok_and(|list| {
                offsets = list.elements().iter().map(|element| element.offset().to_raw().filter(|o| *o >= 0)).collect();
                list.elements().iter().all(|element| element.error().is_ok())
            })
        });
        offsets
    }

    /// Resets a group's offsets for a topic as an operator would, once the group is empty.
    pub fn reset_offsets(&self, group: &str, topic: &str, offset: i64) {
        let consumer = self.consumer(group);
        let offsets = partitions_at(&consumer, topic, Offset::Offset(offset));
        eventually("the group is empty", || consumer.commit(&offsets, CommitMode::Sync).is_ok());
    }

    /// Deletes a group once it is empty, which leaves what the expiry of its offsets leaves.
    pub fn delete_group(&self, group: &str) {
        let admin = self.admin();
        eventually("the group is empty", || {
            block_on(admin.delete_groups(&[group], &AdminOptions::new())).is_ok_and(|results| results[0].is_ok())
        });
    }

    pub(crate) fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client_config().create().expect("make an admin client")
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.client_config();
        config.set("group.id", group).set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        config.set("auto.offset.reset", "earliest").set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        config.create().expect("make a consumer")
    }
}

fn producer(mut config: ClientConfig) -> ThreadedProducer<MustDeliver> {
    config.set("partitioner", "murmur2_random").set("enable.idempotence", "true").set("retry.backoff.ms", "5");
    config.set("queue.buffering.max.messages", "0").create_with_context(MustDeliver).expect("make a producer")
}

fn send_all(producer: &ThreadedProducer<MustDeliver>, topic: &str, messages: impl IntoIterator<Item = Message>) {
    for Message { key, value, timestamp, partition, .. } in messages {
        let (key, payload) = (key.as_ref(), value.as_ref());
        let record = BaseRecord { key, payload, timestamp, partition, ..BaseRecord::to(topic) };
        producer.send(record).map_err(|(error, _)| error).expect("queue a message");
    }
    producer.flush(PATIENCE).expect("deliver messages");
}

fn partitions_at(consumer: &BaseConsumer, topic: &str, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    eventually("the topic is known", || {
        let Ok(metadata) = consumer.fetch_metadata(Some(topic), PATIENCE) else { return false };
        for partition in metadata.topics()[0].partitions() {
            list.add_partition_offset(topic, partition.id(), offset).expect("a valid offset");
        }
        list.count() > 0
    });
    list
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().expect("make a runtime").block_on(future)
}

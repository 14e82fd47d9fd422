//! A test binary of its own, because it measures the whole process's memory.

use std::task::Waker;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tidegate::Config;
use tidegate::log::Messages;
use tidegate_connectors::kafka::Kafka;
use tidegate_integration_tests::{Broker, PATIENCE, eventually};

const PARTITIONS: u32 = 64;
const RECORDS_EACH: u64 = 80;
const RECORD_BYTES: usize = 200_000;
const BUDGET: usize = 64 << 20;
/// The clients' threads, and what the allocator keeps back.
const MARGIN: usize = 64 << 20;

fn memory(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

/// 1 GB, which lz4 shrinks some hundred times and zstd some thousand.
fn preload(broker: &Broker, topic: &str, codec: &str) {
    broker.create_topic(topic, PARTITIONS as i32);
    let mut config = broker.client_config();
    config.set("compression.type", codec).set("batch.num.messages", "2").set("enable.idempotence", "true");
    let producer: BaseProducer = config.set("queue.buffering.max.kbytes", "16384").create().unwrap();
    let record = vec![b'x'; RECORD_BYTES];
    for partition in (0..PARTITIONS as i32).flat_map(|partition| (0..RECORDS_EACH).map(move |_| partition)) {
        while producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&record)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(PATIENCE).unwrap();
}

#[test]
fn prefetch_on_backlog() {
    let broker = Broker::shared();
    let log = Kafka::new(&Config::from_toml("").unwrap().with("kafka.brokers", broker.address())).unwrap().log();
    let codecs = ["lz4", "zstd"];
    codecs.iter().for_each(|codec| preload(broker, codec, codec));
    let before = memory("VmRSS:");

    for topic in codecs {
        let feed = log.feed(topic, PARTITIONS, BUDGET).unwrap();
        let open = |partition| (feed.open(partition, 0, Waker::noop().clone()).unwrap(), 0);
        let mut readers: Vec<_> = (0..PARTITIONS).map(open).collect();
        let mut messages = Messages::default();
        // The callback stalls with nothing read, and again twice on the way, while the client fetches all that it may.
        for goal in [1, 20, RECORDS_EACH] {
            std::thread::sleep(Duration::from_millis(700));
            eventually("the backlog drains", || {
                for (reader, count) in &mut readers {
                    while *count < goal {
                        messages.clear();
                        reader.read(&mut messages, 1, usize::MAX).unwrap();
                        let Some(message) = messages.get(0) else { break };
                        assert_eq!((message.offset, message.value.unwrap().len()), (*count, RECORD_BYTES));
                        *count += 1;
                    }
                }
                readers.iter().all(|(_, count)| *count == goal)
            });
        }
        let growth = memory("VmHWM:") - before;
        println!("{topic}: grew by {} MiB", growth >> 20);
        assert!(growth < BUDGET + MARGIN, "{topic}: grew by {} MiB", growth >> 20);
    }
}

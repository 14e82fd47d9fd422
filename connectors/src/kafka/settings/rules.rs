//! What the connector knows about librdkafka's properties.

const ALIASES: &[(&str, &str)] = &[
    ("acks", "request.required.acks"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("bootstrap.servers", "metadata.broker.list"),
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("linger.ms", "queue.buffering.max.ms"),
    ("log.level", "log_level"),
    ("enabled.events", "enabled_events"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("retries", "message.send.max.retries"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

const RESERVED: &[(&str, &[&str])] = &[
    ("`kafka.brokers` names the brokers", &["metadata.broker.list"]),
    (
        "offsets are committed only with the output, in one transaction",
        &[
            "enable.auto.commit",
            "enable.auto.offset.store",
            "auto.commit.interval.ms",
            "offset.store.method",
            "offset.store.path",
            "offset.store.sync.interval.ms",
        ],
    ),
    ("reading uncommitted records would break exactly-once", &["isolation.level"]),
    ("it would skip deleted input in silence; a source's `start` says where to begin", &["auto.offset.reset"]),
    (
        "the job's name and the worker's identity decide it, and fencing depends on them",
        &["group.id", "group.instance.id", "transactional.id"],
    ),
    (
        "slots move safely only under the classic protocol with the cooperative-sticky assignor",
        &["group.protocol", "group.protocol.type", "group.remote.assignor", "partition.assignment.strategy"],
    ),
    ("the worker's own session timeout decides it", &["session.timeout.ms"]),
    ("the job places every record itself, by murmur2 of its key", &["partitioner", "sticky.partitioning.linger.ms"]),
    (
        "every write must reach all in-sync replicas, once and in order",
        &["request.required.acks", "enable.idempotence", "enable.gapless.guarantee", "queuing.strategy"],
    ),
    ("a topic created by accident has the wrong partitions and retention", &["allow.auto.create.topics"]),
    (
        "the worker's memory budget decides it",
        &[
            "fetch.max.bytes",
            "fetch.message.max.bytes",
            "queued.max.messages.kbytes",
            "queued.min.messages",
            "queue.buffering.max.kbytes",
            "queue.buffering.max.messages",
        ],
    ),
    (
        "the connector depends on how the client reports and buffers",
        &[
            "consume.callback.max.messages",
            "delivery.report.only.error",
            "enable.partition.eof",
            "enabled_events",
            "log.queue",
            "message.copy.max.bytes",
            "statistics.interval.ms",
            "topic.blacklist",
        ],
    ),
];

pub const PRODUCER_ONLY: &[&str] = &[
    "batch.num.messages",
    "batch.size",
    "compression.codec",
    "compression.level",
    "message.send.max.retries",
    "message.timeout.ms",
    "queue.buffering.backpressure.threshold",
    "queue.buffering.max.ms",
    "request.timeout.ms",
    "transaction.timeout.ms",
];

pub const CONSUMER_ONLY: &[&str] = &[
    "check.crcs",
    "coordinator.query.interval.ms",
    "fetch.error.backoff.ms",
    "fetch.min.bytes",
    "fetch.queue.backoff.ms",
    "fetch.wait.max.ms",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
];

/// The one name under which a property is kept. Variables spell its dots as underscores, and librdkafka also takes a
/// topic's property with the prefix `topic.`.
pub fn main_name(written: &str) -> String {
    let dotted = written.replace(['_', '-'], ".");
    let is_global = dotted.starts_with("topic.metadata.") || dotted == "topic.blacklist";
    let name = if is_global { &dotted } else { dotted.trim_start_matches("topic.") };
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, main)| main).to_owned()
}

pub fn reserved_because(name: &str) -> Option<&'static str> {
    RESERVED.iter().find(|(_, names)| names.contains(&name)).map(|(reason, _)| *reason)
}

pub fn is_secret(name: &str) -> bool {
    ["sasl.", "ssl.", "https."].iter().any(|prefix| name.starts_with(prefix))
}

//! The properties of each kind of client: the connector's defaults, then the user's, then those that it depends on.

use std::time::Duration;

use tidegate::log::Membership;

use super::feed::Gear;
use super::native::{Isolation, Properties};
use super::settings::Settings;

/// Also the longest that a crashed worker's transaction blocks readers, unless its successor ends it sooner.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 1_000_000;

/// What librdkafka allocates for each message that it holds, besides the message's bytes.
pub(super) const MESSAGE_OVERHEAD: usize = 400;

type Pairs<'a> = &'a [(&'a str, &'a dyn ToString)];

impl Settings {
    fn layer(&self, defaults: Pairs<'_>, users: &Properties, fixed: Pairs<'_>) -> Properties {
        let own = |pairs: Pairs<'_>| -> Properties {
            pairs.iter().map(|(name, value)| ((*name).to_owned(), value.to_string())).collect()
        };
        let mut properties = own(&[
            ("client.id", &"tidegate"),
            ("metadata.broker.list", &self.brokers),
            ("allow.auto.create.topics", &false),
            // The default of 10 s would keep a job idle long after its broker is back.
            ("reconnect.backoff.max.ms", &1000),
            ("reconnect.backoff.ms", &20),
            ("socket.keepalive.enable", &true),
            ("topic.metadata.propagation.max.ms", &3000),
            ("enable.metrics.push", &false),
        ]);
        properties.extend([own(defaults), self.common.clone(), users.clone(), own(fixed)].into_iter().flatten());
        properties
    }

    fn producer_number(&self, name: &str) -> Option<usize> {
        self.producer.get(name).or(self.common.get(name))?.trim().parse().ok()
    }

    pub fn transaction_timeout(&self) -> Duration {
        self.producer_number("transaction.timeout.ms")
            .map_or(TRANSACTION_TIMEOUT, |ms| Duration::from_millis(ms as u64))
    }

    pub fn max_message_bytes(&self) -> usize {
        self.producer_number("message.max.bytes").unwrap_or(MAX_MESSAGE_BYTES)
    }

    pub fn batch_bytes(&self) -> usize {
        self.producer_number("batch.size").unwrap_or(BATCH_BYTES)
    }

    pub fn for_admin(&self) -> Properties {
        // A request that fails on a stale leader does not refresh the cache, so entries must expire soon.
        self.layer(&[], &Properties::new(), &[("metadata.max.age.ms", &1000)])
    }

    /// For writes outside a transaction.
    pub fn for_appends(&self) -> Properties {
        let defaults: Pairs<'_> = &[("message.max.bytes", &MAX_MESSAGE_BYTES), ("retry.backoff.ms", &10)];
        let fixed: Pairs<'_> = &[("queue.buffering.max.ms", &0), ("request.required.acks", &"all")];
        self.layer(defaults, &self.producer, fixed)
    }

    pub fn for_transactions(&self, writer: &str, memory: usize, batch_bytes: usize) -> Properties {
        let defaults: Pairs<'_> = &[
            ("transaction.timeout.ms", &TRANSACTION_TIMEOUT.as_millis()),
            ("message.max.bytes", &MAX_MESSAGE_BYTES),
            // A write ends with a flush, so this delays nothing. With a short linger, librdkafka spins whenever a batch
            // is due while another is in flight.
            ("queue.buffering.max.ms", &100),
            // A transaction that follows another at once is often told to try again.
            ("retry.backoff.ms", &2),
            ("retry.backoff.max.ms", &250),
            ("topic.metadata.refresh.fast.interval.ms", &50),
        ];
        let fixed: Pairs<'_> = &[
            ("transactional.id", &writer),
            ("batch.size", &batch_bytes),
            ("queue.buffering.max.kbytes", &((memory / 2).max(self.max_message_bytes()) / 1024 + 1).min(1 << 20)),
            ("queue.buffering.max.messages", &(memory / 2 / MESSAGE_OVERHEAD).clamp(1000, 100_000)),
        ];
        self.layer(defaults, &self.producer, fixed)
    }

    pub fn for_member(&self, membership: &Membership) -> Properties {
        let timeout = membership.session_timeout.as_millis();
        let defaults: Pairs<'_> = &[
            // A member hears of a rebalance from its heartbeat.
            ("heartbeat.interval.ms", &(timeout / 3).clamp(1, 500)),
            ("max.poll.interval.ms", &timeout.max(300_000)),
        ];
        let fixed: Pairs<'_> = &[
            ("group.id", &membership.group),
            ("group.instance.id", &membership.writer),
            ("group.protocol", &"classic"),
            ("partition.assignment.strategy", &"cooperative-sticky"),
            ("session.timeout.ms", &timeout),
            ("enable.auto.commit", &false),
            ("enable.auto.offset.store", &false),
        ];
        self.layer(defaults, &self.consumer, fixed)
    }

    pub fn for_fetching(&self, gear: Gear, isolation: Isolation) -> Properties {
        let defaults: Pairs<'_> = &[
            // A partition that is added or unblocked waits for the fetch in flight.
            ("fetch.wait.max.ms", &10),
            ("fetch.queue.backoff.ms", &2),
            ("fetch.error.backoff.ms", &100),
            ("topic.metadata.refresh.fast.interval.ms", &50),
        ];
        let isolation = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let fixed: Pairs<'_> = &[
            ("isolation.level", &isolation),
            ("auto.offset.reset", &"error"),
            ("enable.auto.commit", &false),
            ("topic.auto.commit.enable", &false),
            ("enable.auto.offset.store", &false),
            ("enable.partition.eof", &true),
            // It only sets a floor under `fetch.max.bytes`. A larger message is still fetched.
            ("message.max.bytes", &MAX_MESSAGE_BYTES),
            ("fetch.max.bytes", &MAX_MESSAGE_BYTES),
            ("fetch.message.max.bytes", &gear.fetch_bytes()),
            ("queued.max.messages.kbytes", &(gear.fetch_bytes() / 2048).max(1)),
            ("queued.min.messages", &(gear.fetch_bytes() / MESSAGE_OVERHEAD).max(1)),
        ];
        self.layer(defaults, &self.consumer, fixed)
    }
}

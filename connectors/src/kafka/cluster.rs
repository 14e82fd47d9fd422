//! A cluster as a [`Log`].

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidegate::log::{Bounds, Feed, Log, Membership, Message, Messages, Position, Retention, Session, TopicInfo, Write};
use tidegate::{Error, ErrorKind, Result, Timestamp};

use super::feed::{Gear, KafkaFeed};
use super::native::{Admin, Code, Consumer, Failure, Isolation, Mark, Producer, Reply};
use super::padding::is_padding;
use super::session::KafkaSession;
use super::settings::Settings;

/// How long a call waits for a broker before it gives up as unavailable.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// Clones share their clients, which connect on first use.
#[derive(Clone)]
pub(super) struct Cluster {
    pub settings: Arc<Settings>,
    admin: Arc<OnceLock<Result<Admin>>>,
    appender: Arc<Mutex<Option<Producer>>>,
    own_topics: Arc<Mutex<BTreeSet<String>>>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            admin: Arc::default(),
            appender: Arc::default(),
            own_topics: Arc::default(),
        }
    }

    /// Whether only the job reads the topic.
    pub fn is_own(&self, topic: &str) -> bool {
        self.own_topics.lock().contains(topic)
    }

    pub fn admin(&self) -> Result<&Admin> {
        let new = || Admin::new(&self.settings.for_admin()).map_err(|failure| failure.while_trying("make a client"));
        self.admin.get_or_init(new).as_ref().map_err(Error::clone)
    }

    /// A producer that has ended `writer`'s open transaction and shut out its earlier producers.
    pub fn take_over(&self, writer: &str, memory: usize, batch_bytes: usize) -> Result<Producer> {
        let producer = Producer::new(&self.settings.for_transactions(writer, memory, batch_bytes));
        producer
            .and_then(|mut producer| producer.init_transactions(PATIENCE).map(|()| producer))
            .map_err(|failure| failure.while_trying(format_args!("start transactions as `{writer}`")))
    }

    /// Words a failure at a partition. A leader that has not yet heard of a new topic calls it unknown, and a client
    /// that finds no leader only times out, so whether the partition exists is asked separately.
    fn at<T>(&self, doing: &str, topic: &str, partition: u32, reply: Reply<T>) -> Result<T> {
        reply.or_else(|mut failure| {
            if failure.is_missing_topic() || failure.is_transient() {
                match self.admin()?.topic(topic) {
                    Ok((_, count)) if partition >= count => {
                        failure = Failure::new(Code::UnknownPartition, format!("it has {count} partitions"));
                    }
                    Err(missing) if missing.is_missing_topic() => failure = missing,
                    _ => failure.code = Code::Retry,
                }
            }
            failure.topic = None;
            Err(failure.while_trying(format_args!("{doing} topic `{topic}`, partition {partition}")))
        })
    }

    fn offset(&self, topic: &str, partition: u32, mark: Mark, isolation: Isolation) -> Result<Option<u64>> {
        self.at("look up an offset of", topic, partition, self.admin()?.offset(topic, partition, mark, isolation))
    }

    pub fn edge(&self, topic: &str, partition: u32, mark: Mark, isolation: Isolation) -> Result<u64> {
        let unknown = || Error::new(ErrorKind::Unavailable, format_args!("topic `{topic}` has no offsets yet"));
        self.offset(topic, partition, mark, isolation)?.ok_or_else(unknown)
    }

    /// Shows `visit` the messages at some offsets, as far as the partition reaches.
    pub fn scan(
        &self,
        topic: &str,
        partition: u32,
        offsets: Range<u64>,
        isolation: Isolation,
        mut visit: impl FnMut(Message<'_>),
    ) -> Result<()> {
        let consumer = Consumer::new(&self.settings.for_fetching(Gear::TOP, isolation), topic);
        let scanned = consumer.and_then(|consumer| {
            let mut fetcher = consumer.fetch(partition, offsets.start, Waker::noop().clone())?;
            let (mut messages, deadline) = (Messages::default(), Instant::now() + PATIENCE);
            while let Some(left) = deadline.checked_duration_since(Instant::now()) {
                messages.clear();
                let Some(fetched) = fetcher.drain(&mut messages, left) else { continue };
                let wanted = |message: &Message<'_>| offsets.contains(&message.offset) && !is_padding(message);
                messages.iter().filter(wanted).for_each(&mut visit);
                if fetched.next >= offsets.end || fetched.at_end {
                    return Ok(());
                }
                // A trim may have passed the start, in which case the caller's next try begins later.
                if let Some(failure) = fetched.failure {
                    let code = if failure.code == Code::AutoOffsetReset { Code::Retry } else { failure.code };
                    return Err(Failure { code, ..failure });
                }
            }
            Err(Failure::new(Code::OperationTimedOut, "the broker did not answer in time"))
        });
        self.at("read", topic, partition, scanned)
    }
}

impl Log for Cluster {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.describe_topic(topic)
    }

    fn ensure(&self, topic: &str, partitions: u32, retention: Retention) -> Result<TopicInfo> {
        self.own_topics.lock().insert(topic.to_owned());
        self.ensure_topic(topic, partitions, retention)
    }

    fn bounds(&self, topic: &str, partition: u32) -> Result<Bounds> {
        // Asked in this order, a partition that only grows meanwhile does not seem to have an open transaction.
        let start = self.edge(topic, partition, Mark::Start, Isolation::Uncommitted)?;
        let end = self.edge(topic, partition, Mark::End, Isolation::Uncommitted)?;
        let stable_end = self.edge(topic, partition, Mark::End, Isolation::Committed)?.max(start).min(end);
        Ok(Bounds { start, stable_end, end })
    }

    fn offset_at(&self, topic: &str, partition: u32, time: Timestamp) -> Result<u64> {
        // The end comes first, or a message written between the two requests would be skipped.
        let stable_end = self.edge(topic, partition, Mark::End, Isolation::Committed)?;
        Ok(self.offset(topic, partition, Mark::Time(time.as_millis()), Isolation::Committed)?.unwrap_or(stable_end))
    }

    fn trim(&self, topic: &str, partition: u32, offset: u64) -> Result<()> {
        self.at("trim", topic, partition, self.admin()?.delete_before(topic, partition, offset))
    }

    fn append(&self, topic: &str, partition: u32, message: Message<'_>) -> Result<u64> {
        let mut messages = Messages::default();
        messages.push(message);
        let idle = self.appender.lock().take();
        let written = idle.map_or_else(|| Producer::new(&self.settings.for_appends()), Ok).and_then(|mut producer| {
            let offsets =
                producer.write(&[Write { topic, partition, messages: &messages, packed: false }], PATIENCE)?;
            *self.appender.lock() = Some(producer);
            Ok(offsets.firsts[0])
        });
        self.at("write to", topic, partition, written)
    }

    fn feed(&self, topic: &str, partitions: u32, memory: usize) -> Result<Arc<dyn Feed>> {
        Ok(Arc::new(KafkaFeed::new(self.settings.clone(), topic, memory / partitions.max(1) as usize)))
    }

    fn unstable_keys(&self, topic: &str, partition: u32, end: u64) -> Result<Vec<Vec<u8>>> {
        let start = self.bounds(topic, partition)?.stable_end;
        let mut keys = BTreeSet::new();
        if start < end {
            let note = |message: Message<'_>| keys.extend(message.key.map(<[u8]>::to_vec));
            self.scan(topic, partition, start..end, Isolation::Uncommitted, note)?;
        }
        Ok(keys.into_iter().collect())
    }

    fn fence(&self, writer: &str) -> Result<()> {
        self.take_over(writer, 0, self.settings.batch_bytes()).map(drop)
    }

    fn committed(&self, group: &str, topic: &str, partition: u32) -> Result<Option<Position>> {
        let position = self.admin()?.stable_position(group, topic, partition);
        let doing = format_args!("read the offset of group `{group}` for topic `{topic}`, partition {partition}");
        position.map_err(|failure| failure.while_trying(doing))
    }

    fn members(&self, group: &str) -> Result<usize> {
        match self.admin()?.members(group) {
            Err(failure) if failure.code == Code::GroupIdNotFound => Ok(0),
            Err(failure) => Err(failure.while_trying(format_args!("describe group `{group}`"))),
            Ok(members) => Ok(members.len()),
        }
    }

    fn remove_group(&self, group: &str) -> Result<()> {
        match self.admin()?.delete_group(group) {
            Err(failure) if failure.code == Code::GroupIdNotFound => Ok(()),
            reply => reply.map_err(|failure| failure.while_trying(format_args!("delete group `{group}`"))),
        }
    }

    fn remove_topic(&self, topic: &str) -> Result<()> {
        match self.admin()?.delete_topic(topic) {
            Err(failure) if failure.is_missing_topic() => Ok(()),
            reply => reply.map_err(|failure| failure.while_trying(format_args!("delete topic `{topic}`"))),
        }
    }

    fn join(&self, membership: &Membership) -> Result<Box<dyn Session>> {
        Ok(Box::new(KafkaSession::join(self.clone(), membership.clone())?))
    }
}

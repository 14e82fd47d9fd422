//! A log under test, and the steps that clauses share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::Wake;
use std::time::Duration;

use tidegate::log::*;
use tidegate::testing::MemoryLog;
use tidegate::{Config, ErrorKind, Result};
use tidegate_connectors::kafka::Kafka;
use tidegate_integration_tests::{Broker, PATIENCE, eventually};

pub const SLOTS: u32 = 4;

pub struct Subject {
    pub log: Arc<dyn Log>,
    /// The name of the clause's group and of its main topic, which has [`SLOTS`] partitions.
    pub name: &'static str,
    memory: Option<MemoryLog>,
}

pub fn connect(address: &str) -> Arc<dyn Log> {
    Kafka::new(&Config::from_toml("").unwrap().with("kafka.brokers", address)).unwrap().log()
}

/// Tries again while the log is unavailable, as the runtime does.
#[track_caller]
pub fn settled<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let mut result = None;
    eventually("the log is available", || {
        result = Some(call()).filter(|result| !matches!(result, Err(error) if error.kind() == ErrorKind::Unavailable));
        result.is_some()
    });
    result.unwrap()
}

/// Messages whose keys and values are both these texts.
pub fn texts(texts: &[&str]) -> Messages {
    let mut messages = Messages::default();
    for text in texts.iter().map(|text| Some(text.as_bytes())) {
        messages.push(Message { key: text, value: text, ..Message::default() });
    }
    messages
}

pub fn values(messages: &Messages) -> Vec<String> {
    messages.iter().map(|message| String::from_utf8(message.value.unwrap().to_vec()).unwrap()).collect()
}

impl Subject {
    pub fn memory(name: &'static str) -> Self {
        let log = MemoryLog::new();
        Self { memory: Some(log.clone()), ..Self::new(Arc::new(log), name) }
    }

    pub fn kafka(name: &'static str) -> Self {
        Self::new(connect(Broker::shared().address()), name)
    }

    pub fn new(log: Arc<dyn Log>, name: &'static str) -> Self {
        settled(|| log.ensure(name, SLOTS, Retention::UntilTrimmed)).unwrap();
        Self { log, name, memory: None }
    }

    pub fn delete(&self, topic: &str) {
        match &self.memory {
            Some(log) => log.delete(topic),
            None => Broker::shared().delete_topic(topic),
        }
    }

    /// A broker does this by itself.
    pub fn let_session_time_out(&self, worker: &str) {
        self.memory.iter().for_each(|log| log.expire(&self.writer(worker)));
    }

    pub fn writer(&self, worker: &str) -> String {
        format!("{}-{worker}", self.name)
    }

    pub fn join(&self, worker: &str) -> Worker {
        let membership = Membership {
            group: self.name.into(),
            slots_topic: self.name.into(),
            writer: self.writer(worker),
            session_timeout: Duration::from_secs(6),
            memory: 8 << 20,
        };
        Worker { session: settled(|| self.log.join(&membership)).unwrap(), topic: self.name, slots: BTreeSet::new() }
    }

    /// A worker that owns every slot.
    pub fn sole_worker(&self, worker: &str) -> Worker {
        let mut worker = self.join(worker);
        assert_eq!(worker.next_change(), Assignment::Gained((0..SLOTS).collect()));
        worker
    }

    pub fn append(&self, partition: u32, messages: &Messages) {
        for message in messages.iter() {
            self.log.append(self.name, partition, message).unwrap();
        }
    }

    pub fn bounds(&self, partition: u32) -> Bounds {
        settled(|| self.log.bounds(self.name, partition)).unwrap()
    }

    /// A broker writes a transaction's markers after it has answered the commit.
    pub fn await_markers(&self, partition: u32) -> Bounds {
        eventually("no transaction is open", || self.bounds(partition).stable_end == self.bounds(partition).end);
        self.bounds(partition)
    }

    pub fn committed(&self, partition: u32) -> Option<Position> {
        settled(|| self.log.committed(self.name, self.name, partition)).unwrap()
    }

    pub fn feed(&self) -> Arc<dyn Feed> {
        self.log.feed(self.name, SLOTS, 32 << 20).unwrap()
    }

    pub fn read_all(&self, partition: u32) -> Vec<String> {
        let end = self.await_markers(partition).end;
        values(&Tail::open(&*self.feed(), partition, 0).read_to(end).unwrap())
    }
}

pub struct Worker {
    pub session: Box<dyn Session>,
    pub slots: BTreeSet<u32>,
    topic: &'static str,
}

impl Worker {
    pub fn poll(&mut self) -> Option<Assignment> {
        let change = self.session.poll().unwrap()?;
        match &change {
            Assignment::Gained(slots) => assert!(slots.iter().all(|slot| self.slots.insert(*slot))),
            Assignment::Revoked(slots) => assert!(slots.iter().all(|slot| self.slots.remove(slot))),
            Assignment::Lost => self.slots.clear(),
        }
        Some(change)
    }

    pub fn next_change(&mut self) -> Assignment {
        let mut change = None;
        eventually("the slots change", || {
            change = self.poll();
            change.is_some()
        });
        change.unwrap()
    }

    pub fn write(&mut self, partition: u32, messages: &Messages) -> Result<Outcome<Vec<u64>>> {
        self.session.write(&[Write { topic: self.topic, partition, messages, packed: false }])
    }

    #[track_caller]
    pub fn begin(&mut self, partition: u32, values: &[&str]) {
        assert!(matches!(self.write(partition, &texts(values)).unwrap(), Outcome::Done(_)));
    }

    pub fn commit(&mut self, partition: u32, offset: u64) -> Result<Outcome> {
        self.session.commit(&[Commit { topic: self.topic, partition, offset, note: "note" }])
    }
}

struct Bell(Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// A reader that, having found nothing, is read again only when it has woken its waker.
pub struct Tail {
    pub reader: Box<dyn Reader>,
    woken: Receiver<()>,
}

impl Tail {
    pub fn open(feed: &dyn Feed, partition: u32, offset: u64) -> Self {
        let (bell, woken) = channel();
        Self { reader: feed.open(partition, offset, Arc::new(Bell(bell)).into()).unwrap(), woken }
    }

    pub fn read_until(&mut self, limit: usize, done: impl Fn(&dyn Reader, &Messages) -> bool) -> Result<Messages> {
        let mut messages = Messages::default();
        loop {
            let held = messages.len();
            self.reader.read(&mut messages, limit, usize::MAX)?;
            if done(&*self.reader, &messages) {
                return Ok(messages);
            }
            if messages.len() == held {
                self.woken.recv_timeout(PATIENCE).expect("a wake-up");
            }
        }
    }

    pub fn read_to(&mut self, end: u64) -> Result<Messages> {
        self.read_until(usize::MAX, |reader, _| reader.is_caught_up() && reader.position() == end)
    }

    pub fn take(&mut self, count: usize) -> Messages {
        self.read_until(count, |_, messages| messages.len() == count).unwrap()
    }
}

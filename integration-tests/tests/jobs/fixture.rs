use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tidegate_integration_tests::{Broker, Message, Worker, eventually};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_test-job");
/// Little enough that [`BULKY`] state spills to disk.
pub const TINY_MEMORY: &str = "128MiB";
/// The padding of each key's state.
pub const BULKY: &str = "16KiB";

/// A job's name, and its input and output topics.
pub struct Fixture<'a> {
    pub broker: &'a Broker,
    pub name: String,
    pub input: String,
    pub output: String,
}

impl<'a> Fixture<'a> {
    /// On the shared broker, with its topics created.
    pub fn new(name: &str, partitions: i32) -> Self {
        let job = Self::without_topics(Broker::shared(), name);
        job.create_topics(partitions);
        job
    }

    pub fn without_topics(broker: &'a Broker, name: &str) -> Self {
        Self { broker, name: name.into(), input: format!("in-{name}"), output: format!("out-{name}") }
    }

    pub fn create_topics(&self, partitions: i32) {
        self.broker.create_topic(&self.input, partitions);
        self.broker.create_topic(&self.output, partitions);
    }

    /// A worker with a generated identity.
    pub fn worker(&self) -> Worker {
        self.worker_running(PROGRAM)
    }

    pub fn worker_running(&self, program: &str) -> Worker {
        let mut worker = Worker::new(program, self.broker, &self.name);
        worker.set("test.inputs", &self.input).set("test.output", &self.output).set("worker.memory", "512MiB");
        worker
    }

    /// Writes these numbers, spread over this many keys.
    pub fn send(&self, numbers: Range<u32>, keys: u32) {
        self.broker.produce(&self.input, numbered(numbers, keys));
    }

    /// Runs `scenario` while about a thousand records a second arrive.
    pub fn under_load(&self, keys: u32, scenario: impl FnOnce()) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let stopped = AtomicBool::new(false);
        let load = numbered(0..u32::MAX, keys).take_while(|_| !stopped.load(Ordering::Relaxed));
        let load = load.inspect(|_| std::thread::sleep(Duration::from_millis(1)));
        std::thread::scope(|threads| {
            threads.spawn(|| self.broker.produce(&self.input, load));
            let _even_on_panic = Stop(&stopped);
            scenario();
        });
    }

    pub fn read_input(&self) -> Vec<Message> {
        self.broker.read_committed(&self.input)
    }

    /// The committed output's keys and texts, without the process ids.
    pub fn read_output(&self) -> Vec<(String, String)> {
        let output = self.broker.read_committed(&self.output);
        let texts = output.iter().map(Message::text);
        texts.map(|(key, text)| (key.into(), text.split('@').next().unwrap_or_default().into())).collect()
    }

    /// Waits until the output has this many records, and fails at once if the worker stops.
    #[track_caller]
    pub fn await_output(&self, worker: &mut Worker, length: usize) -> Vec<(String, String)> {
        let mut output = Vec::new();
        eventually(&format!("{length} records are committed"), || {
            worker.assert_running();
            output = self.read_output();
            output.len() >= length
        });
        output
    }

    /// Waits until this very process has had output committed.
    #[track_caller]
    pub fn await_share(&self, worker: &mut Worker) {
        let (mark, from) = (format!("@{}", worker.pid()), self.broker.end_offsets(&self.output));
        let is_new = |message: &Message| message.offset >= from[message.partition.unwrap_or_default() as usize];
        eventually("the worker commits a share of the output", || {
            worker.assert_running();
            let output = self.broker.read_committed(&self.output);
            output.iter().any(|message| is_new(message) && message.text().1.ends_with(&mark))
        });
    }

    /// Waits until the group's offsets show no lag.
    #[track_caller]
    pub fn await_no_lag(&self, worker: &mut Worker) {
        eventually("the group has no lag", || {
            worker.assert_running();
            let committed = self.broker.group_offsets(&self.name, &self.input);
            committed.into_iter().map(Option::unwrap_or_default).eq(self.broker.end_offsets(&self.input))
        });
    }

    /// Checks that each record of the input was counted once, in order.
    #[track_caller]
    pub fn assert_exact(&self, worker: &mut Worker) {
        self.assert_counted(worker, self.read_input());
    }

    /// Checks that the output is that of one uninterrupted run over `input`.
    #[track_caller]
    pub fn assert_counted(&self, worker: &mut Worker, mut input: Vec<Message>) {
        input.sort_by_key(|message| (message.partition, message.offset));
        let mut counts = HashMap::<&str, u64>::new();
        let expected: Vec<_> = (input.iter().map(Message::text))
            .map(|(key, text)| {
                (key.to_owned(), format!("{} {text}", counts.entry(key).and_modify(|n| *n += 1).or_insert(1)))
            })
            .collect();
        self.await_no_lag(worker);
        let output = self.await_output(worker, expected.len());
        let difference = output.iter().zip(&expected).find(|(actual, expected)| actual != expected);
        assert_eq!((difference, output.len()), (None, expected.len()), "the first difference, and the length");
    }

    /// The topics in which the job keeps its journals.
    pub fn journals(&self) -> Vec<String> {
        let mut topics = self.broker.topics();
        topics.retain(|topic| topic.starts_with(&self.name) && topic.contains("journal"));
        assert!(!topics.is_empty(), "the job has no journal");
        topics
    }
}

pub fn numbered(numbers: Range<u32>, keys: u32) -> impl Iterator<Item = Message> {
    numbers.map(move |number| Message::new(format!("key-{}", number % keys), number.to_string()))
}

/// Checks that the worker fails with one message that holds all these words and a remedy.
#[track_caller]
pub fn assert_stops(worker: &mut Worker, words: &[&str]) {
    let exit = worker.wait();
    assert_eq!(exit.status.code(), Some(1));
    let messages: Vec<_> = exit.log.lines().filter(|line| line.contains("Remedy: ")).collect();
    assert_eq!(messages.len(), 1, "there should be one message with a remedy");
    let absent: Vec<_> = words.iter().filter(|word| !messages[0].contains(**word)).collect();
    assert!(absent.is_empty(), "the message lacks {absent:?}");
}

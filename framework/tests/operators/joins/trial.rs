//! A seeded run: disordered records, some late, under random partition counts, fetch orders and crashes.

use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate::Partitioner;
use tidegate::prelude::*;
use tidegate::testing::{TestJob, TestTopic};

use crate::basics::at;

const KEYS: u8 = 4;
const OUT_OF_ORDER: i64 = 6;

pub const LATE: [SideOutput<Event>; 2] = [SideOutput::new("late-left"), SideOutput::new("late-right")];

/// Events sort as the job must sort one key's: `id` rises with the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
pub struct Event {
    pub time: i64,
    pub partition: u32,
    pub id: u32,
    pub key: u8,
    /// From 0 to 3.
    pub kind: u8,
}

/// In a table, one event in four deletes its key's row.
pub fn change(event: Event) -> Option<Event> {
    (event.kind != 0).then_some(event)
}

/// A result after its key and time.
pub type Dated<T> = (u8, i64, T);

pub struct Trial {
    pub test: TestJob,
    pub random: Rng,
    /// For each input, sorted.
    pub on_time: Vec<Vec<Event>>,
    seed: u64,
    inputs: Vec<(TestTopic<Event>, Vec<Event>)>,
    /// A late delete is `None`.
    late: (TestTopic<Option<Event>>, Vec<Option<Event>>),
    /// The tasks that the shuffles lead to, if the inputs are not read as keyed.
    shuffled_to: Option<u32>,
    /// The partitions whose fetches can be delayed.
    partitions: Vec<(String, u32)>,
}

impl Trial {
    pub fn new(seed: u64) -> Result<Self> {
        let mut random = Rng::with_seed(seed);
        let stored = [("state.backend", "rocksdb"), ("checkpoints.snapshot_after", "4KiB")];
        let test = TestJob::with_settings(if seed % 16 == 15 { &stored } else { &[] })?;
        Ok(Self {
            late: (test.topic("late", Json), Vec::new()),
            shuffled_to: random.bool().then(|| random.u32(1..=3)),
            on_time: Vec::new(),
            inputs: Vec::new(),
            partitions: Vec::new(),
            test,
            random,
            seed,
        })
    }

    pub fn input(&mut self, name: &str) -> KeyedStream<u8, Event> {
        let partitions = self.shuffled_to.map_or(self.seed as u32 % 3 + 1, |_| self.random.u32(1..=3));
        let (topic, events) = (self.test.topic_with_partitions(name, partitions, Json), self.events(partitions));
        let source = topic.source().out_of_order(Duration::from_millis(OUT_OF_ORDER as u64));
        self.inputs.push((topic, events));
        self.partitions.extend((0..partitions).map(|partition| (name.to_owned(), partition)));
        let Some(tasks) = self.shuffled_to else { return self.test.job().keyed_source(name, source) };
        self.partitions.extend((0..tasks).map(|task| (format!("test-shuffle-key-{name}"), task)));
        self.test.job().source(name, source).key_by(&format!("key-{name}"), Json, |event| event.key).partitions(tasks)
    }

    pub fn table(&mut self, name: &str) -> KeyedStream<u8, Option<Event>> {
        let known = self.late.1.len();
        let table = self.input(name).map(change);
        self.late.1[known..].iter_mut().for_each(|late| *late = late.and_then(change));
        table
    }

    fn events(&mut self, partitions: u32) -> Vec<Event> {
        let (mut events, mut on_time, mut clock) = (Vec::<Event>::new(), Vec::new(), 1_000);
        for id in 0..self.random.u32(30..70) {
            clock += self.random.i64(0..3);
            let (key, time) = (self.random.u8(..KEYS), clock - self.random.i64(0..OUT_OF_ORDER * 2));
            let home = Partitioner::Murmur2.partition(&[key], partitions);
            let partition = self.shuffled_to.map_or(home, |_| self.random.u32(..partitions));
            let event = Event { time, partition, id, key, kind: self.random.u8(..4) };
            // A partition's first record is a jump, which counts only as far as the second confirms it.
            let mut earlier = events.iter().filter(|it| it.partition == partition).skip(1);
            let is_late = earlier.any(|earlier| earlier.time - time > OUT_OF_ORDER);
            if is_late {
                self.late.1.push(Some(event))
            } else {
                on_time.push(event)
            }
            events.push(event);
        }
        on_time.sort();
        self.on_time.push(on_time);
        events
    }

    pub fn late_sink(&self) -> Sink<Option<Event>> {
        self.late.0.sink()
    }

    pub fn output<T: Serialize + DeserializeOwned + 'static>(
        &self,
        name: &str,
        stream: KeyedStream<u8, T>,
    ) -> TestTopic<T> {
        let topic = self.test.topic_with_partitions(name, 1, Json);
        stream.sink(name, topic.sink());
        topic
    }

    /// Sends every record, lets all time pass, and checks the late records.
    pub fn run(&mut self) -> Result<()> {
        let Self { test, random, inputs, partitions, .. } = self;
        test.process()?;
        while let Some((topic, events)) =
            random.choice(inputs.iter_mut().filter(|it| !it.1.is_empty()).collect::<Vec<_>>())
        {
            for event in events.drain(..events.len().min(random.usize(1..8))) {
                topic.write_to(
                    event.partition,
                    Record::new(event).with_key(&event.key).with_timestamp(at(event.time)),
                )?;
            }
            let (topic, partition) = &partitions[random.usize(..partitions.len())];
            test.log().hold(topic, *partition, random.u8(..3) == 0);
            match random.u8(..16) {
                0 => test.crash_and_recover()?,
                1 => test.lose_disk_and_recover()?,
                2..7 => test.checkpoint()?,
                _ => test.process()?,
            }
        }
        partitions.iter().for_each(|(topic, partition)| test.log().hold(topic, *partition, false));
        test.advance_watermark(at(1_000_000))?;
        let mut late = test.take_output(&self.late.0)?;
        late.sort();
        self.late.1.sort();
        assert_eq!(late, self.late.1, "late records of seed {}", self.seed);
        Ok(())
    }

    /// Checks that each key has these results, in this order.
    pub fn expect_in_order<T: Debug + PartialEq + 'static>(&self, topic: &TestTopic<T>, mut expected: Vec<Dated<T>>) {
        let mut found = dated(topic);
        found.sort_by_key(|(key, ..)| *key);
        expected.sort_by_key(|(key, ..)| *key);
        assert_eq!(found, expected, "seed {}", self.seed);
    }

    /// Checks that there are these results, in any order.
    pub fn expect<T: Debug + Ord + 'static>(&self, topic: &TestTopic<T>, mut expected: Vec<Dated<T>>) {
        let mut found = dated(topic);
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "seed {}", self.seed);
    }
}

/// A result that is `None` is written as JSON's `null`, so none is a tombstone.
fn dated<T: 'static>(topic: &TestTopic<T>) -> Vec<Dated<T>> {
    let date =
        |record: Record<T>| (record.key.unwrap()[0], record.timestamp.unwrap().as_millis(), record.value.unwrap());
    topic.take().unwrap().into_iter().map(date).collect()
}

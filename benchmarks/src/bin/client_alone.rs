//! Moves messages through the Kafka connector with no job around it, which is the most that any job can reach.
//!
//! ```sh
//! TIDEGATE_KAFKA__BROKERS=127.0.0.1:9092 cargo run --release --bin client_alone [MESSAGES]
//! ```
//!
//! It reads messages of about 150 bytes from four partitions, and writes the first 35 bytes of every second one in
//! transactions. Its topics, `client-alone-*`, are left on the broker, and the input is used again by the next run.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tidegate::log::{Commit, Feed, Log, Membership, Message, Messages, Outcome, Retention, Session, Write};
use tidegate::{BoxError, Config, Timestamp};
use tidegate_connectors::kafka::Kafka;

type Result<T = ()> = std::result::Result<T, BoxError>;

const PARTITIONS: u32 = 4;
const READ_THREADS: u32 = 2;
const OUTPUT: &str = "client-alone-output";
const MEMORY: usize = 64 << 20;
/// How much output a partition collects before it is handed to the writer.
const SEAL_BYTES: usize = 4 << 20;

fn main() -> Result {
    let count: u64 = std::env::args().nth(1).map_or(Ok(12_000_000), |count| count.parse())?;
    let (each, input) = (count / u64::from(PARTITIONS), format!("client-alone-input-{count}"));
    let log = Kafka::new(&Config::from_env()?)?.log();
    log.ensure(OUTPUT, PARTITIONS, Retention::UntilTrimmed)?;
    log.ensure(&input, PARTITIONS, Retention::UntilTrimmed)?;
    if log.bounds(&input, PARTITIONS - 1)?.stable_end < each {
        load(&input, each)?;
    }

    let mut session = join(&*log)?;
    let feed = log.feed(&input, PARTITIONS, MEMORY)?;
    let (started, cpu_before) = (Instant::now(), cpu_time()?);
    filter(&*feed, &mut *session, each)?;
    let (elapsed, cpu) = (started.elapsed(), cpu_time()? - cpu_before);
    let [p50, p99] = commit_times(&mut *session)?;
    session.close(false);
    for partition in 0..PARTITIONS {
        log.trim(OUTPUT, partition, log.bounds(OUTPUT, partition)?.stable_end)?;
    }
    println!(
        "records_per_s {:.0}  cpu_us {:.3}  commit_p50 {p50:.1?}  commit_p99 {p99:.1?}",
        count as f64 / elapsed.as_secs_f64(),
        cpu.as_secs_f64() * 1e6 / count as f64,
    );
    Ok(())
}

fn join(log: &dyn Log) -> Result<Box<dyn Session>> {
    let mut session = log.join(&Membership {
        group: "client-alone".into(),
        slots_topic: OUTPUT.into(),
        writer: "client-alone-worker".into(),
        session_timeout: Duration::from_secs(6),
        memory: MEMORY,
    })?;
    while session.poll()?.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(session)
}

fn transact(session: &mut dyn Session, topic: &str, sealed: &[(u32, Messages)]) -> Result {
    let writes =
        sealed.iter().map(|(partition, messages)| Write { topic, partition: *partition, messages, packed: false });
    let outcome = match session.write(&writes.collect::<Vec<_>>())? {
        Outcome::Done(_) => session.commit(&[Commit { topic, partition: 0, offset: 0, note: "" }])?,
        _ => Outcome::Unknown,
    };
    if outcome == Outcome::Done(()) { Ok(()) } else { Err("a transaction failed, so the run does not count".into()) }
}

/// Writes the input as a tuned Java producer would: lz4, in batches of 128 KiB.
fn load(topic: &str, each: u64) -> Result {
    let config = Config::from_env()?.with("kafka.producer.compression.type", "lz4");
    let config = config.with("kafka.producer.batch.size", 128 << 10).with("kafka.producer.linger.ms", 20);
    let mut session = join(&*Kafka::new(&config)?.log())?;
    let (mut random, mut value) = (fastrand::Rng::with_seed(1), [0; 135]);
    for first in (0..each).step_by(50_000) {
        let mut messages = Messages::default();
        for number in first..each.min(first + 50_000) {
            let key = format!("user-{}", random.u32(..1_000_000));
            value[..key.len()].copy_from_slice(key.as_bytes());
            random.fill(&mut value[25..]);
            let timestamp = Some(Timestamp::from_millis(1_700_000_000_000 + number as i64));
            messages.push(Message { timestamp, key: Some(key.as_bytes()), value: Some(&value), ..Message::default() });
        }
        let sealed: Vec<_> = (0..PARTITIONS).map(|partition| (partition, messages.clone())).collect();
        transact(&mut *session, topic, &sealed)?;
    }
    session.close(false);
    Ok(())
}

fn filter(feed: &dyn Feed, session: &mut dyn Session, each: u64) -> Result {
    thread::scope(|scope| {
        let (hand_over, sealed) = sync_channel(PARTITIONS as usize);
        let spawn = |(first, hand_over)| scope.spawn(move || read(feed, first, each, hand_over));
        let readers: Vec<_> = (0..READ_THREADS).zip(std::iter::repeat(hand_over)).map(spawn).collect();
        while let Ok(first) = sealed.recv() {
            let waiting: Vec<_> = [first].into_iter().chain(sealed.try_iter()).collect();
            transact(session, OUTPUT, &waiting)?;
        }
        readers.into_iter().try_for_each(|reader| reader.join().expect("a reader panicked"))
    })
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn read(feed: &dyn Feed, first: u32, each: u64, hand_over: SyncSender<(u32, Messages)>) -> Result {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut tasks = Vec::new();
    for partition in (first..PARTITIONS).step_by(READ_THREADS as usize) {
        tasks.push((partition, feed.open(partition, 0, waker.clone())?, each, Messages::default()));
    }
    let mut input = Messages::default();
    while tasks.iter().any(|(_, _, left, _)| *left > 0) {
        let mut is_idle = true;
        for (partition, reader, left, output) in &mut tasks {
            input.clear();
            reader.read(&mut input, (*left).min(512) as usize, usize::MAX)?;
            *left -= input.len() as u64;
            is_idle &= input.is_empty();
            for message in input.iter().filter(|message| message.offset % 2 == 0) {
                output.push(Message { value: message.value.and_then(|value| value.get(..35)), ..message });
            }
            if output.size() >= SEAL_BYTES || (*left == 0 && !output.is_empty()) {
                hand_over.send((*partition, std::mem::take(output)))?;
            }
        }
        if is_idle {
            thread::park();
        }
    }
    Ok(())
}

/// The median and the 99th percentile of small transactions, 10 ms apart.
fn commit_times(session: &mut dyn Session) -> Result<[Duration; 2]> {
    let mut messages = Messages::default();
    messages.push(Message { value: Some(b"small"), ..Message::default() });
    let sealed: Vec<_> = (0..PARTITIONS).map(|partition| (partition, messages.clone())).collect();
    let mut times = Vec::new();
    for _ in 0..100 {
        let started = Instant::now();
        transact(session, OUTPUT, &sealed)?;
        times.push(started.elapsed());
        thread::sleep(Duration::from_millis(10).saturating_sub(started.elapsed()));
    }
    times.sort();
    Ok([times[49], times[98]])
}

/// The user and system time of all threads, which Linux counts in hundredths of a second.
fn cpu_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = fields.skip(11).take(2).map(str::parse::<u64>).sum::<std::result::Result<u64, _>>()?;
    Ok(Duration::from_millis(ticks * 10))
}

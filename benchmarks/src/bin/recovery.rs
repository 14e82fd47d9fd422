//! Fills a job's state, and then measures its snapshots and restores under load, on a real broker and S3 server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use tidegate_integration_tests::{Broker, Message, S3, Worker};

const JOB: &str = "recovery";
const INPUT: &str = "in";
const PARTITIONS: i32 = 4;
const VALUE_BYTES: u64 = 4_000;
const PATIENCE: Duration = Duration::from_mins(20);

/// Measures snapshots and restores. It needs about six times the state's size on the disk for temporary files.
#[derive(Parser)]
struct Options {
    /// The size of the state, in values of 4 kB.
    #[arg(long, default_value_t = 5_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    state_mb: u64,
    /// The worker's memory budget.
    #[arg(long, default_value = "512MiB")]
    memory: String,
    /// Updates a second, to keys picked at random.
    #[arg(long, default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// How long snapshots and uploads are watched.
    #[arg(long, default_value_t = 60)]
    seconds: u64,
}

fn main() {
    let options = Options::parse();
    let (broker, s3, keys) = (Broker::start(), S3::start(), options.state_mb * 1_000_000 / VALUE_BYTES);
    broker.create_topic(INPUT, PARTITIONS);
    broker.create_topic("out", PARTITIONS);
    let program = std::env::current_exe().expect("find this program").with_file_name("test-job");
    let mut worker = Worker::new(program, &broker, JOB);
    worker.set("test.inputs", INPUT).set("test.output", "out").set("test.padding", VALUE_BYTES.to_string());
    worker.set("worker.id", "a").set("worker.memory", &options.memory).unset("worker.session_timeout");
    worker.command().env("RUST_LOG", "info,tidegate::runtime::task=debug");
    s3.serve(&mut worker);

    let update = |key: u64| Message::new(key.to_string(), "");
    broker.produce(INPUT, (0..keys).map(update));
    println!("filled {} MB in {:.1?}", options.state_mb, catch_up(&broker, worker.start()));
    wait(&mut worker, |worker| {
        let log = worker.log();
        let has_rested = |task| log.lines().rfind(|line| line.contains(&format!("/{task}\""))).is_some_and(is_upload);
        (0..PARTITIONS).all(has_rested) && {
            sleep(Duration::from_secs(3));
            worker.log() == log
        }
    });

    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let load = (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|count: u32| {
        sleep((Duration::from_secs(1) * count / options.rate).saturating_sub(started.elapsed()));
        update(fastrand::u64(..keys))
    });
    std::thread::scope(|threads| {
        threads.spawn(|| broker.produce(INPUT, load));
        let measured = threads.spawn(|| measure(&options, &broker, &mut worker)).join();
        is_over.store(true, Ordering::Relaxed);
        measured.expect("measure");
    });
}

fn measure(options: &Options, broker: &Broker, worker: &mut Worker) {
    let before = worker.log().len();
    sleep(Duration::from_secs(options.seconds));
    let log = worker.log().split_off(before);
    let (pauses, sent) = (numbers(&log, "pause_us="), numbers(&log, "sent="));
    let (median, most) = (|all: &[u64]| all.get(all.len() / 2).copied(), |all: &[u64]| all.last().copied());
    let thousands = |number: Option<u64>| number.map_or(f64::NAN, |number| number as f64 / 1e3);
    println!(
        "{} snapshots paused a task for {:.1} ms at the median, and {:.1} ms at most",
        pauses.len(),
        thousands(median(&pauses)),
        thousands(most(&pauses))
    );
    println!(
        "{} uploads sent {} MB for {} MB of updates: {:.0} MB at the median, and {:.0} MB at most",
        sent.len(),
        sent.iter().sum::<u64>() / 1_000_000,
        options.seconds * u64::from(options.rate) * VALUE_BYTES / 1_000_000,
        thousands(median(&sent)) / 1e3,
        thousands(most(&sent)) / 1e3
    );
    for _ in 0..3 {
        println!("after a kill with the disk kept, caught up in {:.1?}", catch_up(broker, worker.kill().start()));
        sleep(Duration::from_secs(3));
    }
    println!("after a kill with the disk lost, caught up in {:.1?}", catch_up(broker, worker.kill().wipe().start()));
    worker.log().lines().filter(|line| line.contains("restored")).for_each(|line| println!("  {line}"));
}

fn is_upload(line: &str) -> bool {
    line.contains("uploaded")
}

/// The values of a field in a log, least first.
fn numbers(log: &str, field: &str) -> Vec<u64> {
    let mut numbers: Vec<_> =
        log.split_whitespace().filter_map(|word| word.strip_prefix(field)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// How long the worker takes to commit all input that has been written by now.
fn catch_up(broker: &Broker, worker: &mut Worker) -> Duration {
    let (started, ends) = (Instant::now(), broker.end_offsets(INPUT));
    wait(worker, |_| broker.group_offsets(JOB, INPUT).iter().zip(&ends).all(|(done, end)| *done >= Some(*end)));
    started.elapsed()
}

fn wait(worker: &mut Worker, mut is_done: impl FnMut(&Worker) -> bool) {
    let started = Instant::now();
    while !is_done(worker) {
        worker.assert_running();
        assert!(started.elapsed() < PATIENCE, "the worker makes no progress");
        sleep(Duration::from_millis(100));
    }
}

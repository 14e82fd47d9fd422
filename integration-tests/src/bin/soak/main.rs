//! Runs a job on three brokers and three workers under faults, and compares its committed output with a sequential
//! model. `scripts/soak` starts it. With the one argument `worker`, it is the job's program.

mod faults;
mod job;
mod model;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use faults::{Diary, Faults, name_of, restart_any_that_exited};
use job::{LEDGER, PAYMENTS, Payment, REMINDER_AFTER, TOTALS};
use model::Output;
use tidegate::BoxError;
use tidegate_integration_tests::{Broker, Cluster, Message, PATIENCE, Worker};

const JOB: &str = "soak";
const WORKERS: usize = 3;
const PARTITIONS: i32 = 6;
const ACCOUNTS: u32 = 5000;
const BETWEEN_PAYMENTS: Duration = Duration::from_millis(4);

fn main() -> Result<ExitCode, BoxError> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [role] if role == "worker" => Ok(job::run().map(|()| ExitCode::SUCCESS)?),
        [minutes, seed, logs] => soak(Duration::from_mins(minutes.parse()?), seed.parse()?, Path::new(logs)),
        _ => Err("usage: soak MINUTES SEED LOG-DIRECTORY".into()),
    }
}

fn soak(length: Duration, seed: u64, logs: &Path) -> Result<ExitCode, BoxError> {
    std::fs::create_dir_all(logs)?;
    println!("seed {seed}; starting three brokers");
    let (cluster, program) = (Cluster::start(), std::env::current_exe()?);
    let kafka = &cluster.nodes[0];
    [PAYMENTS, LEDGER, TOTALS].iter().for_each(|topic| kafka.create_topic(topic, PARTITIONS));
    let mut workers: [_; WORKERS] = std::array::from_fn(|index| start_worker(&program, &cluster, index));
    workers.iter_mut().for_each(|worker| worker.await_log("gained slots"));

    let (diary, mut random, until) = (Diary::new(), Rng::with_seed(seed), Instant::now() + length);
    let [brokers, links, processes] = [(); 3].map(|()| Faults { random: random.fork(), until, diary: &diary });
    let mut sent = 0;
    std::thread::scope(|threads| {
        threads.spawn(|| brokers.on_brokers(&cluster));
        threads.spawn(|| links.on_links(&cluster, WORKERS));
        threads.spawn(|| processes.on_workers(&mut workers));
        kafka.produce(PAYMENTS, payments(random, length).inspect(|_| sent += 1));
    });
    let done: i64 = kafka.group_offsets(JOB, PAYMENTS).into_iter().flatten().sum();
    diary.say(format_args!("the faults are over, with {done} of {sent} payments committed"));

    let input = kafka.read_committed(PAYMENTS);
    assert_eq!(input.len(), sent, "the cluster should hold every payment once");
    let expected = Output::expected_from(&input);
    drain(kafka, &mut workers, &expected, &diary);
    let output = read_output(kafka);
    output.differences_from(&expected).into_iter().take(10).for_each(|difference| diary.problem(difference));
    for (index, worker) in workers.iter().enumerate() {
        std::fs::write(logs.join(name_of(index) + ".log"), worker.whole_log())?;
    }

    diary.counts.lock().unwrap().iter().for_each(|(kind, count)| println!("{count:>6}  {kind}"));
    println!("{} records are committed, and the model has {}", output.records(), expected.records());
    let problems = diary.problems.lock().unwrap().len();
    match problems {
        0 => println!("PASSED: the output equals the model"),
        _ => println!("FAILED with {problems} problems; the workers' logs are in {}", logs.display()),
    }
    Ok(ExitCode::from(u8::from(problems > 0)))
}

fn start_worker(program: &Path, cluster: &Cluster, index: usize) -> Worker {
    let mut worker = Worker::new(program, &cluster.nodes[0], JOB);
    worker.command().arg("worker");
    worker.set("kafka.brokers", cluster.proxied_addresses()).set("kafka.properties.client_id", name_of(index));
    worker.unset("worker.session_timeout").set("worker.memory", "256MiB").set("worker.threads", "1");
    // Fewer requests, so that two cores can carry all six processes.
    worker.set("checkpoints.interval", "250ms").set("kafka.consumer.fetch_wait_max_ms", "250");
    // Small, so that faults meet snapshots, sweeps and trims.
    worker.set("checkpoints.snapshot_after", "16KiB").set("checkpoints.sweep_after", "64KiB");
    // One worker keeps its slots for its restart, and the others give theirs up.
    if index == 0 {
        worker.set("worker.id", "named");
    }
    worker.start();
    worker
}

/// Payments at a steady rate, and then one for each partition that is late enough to fire every timer.
fn payments(mut random: Rng, length: Duration) -> impl Iterator<Item = Message> {
    let (started, epoch) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH).expect("a set clock"));
    let message = move |payment: Payment, at: Duration| Message {
        timestamp: Some((epoch + at).as_millis() as i64),
        ..Message::new(payment.account.as_str(), serde_json::to_vec(&payment).expect("plain data"))
    };
    let times = (0..).map(|number| (number, BETWEEN_PAYMENTS * number)).take_while(move |(_, at)| *at < length);
    let steady = times.map(move |(number, at)| {
        // In bursts, which cost the brokers far fewer requests.
        if number % 50 == 0 {
            std::thread::sleep(at.saturating_sub(started.elapsed()));
        }
        let account = format!("account-{}", random.u32(..ACCOUNTS));
        message(Payment { account, number: number.into(), amount: random.u64(1..1000) }, at)
    });
    steady.chain((0..PARTITIONS).map(move |partition| {
        let last = Payment { account: format!("last-{partition}"), number: 0, amount: 1 };
        Message { partition: Some(partition), ..message(last, length + REMINDER_AFTER * 2) }
    }))
}

/// Waits for the output, and stops the workers so that nothing can come after it.
fn drain(kafka: &Broker, workers: &mut [Worker], expected: &Output, diary: &Diary) {
    let deadline = Instant::now() + PATIENCE;
    while read_output(kafka).records() < expected.records() && Instant::now() < deadline {
        restart_any_that_exited(workers, diary);
        std::thread::sleep(Duration::from_secs(2));
    }
    diary.say("stopping the workers");
    restart_any_that_exited(workers, diary);
    for (index, worker) in workers.iter_mut().enumerate() {
        let status = worker.ask_to_stop().wait().status;
        if !status.success() {
            diary.problem(format!("on a healthy cluster, SIGTERM ended {} with {status}", name_of(index)));
        }
    }
}

fn read_output(kafka: &Broker) -> Output {
    Output::of(&[LEDGER, TOTALS].map(|topic| kafka.read_committed(topic)).concat())
}

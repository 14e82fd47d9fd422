//! Three series of faults that overlap: on brokers, on workers, and on the links between them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tidegate_integration_tests::{Api, Cluster, Fate, Worker};

/// What was done and what went wrong, printed as it happens.
pub struct Diary {
    started: Instant,
    pub counts: Mutex<BTreeMap<&'static str, u32>>,
    pub problems: Mutex<Vec<String>>,
}

impl Diary {
    pub fn new() -> Self {
        Self { started: Instant::now(), counts: Mutex::default(), problems: Mutex::default() }
    }

    pub fn say(&self, text: impl std::fmt::Display) {
        println!("{:>5}s  {text}", self.started.elapsed().as_secs());
    }

    pub fn problem(&self, text: String) {
        self.say(format_args!("PROBLEM: {text}"));
        self.problems.lock().unwrap().push(text);
    }

    fn fault(&self, kind: &'static str, victim: impl std::fmt::Display) {
        self.say(format_args!("{kind}: {victim}"));
        *self.counts.lock().unwrap().entry(kind).or_default() += 1;
    }
}

/// The `client.id` by which the proxies know a worker.
pub fn name_of(worker: usize) -> String {
    format!("worker-{}", worker + 1)
}

/// One series. It leaves nothing broken when it returns.
pub struct Faults<'a> {
    pub random: Rng,
    pub until: Instant,
    pub diary: &'a Diary,
}

impl Faults<'_> {
    fn seconds(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.random.u64(range.start * 1000..range.end * 1000))
    }

    /// Rests, and returns whether there is time for another fault.
    fn goes_on_after(&mut self, range: Range<u64>) -> bool {
        sleep(self.seconds(range).min(self.until.saturating_duration_since(Instant::now())));
        Instant::now() < self.until
    }

    /// One broker at a time, so that every partition can keep a leader.
    pub fn on_brokers(mut self, cluster: &Cluster) {
        while self.goes_on_after(15..40) {
            let index = self.random.usize(..cluster.nodes.len());
            let (node, name, length) = (&cluster.nodes[index], format!("broker-{}", index + 1), self.seconds(1..12));
            if self.random.bool() {
                self.diary.fault("broker killed", name);
                node.kill();
                sleep(length);
                node.launch();
            } else {
                self.diary.fault("broker frozen", format_args!("{name} for {length:?}"));
                node.freeze_for(length);
            }
            cluster.await_health();
        }
    }

    pub fn on_workers(mut self, workers: &mut [Worker]) {
        while self.goes_on_after(5..20) {
            restart_any_that_exited(workers, self.diary);
            let index = self.random.usize(..workers.len());
            let (worker, name, length) = (&mut workers[index], name_of(index), self.seconds(0..12));
            let victim = format!("{name} for {length:?}");
            match self.random.u8(..4) {
                0 => {
                    self.diary.fault("worker frozen", victim);
                    worker.freeze();
                    sleep(length);
                    worker.thaw();
                    continue;
                }
                1 => {
                    self.diary.fault("worker killed", victim);
                    worker.kill();
                }
                2 => {
                    self.diary.fault("worker killed and its disk lost", victim);
                    worker.kill().wipe();
                }
                _ => {
                    self.diary.fault("worker sent SIGTERM", victim);
                    let exit = worker.ask_to_stop().wait();
                    // Another fault may keep it from its last commit, and then it must say so.
                    if !exit.status.success() && !exit.log.contains("did not commit within") {
                        self.diary.problem(format!("SIGTERM ended {name} with {}", exit.status));
                    }
                }
            }
            sleep(length);
            worker.start();
        }
    }

    /// Between one worker and one broker, or all of them.
    pub fn on_links(mut self, cluster: &Cluster, workers: usize) {
        while self.goes_on_after(8..25) {
            let (name, length) = (name_of(self.random.usize(..workers)), self.seconds(1..12));
            let one = self.random.usize(..cluster.nodes.len());
            let nodes = if self.random.bool() { &cluster.nodes[one..=one] } else { &cluster.nodes[..] };
            let (kind, rule) = LINK_FAULTS[self.random.usize(..LINK_FAULTS.len())];
            self.diary.fault(kind, format_args!("{name} to {} of the brokers for {length:?}", nodes.len()));
            let healed = Instant::now() + length;
            nodes.iter().for_each(|node| node.proxy().intercept(&name, move |api| rule(api, healed)));
            sleep(length);
            nodes.iter().for_each(|node| node.proxy().heal(&name));
        }
    }
}

/// Is given a request, and the time at which the link heals.
type LinkRule = fn(Api, Instant) -> Fate;

const LINK_FAULTS: [(&str, LinkRule); 3] = [
    ("connections cut", |_, _| Fate::Cut),
    ("requests delayed", |_, healed| {
        sleep(healed.saturating_duration_since(Instant::now()));
        Fate::Pass
    }),
    ("answers to commits lost", |api, _| if api == Api::END_TXN { Fate::LoseAnswer } else { Fate::Pass }),
];

/// No fault here is a reason to exit. The run goes on, so that it can show more.
pub fn restart_any_that_exited(workers: &mut [Worker], diary: &Diary) {
    for (index, worker) in workers.iter_mut().enumerate() {
        if worker.has_exited() {
            let exit = worker.wait();
            let last_line = exit.log.lines().last().unwrap_or_default();
            diary.problem(format!("{} ended by itself with {}: {last_line}", name_of(index), exit.status));
            worker.start();
        }
    }
}

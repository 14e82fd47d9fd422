use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};
use rustix::process::Signal;

use crate::process::{Process, Scratch};
use crate::{PATIENCE, Proxy, eventually};

/// One Kafka node on free loopback ports, run by `scripts/broker`.
pub struct Broker {
    pub(crate) address: String,
    port: u16,
    proxy: Proxy,
    arguments: Vec<String>,
    process: Mutex<Option<Process>>,
    dir: Scratch,
}

impl Broker {
    /// The broker that a test binary's tests share. They must use names of their own, and leave it running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Broker> = LazyLock::new(Broker::start);
        &SHARED
    }

    /// A running broker for one test.
    pub fn start() -> Self {
        let broker = Self::stopped(&[]);
        broker.restart();
        broker
    }

    /// A broker that has an address but is not up until [`restart`](Self::restart). Properties are `name=value`.
    pub fn stopped(properties: &[&str]) -> Self {
        Self::node(free_port(), properties)
    }

    pub(crate) fn node(controller_port: u16, properties: &[&str]) -> Self {
        let (port, proxied_port) = (free_port(), free_port());
        let (address, proxy) = (format!("127.0.0.1:{port}"), Proxy::to(proxied_port));
        let mut arguments = vec![
            "--port".into(),
            port.to_string(),
            "--controller-port".into(),
            controller_port.to_string(),
            // A client is told the addresses of the listener that it came by, so one that starts at a proxy stays there.
            format!(
                "listeners=PLAINTEXT://{address},PROXIED://127.0.0.1:{proxied_port},CONTROLLER://127.0.0.1:{controller_port}"
            ),
            format!("advertised.listeners=PLAINTEXT://{address},PROXIED://{}", proxy.address()),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT".into(),
        ];
        arguments.extend(properties.iter().map(ToString::to_string));
        Self { address, port, proxy, arguments, process: Mutex::default(), dir: Scratch::default() }
    }

    /// Another way in, on which a test can make requests fail.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Where clients connect.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The start of a client's configuration.
    pub fn client_config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.address.clone())])
    }

    /// Kills it as `kill -9` does. Its data stays.
    pub fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    /// Kills it if it is running, starts it on the same data and ports, and waits until it serves transactions.
    pub fn restart(&self) {
        self.launch();
        self.await_listening();
        self.await_coordinators();
    }

    /// As [`restart`](Self::restart), without the wait.
    pub fn launch(&self) {
        self.kill();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/broker"));
        command.arg("--dir").arg(self.dir.path()).args(&self.arguments);
        *self.process.lock().unwrap() = Some(Process::spawn(&mut command, self.dir.path().join("broker.log")));
    }

    pub(crate) fn await_listening(&self) {
        eventually("the broker listens", || {
            self.process.lock().unwrap().as_mut().expect("a running broker").assert_running();
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok()
        });
    }

    /// Kafka makes its coordinators' topics on first use, which no test should have to sit through.
    pub(crate) fn await_coordinators(&self) {
        let mut config = self.client_config();
        let producer: BaseProducer = config.set("transactional.id", "harness").create().expect("make a producer");
        producer.init_transactions(PATIENCE).expect("reach the transaction coordinator");
        self.create_topic("harness", 1);
        self.group_offsets("harness", "harness");
    }

    /// Stops it for a while with SIGSTOP: connections stay open, and nothing answers.
    pub fn freeze_for(&self, duration: Duration) {
        let mut process = self.process.lock().unwrap();
        let process = process.as_mut().expect("a running broker");
        process.signal(Signal::STOP);
        std::thread::sleep(duration);
        process.signal(Signal::CONT);
    }
}

/// Below the range that outgoing connections draw from, so that none takes the port while the broker is down.
pub(crate) fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..32_000)).take(1000);
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).expect("a free port")
}

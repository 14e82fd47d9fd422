//! A loopback proxy in front of one broker. It knows just enough of Kafka's protocol to tell requests and clients apart.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// The kind of a request, by its key in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Api(i16);

#[expect(missing_docs, reason = "these are the protocol's own names")]
impl Api {
    pub const PRODUCE: Self = Self(0);
    pub const FETCH: Self = Self(1);
    pub const LIST_OFFSETS: Self = Self(2);
    pub const SYNC_GROUP: Self = Self(14);
    pub const INIT_PRODUCER_ID: Self = Self(22);
    pub const ADD_PARTITIONS_TO_TXN: Self = Self(24);
    pub const ADD_OFFSETS_TO_TXN: Self = Self(25);
    pub const END_TXN: Self = Self(26);
    pub const TXN_OFFSET_COMMIT: Self = Self(28);
}

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It reaches the broker.
    Pass,
    /// Its connection is closed instead.
    Cut,
    /// Its connection stays open, and nothing on it reaches the broker any more.
    Lose,
    /// It reaches the broker, and no answer on its connection comes back any more.
    LoseAnswer,
}

type Rule = Arc<dyn Fn(Api) -> Fate + Send + Sync>;
type Rules = Arc<Mutex<HashMap<String, Rule>>>;

/// Passes everything on, until it is given a rule for a client.
pub struct Proxy {
    port: u16,
    rules: Rules,
    is_closed: Arc<AtomicBool>,
}

impl Proxy {
    pub(crate) fn to(broker_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let port = listener.local_addr().expect("a bound address").port();
        let proxy = Self { port, rules: Rules::default(), is_closed: Arc::default() };
        let (rules, is_closed) = (proxy.rules.clone(), proxy.is_closed.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst)) {
                let rules = rules.clone();
                // An error only means that one side has gone, which the other learns from its connection.
                std::thread::spawn(move || relay(&client, broker_port, &rules));
            }
        });
        proxy
    }

    /// Where clients connect.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Asks `rule` about each request whose `client.id` is `client`. While it blocks, the request is held, and so is
    /// whatever follows on its connection. A held request can still be passed on after its sender has gone.
    pub fn intercept(&self, client: &str, rule: impl Fn(Api) -> Fate + Send + Sync + 'static) {
        self.rules.lock().unwrap().insert(client.to_owned(), Arc::new(rule));
    }

    /// Takes back the rule for a client.
    pub fn heal(&self, client: &str) {
        self.rules.lock().unwrap().remove(client);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // This wakes the listener.
        let _ = TcpStream::connect(self.address());
    }
}

fn relay(client: &TcpStream, broker_port: u16, rules: &Rules) -> io::Result<()> {
    let broker = TcpStream::connect((Ipv4Addr::LOCALHOST, broker_port))?;
    client.set_nodelay(true).and(broker.set_nodelay(true))?;
    let loses_answers = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let _ = relay_answers(&broker, client, &loses_answers);
            client.shutdown(Shutdown::Both)
        });
        let _ = relay_requests(client, &broker, rules, &loses_answers);
        // The broker still reads what was sent, and then closes its side.
        client.shutdown(Shutdown::Both).and(broker.shutdown(Shutdown::Write))
    })
}

fn relay_requests(
    mut client: &TcpStream,
    mut broker: &TcpStream,
    rules: &Rules,
    loses_answers: &AtomicBool,
) -> io::Result<()> {
    loop {
        let mut size = [0; 4];
        client.read_exact(&mut size)?;
        let mut request = size.to_vec();
        request.resize(4 + u32::from_be_bytes(size) as usize, 0);
        client.read_exact(&mut request[4..])?;

        let (api, sender) = header(&request[4..]).ok_or(io::ErrorKind::InvalidData)?;
        let rule = rules.lock().unwrap().get(sender).cloned();
        match rule.map_or(Fate::Pass, |rule| rule(api)) {
            Fate::Pass => {}
            Fate::Cut => return Ok(()),
            Fate::Lose => return io::copy(&mut client, &mut io::sink()).map(drop),
            Fate::LoseAnswer => loses_answers.store(true, Ordering::SeqCst),
        }
        broker.write_all(&request)?;
    }
}

fn relay_answers(mut broker: &TcpStream, mut client: &TcpStream, loses_answers: &AtomicBool) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = broker.read(&mut buffer)? {
        if !loses_answers.load(Ordering::SeqCst) {
            client.write_all(&buffer[..length])?;
        }
    }
    Ok(())
}

/// A request starts with its key, its version, a correlation id, and its client's id after a length.
fn header(request: &[u8]) -> Option<(Api, &str)> {
    let number = |at| request.get(at..)?.first_chunk().copied().map(i16::from_be_bytes);
    let client = request.get(10..10 + usize::try_from(number(8)?).unwrap_or(0))?;
    Some((Api(number(0)?), str::from_utf8(client).ok()?))
}

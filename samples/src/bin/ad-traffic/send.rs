//! Makes up impressions and clicks, with the flaws of real traffic: repeats, disorder, and clicks that come too late.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost::Message;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use tidegate_samples::join::{Click, Impression};

use crate::Result;
use crate::topics::PATIENCE;

/// How long a record may be under way. It is within the job's `out_of_order`.
const MAX_DELAY_MS: i64 = 1500;

struct Letter {
    topic: &'static str,
    request: String,
    time_ms: i64,
    payload: Vec<u8>,
}

/// Records by the time at which they reach Kafka.
#[derive(Default)]
struct UnderWay(BTreeMap<i64, Vec<Letter>>);

impl UnderWay {
    fn post(&mut self, topic: &'static str, request: &str, time_ms: i64, record: &impl Message) {
        let letter = Letter { topic, request: request.to_owned(), time_ms, payload: record.encode_to_vec() };
        self.0.entry(time_ms + fastrand::i64(0..MAX_DELAY_MS)).or_default().push(letter);
    }

    fn show_ad(&mut self, time_ms: i64, window_ms: i64) {
        let request = format!("{:016x}", fastrand::u64(..));
        let impression = Impression {
            request: request.clone(),
            user: format!("user-{}", fastrand::u32(..100_000)),
            item: fastrand::u32(..10_000),
            time_ms,
            features: std::iter::repeat_with(|| fastrand::u8(..)).take(64).collect(),
        };
        let copies = if fastrand::f64() < 0.05 { 2 } else { 1 };
        for _ in 0..copies {
            self.post("impressions", &request, time_ms, &impression);
        }
        while fastrand::f64() < 0.1 {
            let time_ms = time_ms + fastrand::i64(0..window_ms * 4 / 3);
            self.post("clicks", &request, time_ms, &Click { request: request.clone(), time_ms });
        }
    }
}

pub fn run(client: &ClientConfig, rate: i64, seconds: Option<u32>, window_ms: i64) -> Result<()> {
    let mut config = client.clone();
    // The job checks that keys are placed as Java's client places them.
    config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
    let producer: ThreadedProducer<DefaultProducerContext> = config.create()?;

    let start = now_ms()?;
    let end = seconds.map_or(i64::MAX, |seconds| start + i64::from(seconds) * 1000);
    let (mut under_way, mut shown) = (UnderWay::default(), 0);
    for tick in start..end {
        while shown < (tick - start) * rate / 1000 {
            under_way.show_ad(tick, window_ms);
            shown += 1;
        }
        for letter in under_way.0.remove(&tick).unwrap_or_default() {
            let record = BaseRecord::to(letter.topic).key(&letter.request).payload(&letter.payload);
            producer.send(record.timestamp(letter.time_ms)).map_err(|(error, _)| error)?;
        }
        std::thread::sleep(Duration::from_millis((tick - now_ms()?).try_into().unwrap_or(0)));
    }
    Ok(producer.flush(PATIENCE)?)
}

fn now_ms() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

//! Creates and reads the job's topics.

use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::Result;

pub const PATIENCE: Duration = Duration::from_secs(60);
const PARTITIONS: i32 = 4;

pub fn await_broker(client: &ClientConfig) -> Result<()> {
    let consumer: BaseConsumer = client.create()?;
    if consumer.fetch_metadata(None, Duration::from_secs(1)).is_err() {
        eprintln!("waiting up to {PATIENCE:?} for Kafka");
        consumer.fetch_metadata(None, PATIENCE)?;
    }
    Ok(())
}

pub fn create(client: &ClientConfig) -> Result<()> {
    let names = ["impressions", "clicks", "samples", "late-impressions", "late-clicks"];
    // -1 is the broker's default replication.
    let topics = names.map(|name| NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(-1)));
    let admin: AdminClient<_> = client.create()?;
    let request = admin.create_topics(&topics, &AdminOptions::new());
    for outcome in tokio::runtime::Builder::new_current_thread().build()?.block_on(request)? {
        match outcome {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((topic, error)) => return Err(format!("could not create `{topic}`: {error}").into()),
        }
    }
    Ok(())
}

/// Reads a topic's committed records from its start.
pub struct Reader {
    consumer: BaseConsumer,
    pub partitions: usize,
}

/// What a [`Reader`] found next.
pub enum Next<T> {
    Record { partition: usize, record: T },
    EndOf { partition: usize },
    Nothing,
}

impl Reader {
    pub fn new(client: &ClientConfig, topic: &str) -> Result<Self> {
        let mut config = client.clone();
        config.set("group.id", "ad-traffic").set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        let consumer: BaseConsumer = config.create()?;
        let partitions = consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len();
        if partitions == 0 {
            return Err(format!("there is no topic `{topic}`; create it with `ad-traffic topics`").into());
        }
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(topic, 0, i32::try_from(partitions)? - 1);
        assignment.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&assignment)?;
        Ok(Self { consumer, partitions })
    }

    pub fn next<T: prost::Message + Default>(&self) -> Result<Next<T>> {
        Ok(match self.consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => Next::Record {
                partition: message.partition().try_into()?,
                record: T::decode(message.payload().unwrap_or_default())?,
            },
            Some(Err(KafkaError::PartitionEOF(partition))) => Next::EndOf { partition: partition.try_into()? },
            // The client reconnects by itself.
            Some(Err(_)) | None => Next::Nothing,
        })
    }

    /// Each partition's records, up to its present end.
    pub fn read_all<T: prost::Message + Default + Clone>(self) -> Result<Vec<Vec<T>>> {
        let (mut records, mut ended) = (vec![Vec::new(); self.partitions], vec![false; self.partitions]);
        let mut heard = Instant::now();
        while ended.contains(&false) {
            match self.next()? {
                Next::Record { partition, record } => records[partition].push(record),
                Next::EndOf { partition } => ended[partition] = true,
                Next::Nothing if heard.elapsed() > PATIENCE => return Err("the broker has gone silent".into()),
                Next::Nothing => continue,
            }
            heard = Instant::now();
        }
        Ok(records)
    }
}

//! The `[kafka]` section.

mod rules;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use tidegate::{Config, Error, ErrorKind, Result};

use super::native::{Properties, Rejection, check_property};

pub(super) struct Settings {
    pub brokers: String,
    /// For the job's own topics. Without it, the cluster's default applies.
    pub replication: Option<u16>,
    /// The user's properties, under librdkafka's main names: for every client, and for one kind.
    pub common: Properties,
    pub producer: Properties,
    pub consumer: Properties,
}

fn refuse(key: &str, problem: impl Display, remedy: impl Display) -> Error {
    Error::new(ErrorKind::Settings, format_args!("setting `kafka.{key}` {problem}")).with_remedy(remedy)
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self> {
        let (mut brokers, mut replication) = (None, None);
        let [mut common, mut producer, mut consumer] = <[Properties; 3]>::default();
        for (key, value) in config.raw_strings("kafka")? {
            match key.split_once('.') {
                None if key == "brokers" => brokers = Some(read_brokers(&value)?),
                None if key == "replication" => replication = Some(read_replication(&value)?),
                Some(("properties", name)) => add(&mut common, &key, name, value, &[])?,
                Some(("producer", name)) => add(&mut producer, &key, name, value, rules::CONSUMER_ONLY)?,
                Some(("consumer", name)) => add(&mut consumer, &key, name, value, rules::PRODUCER_ONLY)?,
                _ => {
                    let remedy = "use `brokers` or `replication`, or put a client property under \
                        `[kafka.properties]`, `[kafka.producer]` or `[kafka.consumer]`";
                    return Err(refuse(&key, "is unknown", remedy));
                }
            }
        }
        let remedy = "set it, or `TIDEGATE_KAFKA__BROKERS`, to a list such as \"kafka-1:9092,kafka-2:9092\"";
        let brokers = brokers.ok_or_else(|| refuse("brokers", "is missing", remedy))?;
        Ok(Self { brokers, replication, common, producer, consumer })
    }
}

fn read_brokers(list: &str) -> Result<String> {
    let is_address = |broker: &&str| {
        let (host, port) = broker.rsplit_once(':').filter(|_| !broker.ends_with(']')).unwrap_or((broker, "9092"));
        let host = host.split_once("://").map_or(host, |(_, host)| host);
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]%".contains(c));
        is_host && port.parse::<u16>().is_ok_and(|port| port > 0)
    };
    let brokers: Vec<_> = list.split([',', ' ', '\n']).map(str::trim).filter(|broker| !broker.is_empty()).collect();
    if brokers.is_empty() || !brokers.iter().all(is_address) {
        // Not quoted, since a pasted URL may hold a password.
        return Err(refuse("brokers", "is not a list of addresses", "write `host:port`, with commas between brokers"));
    }
    Ok(brokers.join(","))
}

fn read_replication(text: &str) -> Result<u16> {
    let count = text.trim().parse().ok().filter(|count| (1..=i16::MAX as u16).contains(count));
    count.ok_or_else(|| refuse("replication", "is not a count of replicas", "write a whole number from 1, such as 3"))
}

fn add(properties: &mut Properties, key: &str, written: &str, value: String, misplaced: &[&str]) -> Result<()> {
    let name = rules::main_name(written);
    if let Some(reason) = rules::reserved_because(&name) {
        return Err(refuse(key, format_args!("cannot be set, because {reason}"), "remove it"));
    }
    if misplaced.contains(&name.as_str()) {
        return Err(refuse(key, "is for the other kind of client", "move it under `[kafka.properties]`"));
    }
    check_property(&name, &value).map_err(|rejection| match rejection {
        Rejection::Unknown => {
            refuse(key, "is not a librdkafka property", "check its name against librdkafka's CONFIGURATION.md")
        }
        Rejection::Invalid(why) if why.contains("OpenSSL") => {
            refuse(key, "needs TLS, which this build lacks", "enable the feature `kafka-tls` of tidegate-connectors")
        }
        Rejection::Invalid(_) if rules::is_secret(&name) => refuse(key, "is not valid", "correct its value"),
        Rejection::Invalid(why) => refuse(key, format_args!("is not valid: {}", why.trim()), "correct its value"),
    })?;
    match properties.insert(name, value.clone()) {
        Some(other) if other != value => Err(refuse(key, "is also set under another name", "keep one of the two")),
        _ => Ok(()),
    }
}

//! Keeps the manifest in the job's compacted control topic.
//!
//! Each proposal has a key of its own, `manifest/<revision>/<nonce>/<checksum>`, so compaction keeps them all, and every reader
//! agrees on which was the first of its revision.

use std::collections::BTreeSet;
use std::task::Waker;
use std::time::Duration;

use super::{Manifest, damaged};
use crate::Result;
use crate::log::{Log, Message, Messages, Retention};
use crate::runtime::drain::Orders;
use crate::runtime::patience::{Pause, patiently};

const PREFIX: &str = "manifest/";

pub(in crate::runtime) fn control_topic(job: &str) -> String {
    format!("{job}-control")
}

pub(in crate::runtime) struct Control<'a> {
    log: &'a dyn Log,
    job: &'a str,
    topic: String,
}

/// What a control topic says.
#[derive(Default)]
pub(in crate::runtime) struct Stored {
    /// The one in force. Its revision is 0 if the job has never run.
    pub manifest: Manifest,
    pub orders: Orders,
    /// The journals and shuffles of every revision.
    pub own_topics: BTreeSet<String>,
}

impl<'a> Control<'a> {
    /// Creates the topic unless it exists.
    pub fn open(log: &'a dyn Log, job: &'a str) -> Result<Self> {
        let topic = control_topic(job);
        log.ensure(&topic, 1, Retention::LatestPerKey)?;
        Ok(Self { log, job, topic })
    }

    /// Reads the topic if there is one, and creates nothing.
    pub fn peek(log: &'a dyn Log, job: &'a str, pause: Pause<'_>) -> Result<Stored> {
        let topic = control_topic(job);
        match patiently(pause, || log.describe(&topic))? {
            Some(_) => Self { log, job, topic }.read(pause),
            None => Ok(Stored::default()),
        }
    }

    pub fn read(&self, pause: Pause<'_>) -> Result<Stored> {
        let mut stored = Stored::default();
        let bounds = patiently(pause, || self.log.bounds(&self.topic, 0))?;
        stored.orders.offset = bounds.end;
        if bounds.start == bounds.end {
            return Ok(stored);
        }
        let feed = patiently(pause, || self.log.feed(&self.topic, 1, 1 << 20))?;
        let mut reader = patiently(pause, || feed.open(0, bounds.start, Waker::noop().clone()))?;
        let mut messages = Messages::default();
        while reader.position() < bounds.end {
            messages.clear();
            reader.read(&mut messages, 1_000, 1 << 20)?;
            messages.iter().try_for_each(|message| self.take(&message, &mut stored))?;
            if messages.is_empty() {
                pause(Duration::from_millis(2))?;
            }
        }
        Ok(stored)
    }

    fn take(&self, message: &Message<'_>, stored: &mut Stored) -> Result<()> {
        let (key, json) = (message.key.unwrap_or_default(), message.value.unwrap_or_default());
        if stored.orders.hear(message) || !key.starts_with(PREFIX.as_bytes()) {
            return Ok(());
        }
        let place = format!("topic `{}`", self.topic);
        // A wrong digit in a state's id would make that state seem empty.
        if !key.ends_with(checksum(json).as_bytes()) {
            return Err(damaged(place, "it fails its checksum"));
        }
        let proposal = Manifest::parse(json, place)?;
        stored.own_topics.extend(proposal.own_topics(self.job));
        if proposal.revision > stored.manifest.revision {
            stored.manifest = proposal;
        }
        Ok(())
    }

    pub fn propose(&self, manifest: &Manifest) -> Result<()> {
        let value = serde_json::to_vec(manifest).expect("a manifest is plain data");
        let key = format!("{PREFIX}{}/{:016x}{}", manifest.revision, fastrand::u64(..), checksum(&value));
        let message = Message { key: Some(key.as_bytes()), value: Some(&value), ..Message::default() };
        self.log.append(&self.topic, 0, message).map(drop)
    }
}

fn checksum(json: &[u8]) -> String {
    format!("/{:08x}", crc32fast::hash(json))
}

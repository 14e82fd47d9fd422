//! Keeps the manifest in the job's compacted control topic.
//!
//! Each proposal has a key of its own, `manifest/<revision>/<nonce>`, so compaction keeps them all, and every reader
//! agrees on which was the first of its revision.

use std::task::Waker;
use std::time::Duration;

use super::{FORMAT, Manifest};
use crate::log::{Log, Message, Messages, Retention};
use crate::runtime::patience::{Pause, patiently};
use crate::{Error, ErrorKind, Result};

const PREFIX: &str = "manifest/";

pub(in crate::runtime) fn control_topic(job: &str) -> String {
    format!("{job}-control")
}

pub(super) struct Control<'a> {
    log: &'a dyn Log,
    topic: String,
}

impl<'a> Control<'a> {
    pub fn open(log: &'a dyn Log, job: &str) -> Result<Self> {
        let topic = control_topic(job);
        log.ensure(&topic, 1, Retention::LatestPerKey)?;
        Ok(Self { log, topic })
    }

    /// The manifest in force; an empty one if the job has never run.
    pub fn read(&self, pause: Pause<'_>) -> Result<Manifest> {
        let mut manifest = Manifest { format: FORMAT, ..Manifest::default() };
        let bounds = patiently(pause, || self.log.bounds(&self.topic, 0))?;
        if bounds.start == bounds.end {
            return Ok(manifest);
        }
        let feed = patiently(pause, || self.log.feed(&self.topic, 1, 1 << 20))?;
        let mut reader = patiently(pause, || feed.open(0, bounds.start, Waker::noop().clone()))?;
        let mut messages = Messages::default();
        while reader.position() < bounds.end {
            messages.clear();
            reader.read(&mut messages, 1_000, 1 << 20)?;
            for message in messages.iter().filter(|it| it.key.is_some_and(|key| key.starts_with(PREFIX.as_bytes()))) {
                let proposal = self.parse(message.value.unwrap_or_default())?;
                if proposal.revision > manifest.revision {
                    manifest = proposal;
                }
            }
            if messages.is_empty() {
                pause(Duration::from_millis(2))?;
            }
        }
        Ok(manifest)
    }

    fn parse(&self, value: &[u8]) -> Result<Manifest> {
        serde_json::from_slice(value).ok().filter(|manifest: &Manifest| manifest.format == FORMAT).ok_or_else(|| {
            let cause = format_args!("the manifest in topic `{}` has a format that this build cannot read", self.topic);
            Error::new(ErrorKind::Incompatible, cause).with_remedy("run the newer build that wrote it")
        })
    }

    pub fn propose(&self, manifest: &Manifest) -> Result<()> {
        let key = format!("{PREFIX}{}/{:016x}", manifest.revision, fastrand::u64(..));
        let value = serde_json::to_vec(manifest).expect("a manifest is plain data");
        let message = Message { key: Some(key.as_bytes()), value: Some(&value), ..Message::default() };
        self.log.append(&self.topic, 0, message).map(drop)
    }
}

//! Hands out one partition's messages. It takes each fetch from the client whole, so that the next one is under way
//! while this one is used.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tidegate::log::{Messages, Reader};
use tidegate::{Error, Result};

use super::Consumers;
use super::gear::Gearbox;
use crate::kafka::clients::MESSAGE_OVERHEAD;
use crate::kafka::native::{Code, Failure, Fetched, Fetcher};
use crate::kafka::padding::is_padding;

pub(super) struct KafkaReader {
    consumers: Arc<Consumers>,
    partition: u32,
    waker: Waker,
    gearbox: Gearbox,
    /// None after a lasting failure.
    fetcher: Option<Fetcher>,
    /// The last fetch, of which the first `taken` messages have been handed out.
    messages: Messages,
    taken: usize,
    fetched: Fetched,
}

impl KafkaReader {
    pub fn open(consumers: Arc<Consumers>, share: usize, partition: u32, offset: u64, waker: Waker) -> Result<Self> {
        let (gearbox, fetched) = (Gearbox::new(share), Fetched { next: offset, ..Fetched::default() });
        let messages = Messages::default();
        let mut reader = Self { consumers, partition, waker, gearbox, fetcher: None, messages, taken: 0, fetched };
        reader.restart();
        reader.check()?;
        Ok(reader)
    }

    fn restart(&mut self) {
        self.fetcher = None;
        match self.consumers.fetch(self.gearbox.gear(), self.partition, self.fetched.next, self.waker.clone()) {
            Ok(fetcher) => self.fetcher = Some(fetcher),
            Err(failure) => self.fetched.failure = Some(failure),
        }
    }

    /// Replaces the last fetch, which has been handed out, with whatever has come since.
    fn refill(&mut self) {
        let Some(fetcher) = &mut self.fetcher else { return };
        self.messages.clear();
        self.taken = 0;
        let Some(fetched) = fetcher.drain(&mut self.messages, Duration::ZERO) else { return };
        self.fetched = fetched;

        let gear = self.gearbox.gear();
        if !self.messages.is_empty() {
            let unpacked = self.messages.size() + self.messages.len() * MESSAGE_OVERHEAD;
            self.gearbox.observe(self.fetched.wire_bytes, unpacked);
        }
        let hiccup = self.fetched.failure.take_if(|failure| failure.is_transient());
        if self.fetched.failure.is_some() {
            self.fetcher = None;
        } else if hiccup.is_some() || gear != self.gearbox.gear() {
            let (topic, partition, gear) = (&self.consumers.topic, self.partition, self.gearbox.gear());
            tracing::debug!(topic, partition, ?gear, ?hiccup, "restarting a fetch");
            // The buffer may have grown far past the share.
            self.messages = self.messages.clone();
            self.restart();
        }
    }

    fn check(&self) -> Result<()> {
        self.fetched.failure.clone().map_or(Ok(()), |failure| Err(self.explain(failure)))
    }

    fn explain(&self, mut failure: Failure) -> Error {
        if failure.code == Code::AutoOffsetReset {
            failure.text = "that offset has been deleted, or is past the partition's end".into();
        }
        let (topic, partition, offset) = (&self.consumers.topic, self.partition, self.fetched.next);
        failure.while_trying(format_args!("read topic `{topic}`, partition {partition} from offset {offset}"))
    }
}

impl Reader for KafkaReader {
    fn read(&mut self, into: &mut Messages, max_messages: usize, max_bytes: usize) -> Result<()> {
        let held = into.len();
        while into.len() < max_messages && into.size() < max_bytes {
            if self.taken == self.messages.len() {
                self.refill();
            }
            let Some(message) = self.messages.get(self.taken) else {
                // What came before a failure is handed out first.
                if into.len() == held {
                    self.check()?;
                } else if self.fetched.failure.is_some() {
                    self.waker.wake_by_ref();
                }
                break;
            };
            if !is_padding(&message) {
                into.push(message);
            }
            self.taken += 1;
        }
        Ok(())
    }

    fn position(&self) -> u64 {
        self.messages.get(self.taken).map_or(self.fetched.next, |message| message.offset)
    }

    fn is_caught_up(&self) -> bool {
        self.fetched.at_end && self.taken == self.messages.len()
    }
}

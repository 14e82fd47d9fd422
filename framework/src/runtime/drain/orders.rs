//! The orders to drain and to stop, as the control topic holds them. A tombstone takes one back.

use serde::{Deserialize, Serialize};

use super::DrainId;
use crate::log::{Log, Message};
use crate::runtime::manifest::control_topic;
use crate::{Error, ErrorKind, Result, Timestamp};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Order {
    pub id: DrainId,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Orders {
    /// It lapses unless it is repeated.
    pub drain: Option<Order>,
    /// It holds until it is taken back, since a platform restarts workers that exit.
    pub stop: Option<Order>,
    /// How far the control topic had been read.
    pub offset: u64,
}

impl Orders {
    pub const DRAIN: &str = "drain";
    pub const STOP: &str = "stop";

    /// Returns whether the message was about an order.
    pub fn hear(&mut self, message: &Message<'_>) -> bool {
        let order = message.value.map(serde_json::from_slice::<Order>);
        match message.key.and_then(|key| str::from_utf8(key).ok()) {
            Some(Self::DRAIN) => self.drain = order.and_then(Result::ok),
            // To overlook one could repeat output, so one that cannot be read counts too.
            Some(Self::STOP) => self.stop = order.map(Result::unwrap_or_default),
            _ => return false,
        }
        true
    }

    pub fn give(log: &dyn Log, job: &str, key: &str, order: Option<Order>) -> Result<()> {
        let value = order.map(|order| serde_json::to_vec(&order).expect("an order is plain data"));
        let message = Message { key: Some(key.as_bytes()), value: value.as_deref(), ..Message::default() };
        log.append(&control_topic(job), 0, message).map(drop)
    }

    pub fn refuse_if_stopped(&self, job: &str) -> Result<()> {
        let Some(Order { at, .. }) = self.stop else { return Ok(()) };
        Err(Error::new(ErrorKind::Refused, format_args!("job `{job}` was stopped with a savepoint at {at}"))
            .with_remedy("start another job from the savepoint, or let this one go on with `Job::resume`"))
    }
}

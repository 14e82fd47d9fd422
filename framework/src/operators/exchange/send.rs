//! The sending side of an exchange.
//!
//! Nothing is visible before its checkpoint commits, so the watermark is sent only at a barrier, after the records.

use std::sync::Arc;
use std::time::Duration;

use super::Route;
use super::wire::{self, Envelope};
use crate::graph::Wiring;
use crate::operators::{Meta, Push, Step, guard};
use crate::runtime::{Effects, Lane};
use crate::state::Store;
use crate::{Codec, Error, Partitioner, Result, Timestamp};

/// How often at most a task that gets no records is sent a watermark.
const BARE_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Dispatch<T> {
    name: Arc<str>,
    codec: Arc<dyn Codec<T>>,
    route: Route,
    lane: Lane,
    envelope: Envelope,
    /// The target of the last record, if they are dealt out in turn.
    turn: u32,
    targets: Vec<Target>,
    watermark: Timestamp,
    next_bare: Duration,
    value: Vec<u8>,
    frame: Vec<u8>,
}

#[derive(Clone)]
struct Target {
    has_records: bool,
    /// The last watermark that it was sent.
    knows: Timestamp,
}

impl<T> Dispatch<T> {
    pub fn new(codec: Arc<dyn Codec<T>>, route: Route, wiring: &mut Wiring<'_>) -> Self {
        let topic = wiring.deployment.shuffle_of(&wiring.name());
        Self {
            name: wiring.name(),
            codec,
            envelope: Envelope::new(wiring.task.partition),
            route,
            turn: wiring.task.partition,
            targets: vec![Target { has_records: false, knows: Timestamp::MIN }; topic.info.partitions as usize],
            lane: wiring.outbox.lane(topic),
            watermark: Timestamp::MIN,
            next_bare: Duration::ZERO,
            value: Vec::new(),
            frame: Vec::new(),
        }
    }
}

impl<T: 'static> Push<T> for Dispatch<T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        guard(&self.name, || {
            let (targets, only) = (self.targets.len() as u32, |target| target..target + 1);
            let chosen = match self.route {
                Route::ByKey => only(Partitioner::Murmur2.partition(meta.key.unwrap_or_default(), targets)),
                Route::InTurn => {
                    self.turn = (self.turn + 1) % targets;
                    only(self.turn)
                }
                Route::ToAll { .. } => 0..targets,
            };
            self.value.clear();
            self.codec.encode(&record, &mut self.value).map_err(Error::unencodable)?;
            self.frame.clear();
            wire::write_record(meta, &self.value, &mut self.frame);
            for target in chosen {
                self.targets[target as usize].has_records = true;
                effects.outbox.pack(self.lane, target, self.envelope.for_origin(meta.origin), &self.frame)?;
            }
            Ok(())
        })
    }
}

impl<T> Step for Dispatch<T> {
    fn take_due(&mut self, watermark: Timestamp, _: Timestamp, _: &mut Store) -> Result<bool> {
        if !matches!(self.route, Route::ToAll { .. }) {
            self.watermark = watermark;
        }
        Ok(false)
    }

    fn caught_up(&mut self) {
        if self.route == (Route::ToAll { loads_first: true }) {
            self.watermark = Timestamp::MAX;
        }
    }

    fn watermark(&self) -> Timestamp {
        self.watermark
    }

    fn next_timer(&self) -> Timestamp {
        Timestamp::MAX
    }

    fn wants_barrier(&self, uptime: Duration) -> bool {
        uptime >= self.next_bare && self.targets.iter().any(|target| target.knows < self.watermark)
    }

    fn seal(&mut self, effects: &mut Effects) -> Result<()> {
        let to_all = self.wants_barrier(effects.uptime);
        if to_all {
            self.next_bare = effects.uptime + BARE_INTERVAL;
        }
        self.frame.clear();
        wire::write_watermark(self.watermark, &mut self.frame);
        for (target, partition) in self.targets.iter_mut().zip(0..) {
            if (std::mem::take(&mut target.has_records) || to_all) && target.knows < self.watermark {
                target.knows = self.watermark;
                effects.outbox.pack(self.lane, partition, self.envelope.for_origin(None), &self.frame)?;
            }
        }
        Ok(())
    }
}

//! The receiving side of an exchange. Its watermark is the least of its senders'; one not yet heard from holds it back.

use std::sync::Arc;

use super::Route;
use super::wire::{Frame, Pack, foreign};
use crate::error::with_sources;
use crate::graph::{NodeId, Wiring};
use crate::log::{Message, Messages};
use crate::operators::{Downstream, Intake, ShowKeys, guard};
use crate::runtime::Effects;
use crate::{BoxError, Codec, Error, ErrorKind, Result, Timestamp};

pub(super) struct Receive<T> {
    name: Arc<str>,
    codec: Arc<dyn Codec<T>>,
    tag: &'static [u8],
    route: Route,
    senders: Vec<Timestamp>,
    next: Downstream<T>,
}

impl<T: 'static> Receive<T> {
    pub fn new(
        codec: Arc<dyn Codec<T>>,
        tag: &'static [u8],
        route: Route,
        sender: NodeId,
        wiring: &mut Wiring<'_>,
    ) -> Self {
        let senders = wiring.deployment.stages[wiring.deployment.plan.stage_of(sender)].partitions;
        let senders = vec![Timestamp::MIN; senders as usize];
        Self { name: wiring.name(), codec, tag, route, senders, next: wiring.output(0) }
    }
}

impl<T: 'static> Intake for Receive<T> {
    fn receive(&mut self, message: &Message<'_>, effects: &mut Effects) -> Result<Timestamp> {
        let pack = Pack::open(message.key, message.value).map_err(|error| error.in_step(&self.name))?;
        let sender = pack.sender as usize;
        for frame in pack {
            match frame.map_err(|error| error.in_step(&self.name))? {
                Frame::Watermark(watermark) => {
                    let known = self.senders.get_mut(sender).ok_or_else(|| foreign().in_step(&self.name))?;
                    *known = watermark.max(*known);
                }
                Frame::Record(meta, value) => {
                    let own = value.strip_prefix(self.tag).unwrap_or(value);
                    let letter = Message { key: meta.key, value: Some(own), ..Message::default() };
                    effects.attempt(&letter, meta.origin, |effects| {
                        guard(&self.name, || {
                            self.next.push(self.codec.decode(value).map_err(undecodable)?, &meta, effects)
                        })
                    })?;
                }
            }
        }
        Ok(self.watermark())
    }

    fn keys(&self, batch: &Messages, show: ShowKeys<'_>) -> Result<()> {
        let packs = batch
            .iter()
            .filter(|_| self.route == Route::ByKey)
            .filter_map(|message| Pack::open(message.key, message.value).ok());
        show(&mut packs.flat_map(|pack| pack.map_while(Result::ok)).filter_map(|frame| match frame {
            Frame::Record(meta, _) => meta.key,
            Frame::Watermark(_) => None,
        }))
    }

    fn watermark(&self) -> Timestamp {
        self.senders.iter().copied().min().unwrap_or(Timestamp::MIN)
    }

    fn is_loading(&self) -> bool {
        self.route == Route::ToAll { loads_first: true } && self.watermark() < Timestamp::MAX
    }

    fn save(&self) -> Vec<i64> {
        self.senders.iter().map(|watermark| watermark.as_millis()).collect()
    }

    fn load(&mut self, saved: &[i64]) {
        // If the sending stage has been replaced by a wider one, its new tasks must not take time back.
        let least = saved.iter().min().copied().unwrap_or(i64::MIN);
        let saved = saved.iter().copied().chain(std::iter::repeat(least));
        self.senders.iter_mut().zip(saved).for_each(|(watermark, saved)| *watermark = Timestamp::from_millis(saved));
    }
}

#[cold]
fn undecodable(error: BoxError) -> Error {
    Error::new(ErrorKind::BadRecord, format_args!("a shuffled record cannot be decoded: {}", with_sources(&*error)))
        .with_remedy("let the record's type read what the last build wrote")
}

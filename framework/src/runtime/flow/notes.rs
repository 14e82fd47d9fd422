//! What workers tell each other of event time, on the control topic, under the key `time/<worker>`.
//!
//! A note is repeated for as long as it holds, and lapses otherwise. So a listener can start at the topic's end, and a
//! dead worker's last word does no harm. A worker with nothing to say, or that runs the whole job, writes nothing.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Quiet;
use super::board::Heard;
use crate::log::{Message, Messages, Reader};
use crate::runtime::Deployment;
use crate::runtime::manifest::control_topic;
use crate::{Result, Timestamp};

const PREFIX: &str = "time/";
const FORMAT: u32 = 1;
const REPEAT: Duration = Duration::from_secs(1);
const LAPSE: Duration = Duration::from_secs(5);
/// A partition that keeps up has unread data only for moments, which is not worth a note.
const BEHIND_FOR: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Note {
    format: u32,
    /// By source: the least watermark among the worker's partitions that have unread data.
    slowest: BTreeMap<String, Timestamp>,
    /// The watermark that the worker's steps wait for.
    awaited: Timestamp,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The note in force, and the uptime at which it was last written.
    said: Option<(Note, Duration)>,
    reader: Option<Box<dyn Reader>>,
    listens_until: Duration,
}

impl Notes {
    pub fn exchange(&mut self, deployment: &Deployment) -> Result<()> {
        let (flow, now) = (&deployment.flow, deployment.home.clock.uptime());
        let (note, is_alone, runs_sources) = {
            let board = flow.board.lock();
            let slowest = flow.sources.iter().filter(|(_, rules)| !rules.peers.is_empty()).filter_map(|(source, _)| {
                let name = deployment.plan.graph.nodes[*source].name.to_string();
                Some((name, board.slowest_here(*source, now.checked_sub(BEHIND_FOR)?)?))
            });
            let awaited = match follows_the_clock(deployment) {
                true => board.awaited_here(deployment.home.clock.now()),
                false => Timestamp::MIN,
            };
            let note = Note { format: FORMAT, slowest: slowest.collect(), awaited };
            (note, board.timers.len() == deployment.task_count(), !board.standings.is_empty())
        };
        let is_behind = !note.slowest.is_empty();
        if !is_alone && (is_behind || runs_sources && follows_the_clock(deployment)) {
            self.listens_until = now + LAPSE;
        }
        let has_news = !is_alone && (is_behind || note.awaited > Timestamp::MIN);
        self.say(has_news.then_some(note), deployment, now).and(self.listen(deployment, now))
    }

    fn say(&mut self, note: Option<Note>, deployment: &Deployment, now: Duration) -> Result<()> {
        let is_fresh = self.said.as_ref().is_none_or(|(_, at)| now < *at + REPEAT);
        if is_fresh && note.as_ref() == self.said.as_ref().map(|(said, _)| said) {
            return Ok(());
        }
        let key = format!("{PREFIX}{}", deployment.home.writer);
        let value = note.as_ref().map(|note| serde_json::to_vec(note).expect("a note is plain data"));
        let message = Message { key: Some(key.as_bytes()), value: value.as_deref(), ..Message::default() };
        deployment.log().append(&control_topic(deployment.job()), 0, message)?;
        self.said = note.map(|note| (note, now));
        Ok(())
    }

    fn listen(&mut self, deployment: &Deployment, now: Duration) -> Result<()> {
        let Some(reader) = (now < self.listens_until).then_some(self.reader.take()) else { return Ok(()) };
        let mut reader = reader.map_or_else(|| open_at_the_end(deployment), Ok)?;
        let mut messages = Messages::default();
        reader.read(&mut messages, usize::MAX, READ_BYTES)?;
        self.reader = Some(reader);

        let mut board = deployment.flow.board.lock();
        board.others.retain(|_, heard| now < heard.until);
        for message in messages.iter() {
            let worker = message.key.and_then(|key| key.strip_prefix(PREFIX.as_bytes()));
            let Some(worker) = worker.filter(|worker| *worker != deployment.home.writer.as_bytes()) else { continue };
            // Another build's note may be unreadable, or name other sources. Nothing is wrong without it.
            let note = message.value.and_then(|value| serde_json::from_slice::<Note>(value).ok());
            match note.filter(|note| note.format == FORMAT) {
                Some(note) => board.others.insert(worker.to_vec(), heard(&note, deployment, now)),
                None => board.others.remove(worker),
            };
        }
        Ok(())
    }
}

fn follows_the_clock(deployment: &Deployment) -> bool {
    deployment.flow.sources.values().any(|rules| rules.quiet != Quiet::Stands)
}

fn open_at_the_end(deployment: &Deployment) -> Result<Box<dyn Reader>> {
    let (log, topic) = (deployment.log(), control_topic(deployment.job()));
    log.feed(&topic, 1, READ_BYTES)?.open(0, log.bounds(&topic, 0)?.end, Waker::noop().clone())
}

fn heard(note: &Note, deployment: &Deployment, now: Duration) -> Heard {
    let sources = deployment.flow.sources.keys();
    let slowest = sources.filter_map(|id| Some((*id, *note.slowest.get(&*deployment.plan.graph.nodes[*id].name)?)));
    Heard { slowest: slowest.collect(), awaited: note.awaited, until: now + LAPSE }
}

//! A task's inputs, and the choice of which to read next.

use std::task::Waker;
use std::time::Duration;

use crate::graph::NodeId;
use crate::log::{Message, Messages, Reader};
use crate::operators::Intake;
use crate::runtime::deployment::InputLayout;
use crate::runtime::journal::SavedInput;
use crate::time::Clock;
use crate::{Result, Timestamp};

const BATCH_MESSAGES: usize = 512;
const BATCH_BYTES: usize = 256 << 10;
/// How far in event time an input may run ahead of one that has unread data.
pub(super) const MAX_LEAD: Duration = Duration::from_secs(2);

pub(super) struct Input {
    pub node: NodeId,
    pub intake: Box<dyn Intake>,
    /// Whether any step follows its watermark.
    pub is_timed: bool,
    /// Whether it must wait. Its [valve](super::valves) says so.
    pub is_paused: bool,
    /// Whether it is a source that a drain, or its end, has [stopped](super::brake).
    pub is_stopped: bool,
    /// Counts all that it has taken from the reader.
    pub fetched_bytes: u64,
    reader: Box<dyn Reader>,
    pub batch: Messages,
    /// How many of the batch's messages are done.
    pub done: usize,
    /// As of the last checkpoint.
    saved: SavedInput,
}

impl Input {
    pub fn open(
        layout: &InputLayout,
        partition: u32,
        saved: SavedInput,
        mut intake: Box<dyn Intake>,
        is_timed: bool,
        waker: &Waker,
    ) -> Result<Self> {
        intake.load(&saved.watermark);
        let reader = layout.feed.open(partition, saved.offset, waker.clone())?;
        Ok(Self {
            node: layout.node,
            intake,
            is_timed,
            is_paused: false,
            is_stopped: false,
            fetched_bytes: 0,
            reader,
            batch: Messages::default(),
            done: 0,
            saved,
        })
    }

    pub fn next(&self) -> Option<Message<'_>> {
        self.batch.get(self.done)
    }

    /// Whether a message is at hand, after taking what has been fetched if none was.
    fn fill(&mut self) -> Result<bool> {
        if self.next().is_none() {
            self.batch.clear();
            self.done = 0;
            self.reader.read(&mut self.batch, BATCH_MESSAGES, BATCH_BYTES)?;
            if let Some(end) = self.saved.end {
                self.batch.truncate(self.batch.iter().take_while(|message| message.offset < end).count());
            }
            // A message may be empty.
            self.fetched_bytes += (self.batch.size() + self.batch.len()) as u64;
        }
        Ok(!self.batch.is_empty())
    }

    pub fn is_caught_up(&self) -> bool {
        self.next().is_none() && self.reader.is_caught_up() || self.is_at_its_end()
    }

    pub fn is_at_its_end(&self) -> bool {
        self.saved.end.is_some_and(|end| self.offset() == end)
    }

    pub fn offset(&self) -> u64 {
        let position = || self.reader.position().min(self.saved.end.unwrap_or(u64::MAX));
        self.next().map_or_else(position, |message| message.offset)
    }

    pub fn has_moved(&self) -> bool {
        self.offset() != self.saved.offset
    }

    pub fn save(&mut self) -> SavedInput {
        (self.saved.offset, self.saved.watermark) = (self.offset(), self.intake.save());
        self.saved.clone()
    }
}

/// Picks the input that is furthest behind in event time, and takes turns among equals. This only bounds state;
/// results never depend on it.
pub(super) fn choose(inputs: &mut [Input], last: usize) -> Result<Option<usize>> {
    let mut chosen: Option<(usize, Timestamp)> = None;
    let mut limit = Timestamp::MAX;
    let count = inputs.len();
    let is_loading = inputs.iter().any(|input| input.intake.is_loading());
    for index in (1..=count).map(|step| (last + step) % count) {
        let input = &mut inputs[index];
        if input.is_stopped || is_loading && !input.intake.is_loading() {
            continue;
        }
        let watermark = if input.is_timed { input.intake.watermark() } else { Timestamp::MIN };
        let has_message = input.fill()?;
        if input.is_paused {
            continue;
        }
        if has_message {
            if chosen.is_none_or(|(_, lowest)| watermark < lowest) {
                chosen = Some((index, watermark));
            }
        } else if input.is_timed && !input.is_caught_up() {
            limit = limit.min(watermark + MAX_LEAD);
        }
    }
    Ok(chosen.filter(|(_, watermark)| *watermark <= limit).map(|(index, _)| index))
}

/// Cuts a batch short when its callbacks are slow, so that barriers and the thread's other tasks get through.
pub(super) struct Pace {
    deadline: Duration,
    taken: usize,
}

impl Pace {
    pub fn new(now: Duration) -> Self {
        Self { deadline: now + Duration::from_millis(5), taken: 0 }
    }

    /// Counts a message. Reading the clock costs as much as a fast callback, so it is read ever more rarely.
    #[inline]
    pub fn is_overdue(&mut self, clock: &Clock) -> bool {
        self.taken += 1;
        self.taken.is_power_of_two() && clock.uptime() > self.deadline
    }
}

//! Whose turn it is: one record of each key at a time, in order, and the oldest first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;

use crate::Timestamp;

#[derive(Default)]
pub(super) struct Turns {
    /// Each unanswered record's number, with the watermark that it holds.
    unanswered: BTreeMap<u64, Timestamp>,
    /// For each key that has a record ready or under way, those behind it.
    lines: HashMap<Vec<u8>, VecDeque<u64>>,
    ready: BTreeSet<u64>,
}

impl Turns {
    pub fn join(&mut self, number: u64, key: Option<&[u8]>, holds: Timestamp) {
        self.unanswered.insert(number, holds);
        match key.and_then(|key| self.lines.get_mut(key)) {
            Some(line) => line.push_back(number),
            None => {
                self.lines.extend(key.map(|key| (key.to_vec(), VecDeque::new())));
                self.ready.insert(number);
            }
        }
    }

    pub fn take_next(&mut self) -> Option<u64> {
        self.ready.pop_first()
    }

    pub fn leave(&mut self, number: u64, key: Option<&[u8]>) {
        self.unanswered.remove(&number);
        let Some(key) = key else { return };
        match self.lines.get_mut(key).and_then(VecDeque::pop_front) {
            Some(next) => drop(self.ready.insert(next)),
            None => drop(self.lines.remove(key)),
        }
    }

    pub fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// How far the step's watermark may go.
    pub fn holds(&self) -> Timestamp {
        self.unanswered.first_key_value().map_or(Timestamp::MAX, |(_, holds)| *holds)
    }
}

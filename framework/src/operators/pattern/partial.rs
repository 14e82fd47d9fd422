//! A partial match, and what the next record makes of it. Nothing here touches state.
//!
//! There is one partial match for each list of taken records. It has several *ways* to go on: its own step again, each
//! step that can come next, or the end. Each way closes by its own rule, and the partial match is over once all have.

use super::Match;
use super::definition::{Condition, Gap, Pattern, Skip};
use crate::Result;

/// The way to the end of the pattern, past negated steps. Lower bits are the ways to steps.
const TO_END: u64 = 1 << 63;

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Partial {
    /// The numbers of its records, which rise with their order.
    #[prost(uint64, repeated, tag = "1")]
    pub records: Vec<u64>,
    /// The step that took each record.
    #[prost(bytes = "vec", tag = "2")]
    pub steps: Vec<u8>,
    #[prost(uint64, tag = "3")]
    ways: u64,
    /// Whether `not_next` has yet to see its record.
    #[prost(bool, tag = "4")]
    is_fresh: bool,
    /// Whether it has been a match as it stands, so that it cannot time out.
    #[prost(bool, tag = "5")]
    pub has_matched: bool,
    /// The last millisecond in which it can take a record.
    #[prost(int64, tag = "6")]
    pub deadline: i64,
}

/// A record that is offered to partial matches.
pub(super) struct Offer<'a, T> {
    pattern: &'a Pattern<T>,
    record: &'a T,
    number: u64,
    /// The steps whose plain test it passes. It is the same for every partial match, so it is found once.
    passes: u64,
    /// The steps that it ends by `until`.
    ends: u64,
}

/// Fetches a partial match's records. Only a condition on earlier records needs them.
pub(super) type Recall<'a, T> = &'a mut dyn FnMut(&Partial) -> Result<Match<T>>;

impl Partial {
    /// What every match grows from.
    pub fn empty<T>(pattern: &Pattern<T>, deadline: i64) -> Self {
        Self { ways: ways_from(pattern, 0), deadline, ..Self::default() }
    }

    pub fn is_over(&self) -> bool {
        self.ways == 0
    }

    /// Whether it is a match once its time is up.
    pub fn awaits_the_end(&self) -> bool {
        self.ways & TO_END != 0
    }

    pub fn close(&mut self) {
        self.ways = 0;
    }

    /// The order of matches that are found at once: the earliest start first, and then the longest.
    pub fn precedence(&self) -> impl Ord + use<'_> {
        (self.records.first(), std::cmp::Reverse(self.records.len()), &self.records, &self.steps)
    }

    /// The first records of the partial matches that are discarded after this match.
    pub fn skipped<T>(&self, pattern: &Pattern<T>) -> std::ops::Range<u64> {
        let taken = || self.records.iter().zip(&self.steps);
        let of = |name| taken().filter(move |(_, step)| pattern.steps[usize::from(**step)].name == name);
        match pattern.skip {
            Skip::Nothing => 0..0,
            Skip::ToNext => self.records[0]..self.records[0] + 1,
            Skip::PastLast => 0..self.records[self.records.len() - 1] + 1,
            Skip::ToFirst(name) => 0..of(name).next().map_or(0, |(number, _)| *number),
            Skip::ToLast(name) => 0..of(name).next_back().map_or(0, |(number, _)| *number),
        }
    }

    fn extended<T>(&self, pattern: &Pattern<T>, index: usize, number: u64) -> Self {
        let step = &pattern.steps[index];
        let (records, steps) = ([&self.records[..], &[number]].concat(), [&self.steps[..], &[index as u8]].concat());
        let count = steps.iter().rev().take_while(|taker| usize::from(**taker) == index).count();
        let (can_leave, can_end) = (count >= step.least, count >= step.least && pattern.can_end_at(index));
        let again = if count < step.most { 1 << index } else { 0 };
        let onward = if can_leave { ways_from(pattern, index + 1) } else { 0 };
        let to_end = if can_end && !step.bans.is_empty() { TO_END } else { 0 };
        Self {
            records,
            steps,
            ways: again | onward | to_end,
            is_fresh: step.bans.iter().any(|ban| ban.is_only_next),
            has_matched: can_end && step.bans.is_empty(),
            deadline: self.deadline,
        }
    }
}

/// The ways to the step at `first`, and past it while steps are optional.
fn ways_from<T>(pattern: &Pattern<T>, first: usize) -> u64 {
    let optional = pattern.steps[first..].iter().take_while(|step| step.is_optional).count();
    (first..pattern.steps.len().min(first + optional + 1)).fold(0, |ways, index| ways | 1 << index)
}

impl<'a, T> Offer<'a, T> {
    pub fn new(pattern: &'a Pattern<T>, record: &'a T, number: u64) -> Self {
        let (mut passes, mut ends) = (0, 0);
        for (index, step) in pattern.steps.iter().enumerate() {
            passes |= u64::from((step.condition.test)(record)) << index;
            ends |= u64::from(step.until.as_ref().is_some_and(|until| until(record))) << index;
        }
        Self { pattern, record, number, passes: passes & !ends, ends }
    }

    /// Closes the ways that the record closes, and adds the longer partial matches that take it to `longer`. Returns
    /// whether `partial` has changed.
    pub fn to(&self, partial: &mut Partial, recall: Recall<'_, T>, longer: &mut Vec<Partial>) -> Result<bool> {
        let mut so_far = None;
        let mut relates = |condition: &Condition<T>| -> Result<bool> {
            if !condition.relations.is_empty() && so_far.is_none() {
                so_far = Some(recall(partial)?);
            }
            Ok(so_far.as_ref().is_none_or(|so_far| condition.relations.iter().all(|holds| holds(self.record, so_far))))
        };
        let own = partial.steps.last().map(|index| usize::from(*index));
        let again = own.map_or(0, |index| 1 << index);
        let mut ways = partial.ways & !(again & self.ends);
        let mut has_matched = partial.has_matched;
        if let Some(step) = own.map(|index| &self.pattern.steps[index]) {
            for ban in step.bans.iter().filter(|ban| partial.is_fresh || !ban.is_only_next) {
                if ways & !again != 0 && (ban.condition.test)(self.record) && relates(&ban.condition)? {
                    ways &= again;
                }
            }
            if ways & TO_END != 0 && step.bans.iter().all(|ban| ban.is_only_next) {
                (ways, has_matched) = (ways & !TO_END, true);
            }
        }
        for (index, step) in self.pattern.steps.iter().enumerate().skip(own.unwrap_or(0)) {
            let way = 1 << index;
            let fits = ways & way & self.passes != 0 && relates(&step.condition)?;
            if fits {
                longer.push(partial.extended(self.pattern, index, self.number));
                if way == again && step.is_greedy {
                    ways &= again;
                }
            }
            match if way == again { step.inner_gap } else { step.gap } {
                Gap::Misfits if !fits => {}
                Gap::Anything => {}
                _ => ways &= !way,
            }
        }
        let has_changed = ways != partial.ways || partial.is_fresh;
        (partial.ways, partial.is_fresh, partial.has_matched) = (ways, false, has_matched);
        Ok(has_changed)
    }
}

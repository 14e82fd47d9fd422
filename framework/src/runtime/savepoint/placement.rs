//! Decides which of a new job's tasks each imported row belongs to.

use std::collections::{BTreeMap, HashMap};

use crate::codec::Protobuf;
use crate::runtime::TaskId;
use crate::runtime::manifest::{Manifest, StateRecord};
use crate::state::portable::{Spread, TimerRow, ValueRow};
use crate::state::state_id_of;
use crate::{Codec, Error, ErrorKind, Partitioner, Result};

/// The new job's states, by id.
pub(super) struct Placement(HashMap<u32, Heir>);

struct Heir {
    state: StateRecord,
    stage: usize,
    partitions: u32,
    partitioner: Partitioner,
    /// Whether each row goes to the partition that it came from.
    stays: bool,
}

impl Placement {
    /// With no `old` manifest the rows come from a file, which names the task of each that has no key.
    pub fn new(new: &Manifest, old: Option<&Manifest>) -> Self {
        let old_states = old
            .iter()
            .flat_map(|old| &old.stages)
            .flat_map(|stage| stage.states.iter().map(|state| (state.id, (stage.partitions, state.partitioner()))));
        let before: HashMap<_, _> = old_states.collect();
        let mut heirs = HashMap::new();
        for (stage, record) in new.stages.iter().enumerate() {
            for state in &record.states {
                let (partitions, partitioner) = (record.partitions, state.partitioner());
                let is_fixed = state.is_per_task() && matches!(state.portability.spread, Spread::Fixed);
                let stays = match before.get(&state.id) {
                    Some(before) => before.0 == partitions && (is_fixed || before.1 == partitioner),
                    None => is_fixed,
                };
                heirs.insert(state.id, Heir { state: state.clone(), stage, partitions, partitioner, stays });
            }
        }
        Self(heirs)
    }

    /// Whether rows of this state go to other partitions than they came from.
    pub fn moves(&self, state: u32) -> bool {
        self.0.get(&state).is_some_and(|heir| !heir.stays)
    }
}

/// Takes a row for a task.
pub(super) type Deliver<'a> = &'a mut dyn FnMut(TaskId, &[u8], &[u8]) -> Result<()>;

/// Where an import puts its rows.
pub(super) struct Rows<'a> {
    placement: &'a Placement,
    deliver: Deliver<'a>,
    /// For the row of each counter: the greatest count so far, and its stored value.
    counters: BTreeMap<Vec<u8>, (u64, Vec<u8>)>,
}

impl<'a> Rows<'a> {
    pub fn new(placement: &'a Placement, deliver: Deliver<'a>) -> Self {
        Self { placement, deliver, counters: BTreeMap::new() }
    }

    /// Takes a row that was in partition `from`. One of a dropped state is left out.
    pub fn put(&mut self, from: u32, key: &[u8], value: &[u8]) -> Result<()> {
        let Some(heir) = self.placement.0.get(&state_id_of(key)) else { return Ok(()) };
        let of_key = |key: &[u8]| heir.partitioner.partition(key, heir.partitions);
        let partition = match heir.state.portability.spread {
            _ if heir.stays && from < heir.partitions => from,
            _ if heir.state.is_timers() => of_key(&TimerRow::read(key, value)?.key),
            _ if !heir.state.is_per_task() => of_key(ValueRow::read(key, value)?.key),
            Spread::Fixed => return Err(heir.cannot_move()),
            Spread::ByKey(find) => of_key(&find(ValueRow::read(key, value)?.encoded).ok_or_else(|| heir.unreadable())?),
            Spread::Copied if from == 0 => return heir.give_to_all(key, value, self.deliver),
            Spread::Copied => return Ok(()),
            Spread::Greatest => {
                let count = Protobuf.decode(ValueRow::read(key, value)?.encoded).map_err(|_| heir.unreadable())?;
                let greatest = self.counters.entry(key.into()).or_default();
                *greatest = std::mem::take(greatest).max((count, value.into()));
                return Ok(());
            }
        };
        (self.deliver)(TaskId { stage: heir.stage, partition }, key, value)
    }

    pub fn finish(self) -> Result<()> {
        let mut counters = self.counters.iter();
        counters
            .try_for_each(|(key, (_, value))| self.placement.0[&state_id_of(key)].give_to_all(key, value, self.deliver))
    }
}

impl Heir {
    fn give_to_all(&self, key: &[u8], value: &[u8], deliver: Deliver<'_>) -> Result<()> {
        (0..self.partitions).try_for_each(|partition| deliver(TaskId { stage: self.stage, partition }, key, value))
    }

    fn cannot_move(&self) -> Error {
        let StateRecord { step, name, .. } = &self.state;
        let cause = format_args!("state `{name}` belongs to tasks and not to keys, so it cannot move to other tasks");
        let remedy = format_args!(
            "keep the step's partition count, or take the savepoint while workers run if the state holds calls, \
             or rename the state and discard the old one with `job.drop_state(\"{step}/{name}\")`"
        );
        Error::new(ErrorKind::Incompatible, cause).in_step(step).with_remedy(remedy)
    }

    fn unreadable(&self) -> Error {
        Error::new(ErrorKind::DataLoss, format_args!("a row of state `{}` is damaged", self.state.name))
            .in_step(&self.state.step)
            .with_remedy("use a sound copy of the state")
    }
}

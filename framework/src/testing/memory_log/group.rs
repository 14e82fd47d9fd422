//! A group's members and offsets. A slot has one holder at most, and moves only after that holder has let it go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cluster::Place;
use crate::log::Position;

#[derive(Default)]
pub(super) struct Member {
    /// The session that last joined under this name.
    pub session: u64,
    pub slots: BTreeSet<u32>,
}

#[derive(Default)]
pub(super) struct Group {
    pub members: BTreeMap<String, Member>,
    pub offsets: BTreeMap<Place, Position>,
}

impl Group {
    pub fn remove(&mut self, writer: &str) {
        self.members.remove(writer);
    }

    /// How many of `slots` a member should hold. Those who hold most get the remainder, so that few slots move.
    pub fn share(&self, writer: &str, slots: u32) -> usize {
        let mut ranked: Vec<_> = self.members.iter().collect();
        ranked.sort_by_key(|(_, member)| Reverse(member.slots.len()));
        let (each, remainder) = (slots as usize / ranked.len(), slots as usize % ranked.len());
        each + usize::from(ranked[..remainder].iter().any(|(name, _)| *name == writer))
    }

    pub fn free(&self, slots: u32) -> impl Iterator<Item = u32> {
        (0..slots).filter(|slot| self.members.values().all(|member| !member.slots.contains(slot)))
    }
}

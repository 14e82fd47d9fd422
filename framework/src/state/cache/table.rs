//! A hash table whose entries have small, stable ids, and which lists those that have changed.

use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Goal, SmallKey};
use crate::state::store::ShortHash;
use crate::state::{EntryId, EvictionPolicy};

const IN_USE: u8 = 1;
/// Whether the slot is in each list of changes. A freed slot stays listed, so no list has an id twice.
const LISTED: [u8; 2] = [2, 4];

/// The index at its mean load, and a policy's links.
const INDEX_BYTES: usize = 16 + 12;

pub struct Slot<C> {
    pub key: SmallKey,
    pub cell: C,
    pub hash: ShortHash,
    /// 0 until first used, then one more than the hits that the policy has not taken.
    uses: u8,
    flags: u8,
}

#[derive(Default)]
pub struct Table<C> {
    index: HashTable<(ShortHash, EntryId)>,
    slots: Vec<Slot<C>>,
    free: Vec<EntryId>,
    hasher: RandomState,
    /// For each goal, the entries that may owe it something.
    changed: [Vec<EntryId>; 2],
    /// A table that has never overflowed has none, and pays nothing for one.
    policy: Option<Box<dyn EvictionPolicy>>,
    policy_follows_hits: bool,
    long_key_bytes: usize,
}

#[inline]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    // Two overlapping words cover most keys, without a call to `memcmp`.
    match (a.first_chunk::<8>(), b.first_chunk::<8>()) {
        (Some(x), Some(y)) if a.len() <= 16 => a.len() == b.len() && x == y && a.last_chunk::<8>() == b.last_chunk(),
        _ => a == b,
    }
}

impl<C: Default> Table<C> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// One more than the greatest id.
    pub fn span(&self) -> EntryId {
        self.slots.len() as EntryId
    }

    pub fn is_in_use(&self, id: EntryId) -> bool {
        self.slots.get(id as usize).is_some_and(|slot| slot.flags & IN_USE != 0)
    }

    pub fn was_used(&self, id: EntryId) -> bool {
        !self.is_in_use(id) || self.slot(id).uses > 0
    }

    /// The bytes of the entries, without what their cells point to.
    pub fn bytes(&self) -> usize {
        self.len() * (size_of::<Slot<C>>() + INDEX_BYTES) + self.long_key_bytes
    }

    /// The bytes that `compact` would free.
    pub fn wasted_bytes(&self) -> usize {
        self.free.len() * (size_of::<Slot<C>>() + INDEX_BYTES)
    }

    #[inline]
    pub fn slot(&self, id: EntryId) -> &Slot<C> {
        &self.slots[id as usize]
    }

    #[inline]
    pub fn slot_mut(&mut self, id: EntryId) -> &mut Slot<C> {
        &mut self.slots[id as usize]
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> ShortHash {
        ShortHash::with(&self.hasher, key)
    }

    #[inline]
    pub fn find(&self, hash: ShortHash, key: &[u8]) -> Option<EntryId> {
        let same = |&(other, id): &(ShortHash, EntryId)| other == hash && same_bytes(&self.slot(id).key, key);
        self.index.find(hash.wide(), same).map(|&(_, id)| id)
    }

    /// Pulls the entries that these hashes probably have into the CPU's cache. Each step is a loop of loads that do not
    /// depend on each other, so their misses overlap; a callback would wait for them one by one.
    pub fn warm(&self, hashes: impl Iterator<Item = ShortHash>, warm_cell: impl Fn(&C)) {
        let found = hashes.filter_map(|hash| self.index.find(hash.wide(), |_| true));
        let buckets: Vec<_> = found.collect();
        let slots: Vec<_> = buckets.iter().map(|(_, id)| self.slot(*id)).collect();
        for slot in &slots {
            black_box((slot.key.len(), slot.uses));
        }
        slots.iter().for_each(|slot| warm_cell(&slot.cell));
    }

    #[inline]
    pub fn note_use(&mut self, id: EntryId) {
        let slot = self.slot_mut(id);
        slot.uses = slot.uses.saturating_add(1);
        if self.policy_follows_hits {
            self.policy.iter_mut().for_each(|policy| policy.hit(id));
        }
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, hash: ShortHash, key: &[u8], cell: C, returning: bool) -> EntryId {
        let mut slot = Slot { key: SmallKey::join([key]), cell, hash, uses: 0, flags: IN_USE };
        self.long_key_bytes += SmallKey::heap_bytes(slot.key.len());
        let id = self.free.pop().unwrap_or(self.span());
        if let Some(freed) = self.slots.get_mut(id as usize) {
            slot.flags |= freed.flags;
            *freed = slot;
        } else {
            self.slots.push(slot);
        }
        self.index.insert_unique(hash.wide(), (hash, id), |(hash, _)| hash.wide());
        self.policy.iter_mut().for_each(|policy| policy.admit(id, returning));
        id
    }

    pub fn remove(&mut self, id: EntryId) -> Slot<C> {
        self.policy.iter_mut().for_each(|policy| policy.remove(id));
        self.remove_victim(id)
    }

    /// Removes an entry that the policy has forgotten already.
    pub fn remove_victim(&mut self, id: EntryId) -> Slot<C> {
        let slot = self.slot_mut(id);
        let empty = Slot { key: SmallKey::EMPTY, cell: C::default(), flags: slot.flags & !IN_USE, ..*slot };
        let slot = std::mem::replace(slot, empty);
        if let Ok(entry) = self.index.find_entry(slot.hash.wide(), |&(_, other)| other == id) {
            entry.remove();
        }
        self.long_key_bytes -= SmallKey::heap_bytes(slot.key.len());
        self.free.push(id);
        slot
    }

    /// The entry that should leave next.
    pub fn victim(&mut self, make_policy: impl FnOnce() -> Box<dyn EvictionPolicy>) -> Option<EntryId> {
        let policy = self.policy.get_or_insert_with(|| {
            let mut policy = make_policy();
            let entries = self.slots.iter().zip(0..).filter(|(slot, _)| slot.flags & IN_USE != 0);
            entries.for_each(|(_, id)| policy.admit(id, false));
            self.policy_follows_hits = policy.follows_hits();
            policy
        });
        let mut take_hits = |id: EntryId| {
            self.slots.get_mut(id as usize).map_or(0, |slot| std::mem::replace(&mut slot.uses, 1).saturating_sub(1))
        };
        policy.evict(&mut take_hits)
    }

    /// The entry, listed as changed.
    #[inline]
    pub fn change(&mut self, id: EntryId) -> &mut Slot<C> {
        let slot = &mut self.slots[id as usize];
        for (list, flag) in self.changed.iter_mut().zip(LISTED) {
            if slot.flags & flag == 0 {
                slot.flags |= flag;
                list.push(id);
            }
        }
        slot
    }

    /// Takes an entry off the list of those that may owe `goal` something.
    #[inline]
    pub fn pop_changed(&mut self, goal: Goal) -> Option<EntryId> {
        loop {
            let id = self.changed[goal as usize].pop()?;
            let slot = self.slot_mut(id);
            slot.flags &= !LISTED[goal as usize];
            if slot.flags & IN_USE != 0 {
                return Some(id);
            }
        }
    }

    /// Gives the room of removed entries back. It changes ids.
    pub fn compact(&mut self) {
        self.slots.retain(|slot| slot.flags & IN_USE != 0);
        self.slots.shrink_to_fit();
        (self.free, self.changed, self.policy, self.policy_follows_hits, self.index) = Default::default();
        self.index = HashTable::with_capacity(self.slots.len());
        for (slot, id) in self.slots.iter().zip(0..) {
            self.index.insert_unique(slot.hash.wide(), (slot.hash, id), |(hash, _)| hash.wide());
            let lists = self.changed.iter_mut().zip(LISTED).filter(|(_, flag)| slot.flags & flag != 0);
            lists.for_each(|(list, _)| list.push(id));
        }
    }
}

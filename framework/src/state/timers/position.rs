use std::cmp::Ordering;

use crate::Timestamp;
use crate::state::OrderedKey;
use crate::state::cache::SmallKey;
use crate::state::collection::write_terminated;
use crate::state::store::NO_KEY;

/// A timer's key, its name and the length of the name. It sorts by key, then name.
#[derive(Clone, PartialEq, Eq)]
pub struct TimerId(pub SmallKey);

impl TimerId {
    #[inline]
    pub fn new(key: &[u8], name: &[u8]) -> Self {
        Self(SmallKey::join([key, name, &[name.len() as u8]]))
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(SmallKey::join([bytes]))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn parts(&self) -> (&[u8], &[u8]) {
        parts(&self.0)
    }
}

#[inline]
fn parts(id: &[u8]) -> (&[u8], &[u8]) {
    let (&name_length, rest) = id.split_last().expect("an id ends in a length");
    rest.split_at(rest.len() - usize::from(name_length))
}

impl Ord for TimerId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().cmp(&other.parts())
    }
}

impl PartialOrd for TimerId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A timer's place in the order of firing. Its row in the index sorts the same way.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub at: Timestamp,
    pub timer: TimerId,
}

impl Position {
    pub fn write_row_key(&self, state: u32, out: &mut Vec<u8>) {
        write_index_key(state, self.at, self.timer.bytes(), out);
    }

    /// The position that a row stands for, if it is a row of the index.
    pub fn of_row_key(row_key: &[u8]) -> Option<Self> {
        let mut rest = row_key.get(4..)?.strip_prefix(&NO_KEY)?;
        let (at, key) = <(Timestamp, Vec<u8>)>::read(&mut rest)?;
        Some(Self { at, timer: TimerId::new(&key, rest) })
    }
}

#[inline]
pub fn write_index_key(state: u32, at: Timestamp, timer: &[u8], out: &mut Vec<u8>) {
    let (key, name) = parts(timer);
    out.clear();
    out.extend_from_slice(&state.to_be_bytes());
    out.extend_from_slice(&NO_KEY);
    at.write(out);
    write_terminated(key, out);
    out.extend_from_slice(name);
}

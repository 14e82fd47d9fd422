//! Keeps track of which rows the journal and the store still lack, and writes them.

use crate::Result;
use crate::state::Store;

/// Where changes have to get to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Journal,
    /// The journal and the store.
    Store,
}

/// What is known of one row. The default is a row that exists nowhere.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    pub const UNJOURNALED: u8 = 1;
    pub const UNSTORED: u8 = 2;
    /// Replaying the journal may give the row.
    pub const IN_JOURNAL: u8 = 4;
    /// The store may have the row.
    pub const IN_STORE: u8 = 8;

    /// A row that was loaded, or that may be there for all we know.
    pub const STORED: Self = Self(Self::IN_JOURNAL | Self::IN_STORE);

    #[inline]
    pub fn has(self, marks: u8) -> bool {
        self.0 & marks != 0
    }

    #[inline]
    pub fn is_owed_to(self, goal: Goal) -> bool {
        self.has(if goal == Goal::Journal { Self::UNJOURNALED } else { Self::UNJOURNALED | Self::UNSTORED })
    }
}

/// The rows of one state.
#[derive(Default)]
pub struct Rows {
    pub name: String,
    pub id: u32,
    /// Whether the store began with rows of this state, which another build may have written.
    pub inherited: bool,
    /// The row that is being read or written.
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// Values, elements and timers in the working table.
    pub items: usize,
    pub unjournaled: usize,
    pub unstored: usize,
}

impl Rows {
    /// Starts a row's key. A suffix may be added.
    #[inline]
    pub fn start_key(&mut self, user_key: &[u8]) -> &mut Vec<u8> {
        self.key.clear();
        self.append_key(user_key);
        &mut self.key
    }

    #[inline]
    pub fn append_key(&mut self, user_key: &[u8]) {
        let ([a, b, c, d], [e, f]) = (self.id.to_be_bytes(), (user_key.len() as u16).to_be_bytes());
        self.key.extend_from_slice(&[a, b, c, d, e, f]);
        self.key.extend_from_slice(user_key);
    }

    #[inline]
    fn mark(&mut self, marks: &mut Marks, new: u8) {
        let count = |marks: u8, mark: u8| usize::from(marks & mark != 0);
        self.unjournaled = self.unjournaled + count(new, Marks::UNJOURNALED) - count(marks.0, Marks::UNJOURNALED);
        self.unstored = self.unstored + count(new, Marks::UNSTORED) - count(marks.0, Marks::UNSTORED);
        marks.0 = new;
    }

    /// The row has a new value.
    #[inline]
    pub fn changed(&mut self, marks: &mut Marks) {
        const OWED: u8 = Marks::UNJOURNALED | Marks::UNSTORED;
        if marks.0 & OWED != OWED {
            self.mark(marks, marks.0 | OWED);
        }
    }

    /// The row is gone. Only those places that may have it need to hear of that.
    #[inline]
    pub fn deleted(&mut self, marks: &mut Marks) {
        let places = marks.0 & Marks::STORED.0;
        self.mark(marks, places | places >> 2);
    }

    /// The row's changes will never be written.
    pub fn abandoned(&mut self, mut marks: Marks) {
        self.mark(&mut marks, 0);
    }

    /// Sends `self.key`, with `self.value` if the row is `present`, wherever it is owed on the way to `goal`.
    #[inline]
    pub fn write(&mut self, marks: &mut Marks, present: bool, goal: Goal, store: &mut Store) -> Result<()> {
        let (change, mut new) = ((&self.key[..], present.then_some(&self.value[..])), marks.0);
        if marks.has(Marks::UNJOURNALED) {
            store.log(change);
            new = new & !(Marks::UNJOURNALED | Marks::IN_JOURNAL) | if present { Marks::IN_JOURNAL } else { 0 };
        }
        if goal == Goal::Store && marks.has(Marks::UNSTORED) {
            store.put(change)?;
            new = new & !(Marks::UNSTORED | Marks::IN_STORE) | if present { Marks::IN_STORE } else { 0 };
        }
        self.mark(marks, new);
        Ok(())
    }
}

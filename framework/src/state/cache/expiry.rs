//! Frees expired state that nobody reads.
//!
//! Twice in each lifetime a pass walks the table and then the backend, a slice after each batch. A stored row is only
//! a hint: its entry is brought into the table and judged there, so a newer value is never deleted.

use super::{Cache, Kind};
use crate::memory::KIB;
use crate::state::format::Header;
use crate::state::store::{prefix_end, split_row_key, successor};
use crate::state::ttl::Moment;
use crate::state::{EntryId, Store, Times};
use crate::{Result, Timestamp};

const ENTRIES_PER_SLICE: EntryId = 4096;
const ROWS_PER_SLICE: usize = 2048;
const MOST_BYTES_PER_SLICE: usize = 4096 * KIB;

#[derive(Default)]
enum Pass {
    #[default]
    Resting,
    InTable(EntryId),
    InBackend(Vec<u8>),
}

#[derive(Default)]
pub struct Cleaner {
    pass: Pass,
    started: Option<Timestamp>,
}

impl Cleaner {
    pub fn restart_table(&mut self) {
        if let Pass::InTable(next) = &mut self.pass {
            *next = 0;
        }
    }
}

impl<K: Kind> Cache<K> {
    pub(super) fn clean(&mut self, store: &mut Store, times: Times) -> Result<()> {
        let Some(ttl) = self.options.ttl else { return Ok(()) };
        let moment = Moment::between_records(Some(ttl), times);
        if moment.now == Timestamp::MIN {
            return Ok(());
        }
        self.cleaner.pass = match std::mem::take(&mut self.cleaner.pass) {
            Pass::Resting if self.cleaner.started.is_some_and(|at| moment.now.since(at) < ttl.lifetime() / 2) => {
                Pass::Resting
            }
            Pass::Resting => {
                self.cleaner.started = Some(moment.now);
                self.clean_table(0, moment)?
            }
            Pass::InTable(next) => self.clean_table(next, moment)?,
            Pass::InBackend(cursor) => self.clean_backend(&cursor, moment, store)?,
        };
        Ok(())
    }

    fn clean_table(&mut self, next: EntryId, moment: Moment) -> Result<Pass> {
        let end = self.table.span().min(next.saturating_add(ENTRIES_PER_SLICE));
        (next..end).try_for_each(|id| self.expire(id, None, moment))?;
        Ok(match end < self.table.span() {
            true => Pass::InTable(end),
            false if self.complete => Pass::Resting,
            false => Pass::InBackend(self.rows.id.to_be_bytes().into()),
        })
    }

    fn clean_backend(&mut self, cursor: &[u8], moment: Moment, store: &mut Store) -> Result<Pass> {
        let end = prefix_end(&self.rows.id.to_be_bytes());
        let mut is_due = |mut row: &[u8]| Header::read(&mut row).is_some_and(|header| moment.is_due(header.expiry));
        let bytes = (ROWS_PER_SLICE * self.row_bytes()).min(MOST_BYTES_PER_SLICE);
        let page = store.cold_page(cursor, &end, bytes, &mut is_due)?;
        for (row_key, row) in &page.rows {
            let Some((key, suffix)) = split_row_key(row_key) else { continue };
            let hash = self.table.hash(key);
            let id = match self.table.find(hash, key) {
                Some(id) => id,
                None => {
                    let cell = K::unread().map_or_else(|| self.kind.read(key, row, &mut self.rows), Ok)?;
                    self.table.insert(hash, key, cell, false)
                }
            };
            self.expire(id, Some((suffix, row)), moment)?;
        }
        Ok(page.reached.map_or(Pass::Resting, |key| Pass::InBackend(successor(key))))
    }

    fn expire(&mut self, id: EntryId, row: Option<(&[u8], &[u8])>, moment: Moment) -> Result<()> {
        if self.kind.expire(&mut self.table.slot_mut(id).cell, row, moment, &mut self.rows)? {
            self.table.change(id);
            self.release(id);
        }
        Ok(())
    }
}

use super::{Cache, CacheStats, Goal, Kind};
use crate::Result;
use crate::state::format::Header;
use crate::state::portable::Portability;
use crate::state::ttl::Moment;
use crate::state::{Declaration, Managed, Store, Swept, Times};

impl<K: Kind> Managed for Cache<K> {
    fn declaration(&self) -> Declaration {
        let (kind, codec, version) = self.kind.describe();
        let kind = if self.options.per_task { format!("task {kind}") } else { kind };
        let (name, renamed_from) = (self.rows.name.clone(), self.options.renamed_from.clone());
        let portability = Portability { spread: self.options.spread, check: self.kind.check() };
        Declaration { name, kind, codec: codec.into(), version, renamed_from, portability }
    }

    fn open(&mut self, id: u32, store: &mut Store) -> Result<()> {
        self.rows.id = id;
        self.rows.inherited = store.has_rows_of(id)?;
        self.complete = !self.rows.inherited;
        if self.rows.inherited {
            self.kind.inherit();
        }
        self.share = Some(store.budget.table_share());
        Ok(())
    }

    fn prefetch(&mut self, keys: &mut dyn Iterator<Item = &[u8]>, store: &mut Store) -> Result<()> {
        self.prepare(keys, store)
    }

    fn settle(&mut self, store: &mut Store, times: Times) -> Result<()> {
        self.review_prefetch();
        self.clean(store, times)?;
        self.weigh();
        self.fit(store)?;
        store.settle()
    }

    fn journal(&mut self, store: &mut Store) -> Result<()> {
        while let Some(id) = self.table.pop_changed(Goal::Journal) {
            self.write(id, Goal::Journal, store)?;
            self.release(id);
        }
        Ok(())
    }

    fn unjournaled_bytes(&self) -> usize {
        self.rows.unjournaled * self.row_bytes()
    }

    fn unstored_bytes(&self) -> usize {
        self.rows.unstored * self.row_bytes()
    }

    fn drain(&mut self, store: &mut Store, most_bytes: usize) -> Result<bool> {
        let before = self.unstored_bytes();
        while let Some(id) = self.table.pop_changed(Goal::Store) {
            self.write(id, Goal::Store, store)?;
            self.release(id);
            if self.rows.unstored > 0 && before - self.unstored_bytes() >= most_bytes {
                return Ok(false);
            }
        }
        // All is written, so this only empties the journal's list.
        self.journal(store).map(|()| true)
    }

    fn judge(&mut self, row_key: &[u8], mut value: &[u8], times: Times) -> Swept {
        let shadows = |key: &[u8], suffix: &[u8]| {
            self.table.find(self.table.hash(key), key).is_some_and(|id| K::shadows(self.cell(id), suffix))
        };
        let moment = Moment::between_records(self.options.ttl, times);
        if K::with_owner(row_key, shadows) == Some(true) {
            Swept::Shadowed
        } else if self.options.ttl.is_some() && Header::read(&mut value).is_some_and(|row| !moment.sees(row.expiry)) {
            Swept::Dropped
        } else {
            Swept::Live
        }
    }

    fn undo(&mut self) {
        while let Some(id) = self.table.pop_changed(Goal::Store) {
            let slot = self.table.remove(id);
            self.kind.forget(&slot.key, slot.cell, &mut self.rows);
            self.complete = false;
        }
    }

    fn stats(&self) -> CacheStats {
        CacheStats { entries: self.table.len(), bytes: self.bytes(), allowance: self.allowance(), ..self.stats }
    }
}

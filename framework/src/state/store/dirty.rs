//! A task's write buffers, and the watermarks that decide when they are written.
//!
//! Below the low watermark nothing is written. Above it, the oldest buffer is written whenever a new one is needed.
//! Above the high watermark writing goes on until the low one is reached. At the ceiling the task waits.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use super::buffer::{Buffer, Lookup, ShortHash};
use super::flusher::Writer;
use crate::Result;
use crate::memory::Share;
use crate::state::backend::Change;

/// The ceiling in buffers. More of them waste less room, but make smaller files and slower misses.
const BUFFERS: usize = 6;

fn low_watermark(ceiling: usize) -> usize {
    ceiling / 4 * 3
}

fn high_watermark(ceiling: usize) -> usize {
    ceiling / 8 * 7
}

pub struct DirtyRows {
    open: Buffer,
    /// The size at which the open buffer is sealed.
    open_limit: usize,
    /// Oldest first. A buffer stays here, and answers reads, until the backend has all of it.
    sealed: VecDeque<Arc<Buffer>>,
    /// How many of them the flusher has been given.
    submitted: usize,
    /// How many of them the last snapshot waits for.
    before_snapshot: usize,
    /// A written buffer that will be the next open one. It holds the room that it had.
    spare: Option<Buffer>,
    writer: Writer,
    share: Share,
    /// Reads that the older half of the buffers answered.
    marginal_hits: usize,
}

impl DirtyRows {
    pub fn new(writer: Writer, share: Share) -> Self {
        let (open, sealed, spare) = Default::default();
        Self { open, open_limit: 0, sealed, submitted: 0, before_snapshot: 0, spare, writer, share, marginal_hits: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.open.bytes() + self.sealed_bytes(0)
    }

    pub fn ceiling(&self) -> usize {
        self.share.allowance()
    }

    pub fn backend_bytes(&self) -> u64 {
        self.writer.backend_bytes()
    }

    fn sealed_bytes(&self, from: usize) -> usize {
        self.sealed.range(from..).map(|buffer| buffer.bytes()).sum()
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Buffer> {
        std::iter::once(&self.open).chain(self.sealed.iter().rev().map(Arc::as_ref))
    }

    /// The row's last change that the backend may lack.
    #[inline]
    pub fn get(&mut self, key: &[u8], lookup: Lookup) -> Option<Change<'_>> {
        let hash = ShortHash::of(key);
        if let Some(change) = self.open.get(key, hash, lookup) {
            return Some(change);
        }
        let mut buffers = self.sealed.iter().enumerate().rev();
        let (position, change) = buffers.find_map(|(at, buffer)| Some((at, buffer.get(key, hash, lookup)?)))?;
        self.marginal_hits += usize::from(position < self.sealed.len().div_ceil(2));
        Some(change)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        let hash = ShortHash::of(key);
        let has = |buffer: &Buffer, lookup| buffer.get(key, hash, lookup).is_some();
        self.newest_first().any(|buffer| has(buffer, Lookup::Point) || has(buffer, Lookup::Ordered))
    }

    #[inline]
    pub fn put(&mut self, change: Change<'_>, lookup: Lookup) -> Result<()> {
        if self.open.bytes() + self.open.cost(change, lookup) > self.open_limit {
            self.start_buffer(Buffer::default().cost(change, lookup))?;
        }
        self.open.put(change, lookup);
        Ok(())
    }

    #[cold]
    fn start_buffer(&mut self, least: usize) -> Result<()> {
        self.seal();
        self.retire(false)?;
        let ceiling = self.ask();
        self.open_limit = (ceiling / BUFFERS).min(1 << 30).max(least);
        if self.sealed_bytes(self.submitted) + self.open_limit > low_watermark(ceiling) {
            self.submit_oldest();
        }
        self.stay_under(ceiling, self.open_limit)?;
        let spare = self.spare.take().and_then(|spare| spare.recycled(self.open_limit));
        self.open = spare.unwrap_or_else(|| Buffer::with_capacity(self.open_limit));
        Ok(())
    }

    /// Asks for enough that the next buffer would still be below the low watermark.
    fn ask(&self) -> usize {
        self.share.ask(self.sealed_bytes(0) * 2)
    }

    /// Makes the sealed buffers leave `room` under the ceiling.
    fn stay_under(&mut self, ceiling: usize, room: usize) -> Result<()> {
        if self.sealed_bytes(self.submitted) + room > high_watermark(ceiling) {
            while self.sealed_bytes(self.submitted) + room > low_watermark(ceiling) && self.submit_oldest() {}
        }
        while self.sealed_bytes(0) + room > ceiling && self.submitted > 0 {
            self.retire(true)?;
        }
        Ok(())
    }

    /// Frees what has been written, reports to the manager, and follows a ceiling that it has lowered.
    pub fn settle(&mut self) -> Result<()> {
        if self.submitted > 0 {
            self.retire(false)?;
        }
        let marginal_bytes = self.bytes() - self.open.bytes() - self.sealed_bytes(self.sealed.len().div_ceil(2));
        self.share.report(std::mem::take(&mut self.marginal_hits) * Share::BACKEND_WORK, marginal_bytes);
        let ceiling = self.ceiling();
        if self.open_limit > ceiling / 2 {
            self.seal();
        }
        self.stay_under(ceiling, self.open_limit)?;
        let room = ceiling.saturating_sub(self.sealed_bytes(0) + self.open_limit);
        self.spare.take_if(|spare| self.open_limit == 0 || spare.bytes() > room);
        Ok(())
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.sealed.push_back(Arc::new(std::mem::take(&mut self.open)));
        }
        self.open_limit = 0;
    }

    fn submit_oldest(&mut self) -> bool {
        let Some(buffer) = self.sealed.get(self.submitted) else { return false };
        self.writer.write(Arc::clone(buffer));
        self.submitted += 1;
        true
    }

    fn retire(&mut self, wait: bool) -> Result<()> {
        let written = self.writer.take_written(wait)?;
        if let Some(buffer) = self.sealed.drain(..written).next_back() {
            self.spare = Arc::into_inner(buffer);
        }
        self.submitted -= written;
        self.before_snapshot = self.before_snapshot.saturating_sub(written);
        Ok(())
    }

    /// The flusher works in order, so the snapshot holds all earlier changes and no later one.
    pub fn snapshot(&mut self, dir: PathBuf, done: Box<dyn FnOnce(Result<()>) + Send>) {
        self.seal();
        while self.submit_oldest() {}
        self.before_snapshot = self.submitted;
        self.writer.snapshot(dir, done);
    }

    /// Whether the backend has every row of the last snapshot.
    pub fn snapshot_is_written(&mut self) -> Result<bool> {
        self.retire(false)?;
        Ok(self.before_snapshot == 0)
    }
}

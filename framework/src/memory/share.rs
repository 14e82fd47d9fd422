use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::manager::CacheManager;

/// What a cache and the manager tell each other.
#[derive(Default)]
pub(super) struct Account {
    pub floor: usize,
    /// Bytes on top of the floor. It changes only under the manager's lock.
    pub granted: AtomicUsize,
    pub wanted: AtomicUsize,
    /// The work that one more GiB would have saved since the manager last looked.
    pub gain: AtomicU64,
}

impl Account {
    pub fn allowance(&self) -> usize {
        self.floor + self.granted.load(Relaxed)
    }
}

/// One cache's part of the budget. Dropping it gives the blocks back.
pub(crate) struct Share {
    account: Arc<Account>,
    manager: Arc<Mutex<CacheManager>>,
}

impl Share {
    /// The work of decoding a value and encoding it again: the unit of gain.
    pub const CODEC_WORK: usize = 1;
    /// The work of a trip to the backend.
    pub const BACKEND_WORK: usize = 5;

    pub(super) fn new(manager: &Arc<Mutex<CacheManager>>, floor: usize) -> Self {
        let account = Arc::new(Account { floor, ..Account::default() });
        manager.lock().register(Arc::clone(&account));
        Self { account, manager: Arc::clone(manager) }
    }

    /// The bytes that the cache may hold now.
    pub fn allowance(&self) -> usize {
        self.account.allowance()
    }

    /// Says how much the cache would like to hold, takes free blocks towards that, and returns its allowance.
    pub fn ask(&self, wanted: usize) -> usize {
        self.account.wanted.store(wanted, Relaxed);
        if wanted > self.allowance() {
            self.manager.lock().grant_free(&self.account, wanted);
        }
        self.allowance()
    }

    /// Reports that `bytes` at the cache's margin saved `work`, or would have.
    pub fn report(&self, work: usize, bytes: usize) {
        if work > 0 {
            self.account.gain.fetch_add(((work as u64) << 30) / bytes.max(1) as u64, Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.manager.lock().unregister(&self.account);
    }
}

use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::manager::CacheManager;
use super::{KIB, MIB, Share};
use crate::{Error, ErrorKind, Result};

/// Code, stacks and the clients' own structures.
const PROCESS: usize = 16 * MIB;
/// The least that a working table is left with.
const TABLE_FLOOR: usize = 64 * KIB;
/// The least that a task's write buffers are left with.
const BUFFERS_FLOOR: usize = 512 * KIB;
/// An open database, before it holds anything.
const BACKEND_PER_TASK: usize = 256 * KIB;

/// Half the container's limit. Reads lean on the page cache, which counts against that limit too.
pub(crate) fn default_budget() -> usize {
    let mut system = System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(limit / 2).unwrap_or(usize::MAX)
}

/// How a total divides.
#[derive(Clone, Copy)]
struct Split {
    input: usize,
    uncommitted: usize,
    client: usize,
    memtable: usize,
    row_cache_floor: usize,
    table_floor: usize,
    buffers_floor: usize,
    /// What is left for the manager to give out.
    movable: usize,
}

impl Split {
    fn of(total: usize, tasks: usize, states: usize) -> Option<Self> {
        let input = (total / 16).clamp(4 * MIB, 128 * MIB);
        let uncommitted = (total / 8).clamp(8 * MIB, 512 * MIB);
        let client = (total / 32).clamp(4 * MIB, 64 * MIB);
        let memtable = (total / 32).clamp(MIB, 64 * MIB);
        // Small buffers make small files, so they never have to compete for all of their room.
        let buffers_floor = (total / 10 / tasks.max(1)).clamp(BUFFERS_FLOOR, 64 * MIB);
        let queues = input + uncommitted + client;
        let floors = tasks.saturating_mul(buffers_floor + BACKEND_PER_TASK).saturating_add(states * TABLE_FLOOR);
        let movable = total.checked_sub(PROCESS + queues + 2 * memtable)?.checked_sub(floors)?;
        Some(Self {
            input,
            uncommitted,
            client,
            memtable,
            row_cache_floor: 0,
            table_floor: TABLE_FLOOR,
            buffers_floor,
            movable,
        })
    }
}

/// All the memory of one worker.
pub(crate) struct Budget {
    total: usize,
    split: Split,
    manager: Arc<Mutex<CacheManager>>,
    system: Mutex<System>,
}

impl Budget {
    /// `tasks` is the most that the worker may carry, and `states` counts the handles of all of them.
    pub fn new(total: usize, tasks: usize, states: usize) -> Result<Arc<Self>> {
        let Some(split) = Split::of(total, tasks, states) else {
            let enough = |mib: &usize| Split::of(mib * MIB, tasks, states).is_some();
            let least = (total / MIB..usize::MAX / MIB).find(enough).unwrap_or_default();
            let total = ByteSize(total as u64);
            let cause = format_args!("a memory budget of {total} is too small for {tasks} tasks with {states} states");
            return Err(Error::new(ErrorKind::Settings, cause)
                .with_remedy(format_args!("set `worker.memory` to {least}MiB or more")));
        };
        // Queues are rarely full, so caches may borrow half of their room while the process has memory to spare.
        let most = split.movable + (split.input + split.uncommitted + split.client) / 2;
        let manager = Arc::new(Mutex::new(CacheManager::new(split.movable, most)));
        Ok(Arc::new(Self { total, split, manager, system: Mutex::default() }))
    }

    /// A budget in which each table and each task's write buffers have a fixed size, however small.
    #[cfg(test)]
    pub fn fixed(table_floor: usize, buffers_floor: usize) -> Arc<Self> {
        let total = 1024 * MIB;
        let split = Split { row_cache_floor: 64 * KIB, table_floor, buffers_floor, ..Split::of(total, 1, 1).unwrap() };
        let manager = Arc::new(Mutex::new(CacheManager::new(0, 0)));
        Arc::new(Self { total, split, manager, system: Mutex::default() })
    }

    /// Bytes for input that is fetched and not yet processed.
    pub fn input(&self) -> usize {
        self.split.input
    }

    /// Bytes for the output and journal of checkpoints, sealed or not.
    pub fn uncommitted(&self) -> usize {
        self.split.uncommitted
    }

    /// Bytes for the producer's queue.
    pub fn client(&self) -> usize {
        self.split.client
    }

    /// Bytes for one memtable. One flusher fills one at a time, while the last may still be on its way to disk.
    pub fn memtable(&self) -> usize {
        self.split.memtable
    }

    /// Registers a working table.
    pub fn table_share(&self) -> Share {
        Share::new(&self.manager, self.split.table_floor)
    }

    /// Registers a task's write buffers.
    pub fn buffers_share(&self) -> Share {
        Share::new(&self.manager, self.split.buffers_floor)
    }

    /// Registers a task's cache of clean rows.
    pub fn row_cache_share(&self) -> Share {
        Share::new(&self.manager, self.split.row_cache_floor)
    }

    /// Fits the caches to the process's real memory, and moves blocks to those that gain most. Call it every 100 ms.
    pub fn rebalance(&self) {
        // Flushes and compactions come and go between two looks, and need some room left.
        let target = self.total - (self.total / 32).max(8 * MIB);
        let mut resident = self.resident();
        if resident > Some(target) {
            super::allocator::return_free_pages();
            resident = self.resident();
        }
        let mut manager = self.manager.lock();
        if let Some(resident) = resident {
            manager.follow_memory(resident, target);
        }
        manager.move_blocks();
    }

    fn resident(&self) -> Option<usize> {
        let (pid, mut system) = (sysinfo::get_current_pid().ok()?, self.system.lock());
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        usize::try_from(system.process(pid)?.memory()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_too_small_is_refused_with_the_least_that_would_do() {
        for (tasks, states) in [(1, 1), (32, 96), (1000, 8000)] {
            let error = Budget::new(MIB, tasks, states).err().unwrap();
            let least: String = error.remedy().unwrap().chars().filter(char::is_ascii_digit).collect();
            let least: usize = least.parse().unwrap();
            assert!(Budget::new(least * MIB, tasks, states).is_ok());
            assert!(Budget::new((least - 1) * MIB, tasks, states).is_err());
        }
    }
}

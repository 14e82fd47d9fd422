//! One memory budget for each worker.
//!
//! The [`Budget`] sets fixed shares aside for queues and the backend. The cache manager divides the rest among the
//! caches, each of which holds a [`Share`].

mod allocator;
mod budget;
mod manager;
mod share;

pub(crate) use allocator::{retained_by, return_free_pages};
pub(crate) use budget::{Budget, default_budget};
pub(crate) use share::Share;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

//! Whole jobs, as processes, on a real broker. `src/bin/test-job.rs` is the program that they run.

mod bad_input;
mod fixture;
mod hand_over;
mod offsets;
mod recovery;
mod savepoints;
mod shuffles;
mod shutdown;
mod snapshots;
mod stalls;
mod time;
mod timers;
mod transactions;
mod trap;

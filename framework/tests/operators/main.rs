//! Whole jobs on `TestJob`, through the public API. One binary keeps the build short.

mod basics;
mod broadcast;
mod calls;
mod dead_letters;
mod in_order;
mod joins;
mod patterns;
mod savepoints;
mod shuffles;
mod time;
mod upgrades;
mod windows;

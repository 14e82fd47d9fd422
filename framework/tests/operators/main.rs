//! Whole jobs on `TestJob`, through the public API. One binary keeps the build short.

mod basics;
mod calls;
mod dead_letters;
mod shuffles;
mod time;
mod upgrades;

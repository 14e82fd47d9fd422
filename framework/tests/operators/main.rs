//! Whole jobs on `TestJob`, through the public API. One binary keeps the build short.

mod basics;
mod dead_letters;
mod upgrades;

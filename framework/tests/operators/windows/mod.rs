//! Windows, combining and running totals.

mod bench;
mod calendar;
mod combining;
mod counted;
mod edges;
mod model;
mod properties;
mod residue;
mod running;
mod triggers;

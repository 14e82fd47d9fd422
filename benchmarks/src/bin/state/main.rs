//! Measures the state layer on one thread, with no Kafka.

mod access;
mod driver;
mod heat;
mod huge;
mod operations;
mod sizes;
mod uncached;

use clap::{Parser, Subcommand};

/// Measures Tidegate's state layer. Files go in the directory for temporary files, which should be on a real disk.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    measurement: Option<Measurement>,
}

#[derive(Subcommand)]
enum Measurement {
    /// Nanoseconds for each of nine single operations. This is the default.
    Operations,
    /// The same operations on the RocksDB backend with no cache.
    Uncached,
    /// Throughput and hit rate with state of a given size.
    Sizes(sizes::Options),
    /// Two states whose heat swaps midway.
    Heat(heat::Options),
    /// Peak memory with one huge list, or with many timers.
    Huge(huge::Options),
}

fn main() -> tidegate::Result<()> {
    match Arguments::parse().measurement.unwrap_or(Measurement::Operations) {
        Measurement::Operations => operations::cached(),
        Measurement::Uncached => operations::uncached(),
        Measurement::Sizes(options) => sizes::run(&options),
        Measurement::Heat(options) => heat::run(&options),
        Measurement::Huge(options) => huge::run(&options),
    }
}

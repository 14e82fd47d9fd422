//! Traffic for the sample join, and a check of its output. It uses a plain Kafka client and none of Tidegate.

mod check;
mod send;
mod topics;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Traffic for the sample join, and a check of its output.
#[derive(Parser)]
struct Arguments {
    /// Kafka's address
    #[arg(long, global = true, default_value = "127.0.0.1:9092")]
    brokers: String,
    /// The job's `join.window`, in seconds
    #[arg(long, global = true, default_value_t = 30, value_parser = 1..=3600)]
    window: i64,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Creates the job's input and output topics
    Topics,
    /// Writes impressions, some of them twice, and clicks
    Send {
        /// Impressions a second
        #[arg(long, default_value_t = 2000, value_parser = 1..=1_000_000)]
        rate: i64,
        /// Stops after this long, instead of when it is signalled
        #[arg(long)]
        seconds: Option<u32>,
    },
    /// Shows the committed samples as they come
    Watch,
    /// Compares the committed samples with the input, once the traffic has stopped
    Check,
}

fn main() -> ExitCode {
    let Arguments { brokers, window, command } = Arguments::parse();
    let mut client = rdkafka::ClientConfig::new();
    client.set("bootstrap.servers", &brokers);
    let outcome = topics::await_broker(&client).and_then(|()| match command {
        Command::Topics => topics::create(&client),
        Command::Send { rate, seconds } => send::run(&client, rate, seconds, window * 1000),
        Command::Watch => watch::run(&client),
        Command::Check => check::run(&client, window * 1000),
    });
    outcome.map_or_else(
        |error| {
            eprintln!("ad-traffic, with Kafka at {brokers}: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

//! Sample services. Each module is a job's logic with its tests; `src/bin/` connects it to Kafka.

pub mod dedup;
pub mod fraud;
pub mod join;
pub mod profiles;
pub mod saga;
pub mod trending;

use std::path::PathBuf;

/// The settings file: the program's one argument, or else `default`.
pub fn settings_file(default: &'static str) -> PathBuf {
    let file = clap::arg!([SETTINGS] "A TOML file; TIDEGATE_SECTION__KEY variables override it");
    let command = clap::Command::new("sample").about("Runs one worker of a sample job, until SIGTERM or Ctrl-C");
    let mut arguments =
        command.arg(file.default_value(default).value_parser(clap::value_parser!(PathBuf))).get_matches();
    arguments.remove_one("SETTINGS").expect("it has a default")
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/jobs.md")]
struct JobsGuide;

//! Generates the workloads' records.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(protox::compile(["workloads.proto"], ["proto"])?)?)
}

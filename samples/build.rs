//! Generates Rust types from `proto/`. protox does the parsing, so there is no `protoc` to install.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["ads.proto"], ["proto"])?;
    Ok(prost_build::Config::new().compile_fds(files)?)
}

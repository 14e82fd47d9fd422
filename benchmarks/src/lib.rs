//! What the benchmark programs share.

/// The records of `proto/workloads.proto`.
#[allow(missing_docs, reason = "generated")]
pub mod workloads {
    include!(concat!(env!("OUT_DIR"), "/workloads.rs"));
}

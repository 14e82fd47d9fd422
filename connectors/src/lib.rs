//! Connectors for Tidegate, one feature for each system.

#[cfg(feature = "kafka")]
pub mod kafka;

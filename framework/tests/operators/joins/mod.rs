//! Joins: each against a model, and then the ways in which joins are known to fail.

mod failures;
mod models;
pub mod trial;

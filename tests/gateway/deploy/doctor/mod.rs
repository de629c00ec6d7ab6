//! `propylon doctor`: each check passes, and fails when the thing is broken for real.

mod cluster;
mod files;
mod network;
mod output;
mod report;

pub use report::Report;

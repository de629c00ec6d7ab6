//! Metrics, logs and traces.

pub mod logs;
mod metrics;

pub use metrics::{CacheMetrics, Metrics};

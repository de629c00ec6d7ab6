//! Metrics, logs and traces.

mod metrics;

pub use metrics::Metrics;

//! The `flowControl`, `streams` and `tracing` sections limit and observe the traffic that passes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interval, Match, Rate};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowControl {
    pub rules: Vec<FlowRule>,
    pub max_streams_per_user: usize,
}

impl Default for FlowControl {
    fn default() -> Self {
        // One controller's identity can hold a watch for every namespace of a large cluster.
        Self { rules: Vec::new(), max_streams_per_user: 20_000 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowRule {
    pub name: String,
    #[serde(rename = "match")]
    pub selector: Match,
    pub rate: Option<Rate>,
    pub concurrency: Option<usize>,
    pub per_user: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Streams {
    /// Zero, the default, lets a stream stay idle for ever.
    pub idle_timeout: Interval,
    /// Ends shells, logs and port-forwards when their token or certificate expires, as watches always end.
    pub end_all_on_expiry: bool,
    /// The upstream is asked this often whether a webhook of its own now denies a stream. Zero is never.
    pub review_interval: Interval,
    /// Carries a watch to another API server when its own goes away.
    pub resume_watches: bool,
    /// A watch waits this long for an API server to go on from.
    pub resume_timeout: Interval,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            idle_timeout: Interval::default(),
            end_all_on_expiry: false,
            review_interval: Interval::seconds(10),
            resume_watches: true,
            resume_timeout: Interval::seconds(30),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tracing {
    /// This is the gRPC URL of an OTLP collector.
    pub endpoint: String,
    /// This share is traced of the requests that come with no trace of their own.
    pub sample_ratio: f64,
}

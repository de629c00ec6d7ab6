//! The `flowControl`, `streams` and `tracing` sections limit and observe the traffic that passes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interval, Match, Rate};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowControl {
    /// Lists limits on the rate or concurrency of requests. A rule needs `rate`, `concurrency` or both. A
    /// reload keeps the counts of an unchanged rule.
    pub rules: Vec<FlowRule>,
    /// One user may have this many watches, logs and tunnels open.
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
    /// Refusals name the rule by this. The default is its field path.
    pub name: String,
    /// The rule counts these requests, and by default all.
    #[serde(rename = "match")]
    pub selector: Match,
    /// The requests may come at this rate.
    pub rate: Option<Rate>,
    /// This many of the requests may run at once.
    pub concurrency: Option<usize>,
    /// Counts each user apart.
    pub per_user: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Streams {
    /// A stream on which no data has moved for this long is closed. `0s` is never.
    pub idle_timeout: Interval,
    /// Ends shells, logs and port-forwards when their token or certificate [expires](revocation.md#expiry),
    /// as watches always end.
    pub end_all_on_expiry: bool,
    /// The API server is asked this often whether it now denies a stream, by one SubjectAccessReview for each
    /// [distinct question](revocation.md#what-the-gateway-must-ask-about-longer). `0s` is never.
    pub review_interval: Interval,
    /// [Carries a watch](watches.md) to another API server when its own goes away.
    pub resume_watches: bool,
    /// A watch waits this long for an API server to go on from. It then ends with a 429.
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
    /// This is the `https://` or `http://` URL of an OTLP/gRPC collector. It is required.
    pub endpoint: String,
    /// Of the requests that bring no trace context, this share is traced.
    pub sample_ratio: f64,
}

//! Limits failed authentications by source address.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;

use super::Failure;
use crate::config::{Faults, Rate};
use crate::runtime::Bucket;

const TRACKED_SOURCES: u64 = 100_000;

pub struct FailureLimit {
    refill: Duration,
    burst: u32,
    /// Only sources that have failed lately.
    sources: Cache<IpAddr, Arc<Bucket>>,
}

impl FailureLimit {
    pub fn new(config: Rate, faults: &mut Faults) -> Self {
        let refill = faults.check("authentication.failureLimit", config.refill()).unwrap_or_default();
        let sources = Cache::builder()
            .max_capacity(TRACKED_SOURCES)
            .time_to_idle(refill.saturating_mul(config.burst))
            .build();
        Self { refill, burst: config.burst, sources }
    }

    /// Passes if `source` may still fail.
    pub fn check(&self, source: IpAddr) -> Result<(), Failure> {
        self.sources.get(&network(source)).map_or(Ok(()), |bucket| bucket.peek()).map_err(Failure::Throttled)
    }

    /// Counts a failure, and passes if it was within the limit.
    pub fn charge(&self, source: IpAddr) -> Result<(), Failure> {
        self.sources
            .get_with(network(source), || Arc::new(Bucket::new(self.refill, self.burst)))
            .take()
            .map_err(Failure::Throttled)
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn network(source: IpAddr) -> IpAddr {
    match source {
        IpAddr::V4(_) => source,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

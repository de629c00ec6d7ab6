//! Every stage and the proxy, over 10,000 bindings, to a loopback upstream that speaks HTTP/2 on TLS.
//!
//! The time includes the round trip to the upstream's thread; the allocations are the gateway's alone.

use divan::Bencher;
use http::StatusCode;
use propylon::internals::bench::WholeChain;

use crate::fixtures::{Credential, PODS, REPLY_BYTES, Site, sized};

#[divan::bench(
    args = [Credential::ServiceAccountRs256, Credential::OAuthToken, Credential::ClientCertificate],
    min_time = 1,
)]
fn forwarded(bencher: Bencher, credential: Credential) {
    let site = Site::new(sized(10_000), 0);
    let chain = site.block_on(WholeChain::start(&site.config));
    let caller = site.callers(credential, 1, &chain.store()).remove(0);
    let send = |request| assert_eq!(site.block_on(chain.send(request)), (StatusCode::OK, REPLY_BYTES));
    send(caller.get(PODS));
    bencher.with_inputs(|| caller.get(PODS)).bench_local_values(send);
}

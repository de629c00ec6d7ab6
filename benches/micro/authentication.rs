//! The authenticate stage, for a credential that is new to it and for one that it has seen.

use divan::Bencher;
use propylon::internals::bench::Stages;

use crate::fixtures::{Credential, PODS, Site, sized};

const COLD_SAMPLES: u32 = 1000;

/// Each sample spends a credential, so their number is fixed.
#[divan::bench(args = Credential::ALL, sample_count = COLD_SAMPLES, sample_size = 1)]
fn cold(bencher: Bencher, credential: Credential) {
    let count = sized(COLD_SAMPLES as usize) + 1;
    let site = Site::new(0, count);
    let stages = site.block_on(Stages::start(&site.config));
    let mut callers = site.callers(credential, count, &stages.store());
    let authenticate = |request| assert!(site.block_on(stages.authenticates_as(request, credential.user())));
    // The first may have to wait for its issuer's keys.
    authenticate(callers.pop().unwrap().get(PODS));

    let mut unused = callers.iter();
    bencher
        .with_inputs(|| unused.next().expect("more samples than credentials").get(PODS))
        .bench_local_values(authenticate);
    assert_eq!(stages.token_hits_and_misses().0, 0, "a verdict came from the cache");
}

#[divan::bench(args = Credential::ALL, min_time = 0.5)]
fn cached(bencher: Bencher, credential: Credential) {
    let site = Site::new(0, 1);
    let stages = site.block_on(Stages::start(&site.config));
    let caller = site.callers(credential, 1, &stages.store()).remove(0);
    let authenticate = |request| assert!(site.block_on(stages.authenticates_as(request, credential.user())));
    authenticate(caller.get(PODS));

    let (_, misses) = stages.token_hits_and_misses();
    bencher.with_inputs(|| caller.get(PODS)).bench_local_values(authenticate);
    assert_eq!(stages.token_hits_and_misses().1, misses, "a verdict was not in the cache");
}

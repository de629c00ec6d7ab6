//! RBAC decisions over a mirrored cluster's bindings, and how soon a change reaches them.

use std::time::{Duration, Instant};

use divan::Bencher;
use propylon::internals::bench::{Question, Stages};

use crate::fixtures::{Site, member, sized};

const BINDINGS: [usize; 3] = [100, 10_000, 100_000];
/// A prime, so that the questions roam over all bindings and not the few that the CPU has cached.
const STRIDE: usize = 7919;
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

fn decide(bencher: Bencher, bindings: usize, callers: usize, is_own_namespace: bool) {
    let bindings = sized(bindings);
    let site = Site::new(bindings, 0);
    let stages = site.block_on(Stages::start(&site.config));
    let mut index = 0;
    bencher
        .with_inputs(|| {
            index = (index + 1) % callers;
            let (user, namespace) = member(index * STRIDE % bindings);
            Question::new(&user, if is_own_namespace { &namespace } else { "elsewhere" })
        })
        .bench_local_refs(|question| assert_eq!(stages.allows(question), is_own_namespace));
}

#[divan::bench(args = BINDINGS, min_time = 0.5)]
fn allowed(bencher: Bencher, bindings: usize) {
    decide(bencher, bindings, bindings, true);
}

/// The same callers at every size, which tells the cost of the lookup from that of missing the CPU's cache.
#[divan::bench(args = BINDINGS, min_time = 0.5)]
fn allowed_for_100_callers(bencher: Bencher, bindings: usize) {
    decide(bencher, bindings, 100, true);
}

#[divan::bench(args = BINDINGS, min_time = 0.5)]
fn not_allowed(bencher: Bencher, bindings: usize) {
    decide(bencher, bindings, bindings, false);
}

/// From the upstream's watch event, over TLS, to the decision that follows it. It adds and deletes in turn.
#[divan::bench(args = [100_000], sample_count = 200, sample_size = 1)]
fn change_visible(bencher: Bencher, bindings: usize) {
    let bindings = sized(bindings);
    let site = Site::new(bindings, 0);
    let stages = site.block_on(Stages::start(&site.config));
    let (user, namespace) = member(bindings);
    let question = Question::new(&user, &namespace);
    let mut is_bound = false;
    bencher
        .with_inputs(|| {
            assert_eq!(stages.allows(&question), is_bound);
            is_bound = !is_bound;
            (site.upstream.binding_change(bindings, is_bound), is_bound)
        })
        .bench_local_values(|(publish, expected)| {
            let began = Instant::now();
            publish();
            site.block_on(async {
                while stages.allows(&question) != expected {
                    assert!(began.elapsed() < CHANGE_TIMEOUT, "the change did not arrive");
                    tokio::task::yield_now().await;
                }
            });
        });
}

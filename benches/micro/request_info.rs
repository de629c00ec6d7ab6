//! What a request target asks for.

use divan::black_box;
use propylon::internals::bench::verb_of;

use crate::fixtures::PODS;

fn check(path: &str, query: &str, verb: &str) {
    assert_eq!(verb_of(black_box(path), black_box(query)).as_deref(), Some(verb));
}

#[divan::bench]
fn get() {
    check("/apis/apps/v1/namespaces/shop/deployments/checkout/scale", "", "get");
}

#[divan::bench]
fn list_by_labels() {
    check(PODS, "limit=500&labelSelector=app%3Dcheckout%2Ctier+in+%28web%2Capi%29", "list");
}

#[divan::bench]
fn watch_by_name() {
    check(PODS, "watch=true&resourceVersion=48213&fieldSelector=metadata.name%3Dcheckout-0", "watch");
}

#[divan::bench]
fn non_resource() {
    check("/version", "timeout=32s", "get");
}

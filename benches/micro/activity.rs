//! Fills an archive for the `activity` scenario of `scripts/bench`, which then measures a query.

use std::path::Path;

use propylon::internals::bench::fill_archive;

pub fn fill(folder: &Path) {
    let count = std::env::var("PROPYLON_BENCH_EVENTS").map_or(10_000_000, |count| count.parse().unwrap());
    tokio::runtime::Runtime::new().unwrap().block_on(fill_archive(folder, count));
}

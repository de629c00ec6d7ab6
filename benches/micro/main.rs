//! Micro-benchmarks, with the allocations of each operation. Each one checks its result.
//!
//! `cargo bench` measures, and `cargo test --bench micro` runs each once on smaller fixtures.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod activity;
mod admission;
mod authentication;
mod fixtures;
mod guardrails;
mod rbac;
mod request_info;
mod whole_chain;

#[global_allocator]
static ALLOCATOR: divan::AllocProfiler<mimalloc::MiMalloc> = divan::AllocProfiler::new(mimalloc::MiMalloc);

fn main() {
    match std::env::var_os("PROPYLON_BENCH_ARCHIVE") {
        Some(folder) => activity::fill(std::path::Path::new(&folder)),
        None => divan::main(),
    }
}

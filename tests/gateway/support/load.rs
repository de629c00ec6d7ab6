//! A bounded stream of requests in the background of a test.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::client::Request;
use super::wait::until;

const WORKERS: usize = 4;
const MAX_REQUESTS: usize = 500_000;
/// Leaves the servers under test some of a small machine.
const PACE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Load {
    sent: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Sends `request(0)`, `request(1)`, … while `disturbance` runs, asserts that each succeeded,
    /// and gives their number.
    #[track_caller]
    pub fn during(request: impl Fn(usize) -> Request + Sync, disturbance: impl FnOnce(&Self)) -> usize {
        let load = Self::default();
        let failures: Vec<String> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(|| load.work(&request))).collect();
            let disturbed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                load.settle();
                disturbance(&load);
                load.settle();
            }));
            load.is_over.store(true, Ordering::SeqCst);
            disturbed.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        assert!(
            failures.is_empty(),
            "{} of {} failed: {:#?}",
            failures.len(),
            load.sent(),
            &failures[..failures.len().min(5)]
        );
        load.sent()
    }

    fn work(&self, request: &impl Fn(usize) -> Request) -> Vec<String> {
        let mut failures = Vec::new();
        while !self.is_over.load(Ordering::SeqCst) && self.sent() < MAX_REQUESTS {
            match request(self.sent.fetch_add(1, Ordering::SeqCst)).try_send() {
                Ok(reply) if (200..300).contains(&reply.status) => {}
                failure => failures.push(format!("{failure:?}")),
            }
            std::thread::sleep(PACE);
        }
        failures
    }

    pub fn sent(&self) -> usize {
        self.sent.load(Ordering::SeqCst)
    }

    /// Waits until some more requests have gone out.
    pub fn settle(&self) {
        let start = self.sent();
        until("more requests are sent", || self.sent() >= start + 10 * WORKERS);
    }
}

/// A test's size: small by default, or what the environment variable says.
pub fn size(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

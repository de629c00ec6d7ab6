//! Cache invalidation without races.
//!
//! A reader takes a [`Witness`] *before* it reads some state, and keeps it with what it derived.
//! A writer advances the epoch *after* it changes the state. The derived value is then current for
//! exactly as long as the witness holds, even if the change landed while the read was in flight.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Proof that something has not changed since it was observed.
#[derive(Clone, Debug)]
pub struct Witness {
    counters: Arc<[AtomicU64]>,
    index: usize,
    seen: u64,
}

impl Witness {
    fn of(counters: &Arc<[AtomicU64]>, index: usize) -> Self {
        Self { counters: counters.clone(), index, seen: counters[index].load(Ordering::Acquire) }
    }

    pub fn holds(&self) -> bool {
        self.counters[self.index].load(Ordering::Acquire) == self.seen
    }
}

/// Counts the changes of one thing.
#[derive(Clone, Debug)]
pub struct Epoch(Arc<[AtomicU64]>);

impl Default for Epoch {
    fn default() -> Self {
        Self(Arc::new([AtomicU64::new(0)]))
    }
}

impl Epoch {
    pub fn witness(&self) -> Witness {
        Witness::of(&self.0, 0)
    }

    pub fn advance(&self) {
        self.0[0].fetch_add(1, Ordering::Release);
    }
}

/// Counts the changes of many named things in fixed memory. Names that share a counter only cause
/// each other a needless lookup.
#[derive(Clone, Debug)]
pub struct Epochs {
    counters: Arc<[AtomicU64]>,
    hasher: RandomState,
}

/// 128 KiB, and about six bystanders per change among 100,000 live names.
const COUNTERS: usize = 16 * 1024;

impl Default for Epochs {
    fn default() -> Self {
        Self { counters: (0..COUNTERS).map(|_| AtomicU64::new(0)).collect(), hasher: RandomState::new() }
    }
}

impl Epochs {
    pub fn witness(&self, name: &str) -> Witness {
        Witness::of(&self.counters, self.index(name))
    }

    pub fn advance(&self, name: &str) {
        self.counters[self.index(name)].fetch_add(1, Ordering::Release);
    }

    /// For when changes may have been missed.
    pub fn advance_all(&self) {
        for counter in self.counters.iter() {
            counter.fetch_add(1, Ordering::Release);
        }
    }

    fn index(&self, name: &str) -> usize {
        self.hasher.hash_one(name) as usize % COUNTERS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_witness_holds_until_its_name_or_everything_changes() {
        let epochs = Epochs::default();
        let alice = epochs.witness("alice");
        assert!(alice.holds());
        epochs.advance("alice");
        assert!(!alice.holds());

        let again = epochs.witness("alice");
        assert!(again.holds());
        epochs.advance_all();
        assert!(!again.holds());
    }
}

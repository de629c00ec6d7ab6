//! Random choices. The generator (SplitMix64) is spelled out so that a seed always means one run.

use std::ops::RangeInclusive;

pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)]
            .into_iter()
            .fold(self.0, |bits, (shift, factor)| (bits ^ (bits >> shift)).wrapping_mul(factor));
        (mixed % bound as u64) as usize
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<'w>(&mut self, words: &[&'w str]) -> &'w str {
        words[self.below(words.len())]
    }

    /// One of `odd` now and then.
    pub fn mostly<'w>(&mut self, usual: &[&'w str], odd: &[&'w str]) -> &'w str {
        let words = if self.percent(85) { usual } else { odd };
        self.pick(words)
    }

    pub fn several<T>(
        &mut self,
        count: RangeInclusive<usize>,
        mut one: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        let count = count.start() + self.below(count.end() - count.start() + 1);
        (0..count).map(|_| one(self)).collect()
    }
}

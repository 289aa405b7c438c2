//! How much of each heap to take, as pure functions of the driver's figures.

use ash::vk;

/// The share of a GPU's budget that is taken. The rest is for the driver's own needs, and for the desktop to grow into.
const USABLE_PERCENT: u64 = 90;

/// What the driver says of each heap at one moment. It is all zero if the driver does not say.
#[derive(Clone, Copy, Default)]
pub(crate) struct Budget {
    /// The bytes that this process can have before the driver starts to page.
    pub(crate) allowed: [u64; vk::MAX_MEMORY_HEAPS],
    /// The bytes that it has: whole chunks, and what the driver keeps for it.
    pub(crate) used: [u64; vk::MAX_MEMORY_HEAPS],
}

/// The part of a GPU's `bytes` that is taken.
pub(crate) fn usable(bytes: u64) -> u64 {
    bytes / 100 * USABLE_PERCENT
}

impl Budget {
    /// Whether the process has more of a GPU's heap than it should.
    pub(crate) fn is_overdrawn(&self, heap: usize) -> bool {
        self.allowed[heap] > 0 && self.used[heap] > usable(self.allowed[heap])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heap_is_overdrawn_once_another_process_shrinks_its_budget() {
        let mut budget = Budget::default();
        budget.used[1] = 7 << 30;
        assert!(!budget.is_overdrawn(1), "a driver that gives no figure is not asked");
        budget.allowed[1] = 8 << 30;
        assert!(!budget.is_overdrawn(1));
        budget.allowed[1] = 7 << 30;
        assert!(budget.is_overdrawn(1) && !budget.is_overdrawn(0));
    }
}

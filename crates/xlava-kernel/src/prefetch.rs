//! Software prefetching: starts loads early, so that other work hides their latency.

use rustc_hash::FxHashSet;

use crate::Kernel;
use crate::ir::{Function, NodeId, Op, Pure};

impl Kernel {
    /// Builds `work` and then `then`, and moves the reads of inputs that `then` makes ahead of both.
    ///
    /// Their address arithmetic moves with them, and whatever uses the loaded words stays behind. A read stays too if
    /// it is inside a branch or a loop of `then`, or if its address needs a result of one or a load from shared memory.
    pub fn prefetching<T, U>(&self, work: impl FnOnce() -> T, then: impl FnOnce(T) -> U) -> U {
        let block = self.current_block();
        let length = || self.state.borrow().function[block].nodes.len();
        let work_start = length();
        let worked = work();
        let then_start = length();
        let result = then(worked);

        let function = &mut self.state.borrow_mut().function;
        let built = function.blocks[block.0 as usize].nodes.split_off(work_start);
        let early = reads_with_addresses(function, &built, then_start - work_start);
        let (ahead, behind): (Vec<_>, Vec<_>) = built.iter().partition(|id| early.contains(id));
        function.blocks[block.0 as usize].nodes.extend(ahead.into_iter().chain::<Vec<NodeId>>(behind));
        result
    }
}

/// The reads in `nodes[first_read..]` that can run before all of `nodes`, and all that they depend on.
fn reads_with_addresses(function: &Function, nodes: &[NodeId], first_read: usize) -> FxHashSet<NodeId> {
    let mut pinned = FxHashSet::default();
    for &id in nodes {
        let node = &function[id];
        if matches!(node.op, Op::Ordered(_)) || node.operands.iter().any(|operand| pinned.contains(operand)) {
            pinned.insert(id);
        }
    }
    let mut early = FxHashSet::default();
    for (position, &id) in nodes.iter().enumerate().rev() {
        let is_read = position >= first_read && matches!(function[id].op, Op::Pure(Pure::Read(_)));
        if (is_read && !pinned.contains(&id)) || early.contains(&id) {
            early.insert(id);
            early.extend(&function[id].operands);
        }
    }
    early
}

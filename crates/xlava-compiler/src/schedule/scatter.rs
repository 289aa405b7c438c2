//! Plans for scatters. Each destination belongs to one invocation, so no value needs an atomic.

use std::fmt;

use xlava_hlo::Scatter;
use xlava_target::Target;

use super::split::LONGEST_UNCOMPENSATED_SUM;
use super::{Distribution, Problem, UNROLLED_OPERATIONS, VECTOR, on_gpu, parallelism, run_length};
use crate::analysis::{ScatterWindows, Trace, Unknowns, cost, count};

/// The indices that a GPU walks in the time that it takes to sort a few.
const FEW_INDICES: usize = 32;

/// A float sum of up to this many updates is rounded after each, exactly as the interpreter's. A longer one is compensated.
pub(crate) const LONGEST_PLAIN_RUN: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScatterPlan {
    pub collisions: Collisions,
    /// The neighbouring elements of a window that an invocation takes together.
    pub vector: usize,
    pub distribution: Distribution,
}

/// How updates with the same destination are kept in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Collisions {
    /// There are none.
    None,
    /// They are neighbours, and the invocation at the start of each run takes all of it.
    Sorted,
    /// Each invocation goes through all the indices.
    Walked,
}

/// The most updates that one invocation may apply, one after another.
pub(crate) fn most_steps(target: &Target) -> usize {
    // Half the budget is left for the loops of whatever is fused in.
    let within_budget = target.quirks.loop_budget.map_or(usize::MAX, |budget| budget as usize / 2);
    let within_watchdog = target.tuning.serial_steps.map_or(usize::MAX, |steps| steps as usize);
    within_budget.min(within_watchdog)
}

/// Whether it is quicker for each invocation to go through all the indices than to sort them first.
pub(crate) fn prefers_walking(target: &Target, windows: &ScatterWindows) -> bool {
    let invocations = count(windows.space) / windows.steps();
    !on_gpu(target) || windows.steps() <= FEW_INDICES || invocations >= parallelism(target) / 2
}

/// Whether a float sum needs its indices sorted for accuracy, since only a sorted run can be compensated: it is sure to
/// have a long run, or could have a very long one.
pub(crate) fn is_crowded(windows: &ScatterWindows) -> bool {
    let places: usize =
        windows.scatter.scatter_dims_to_operand_dims.iter().map(|&axis| windows.room(axis) + 1).product();
    windows.steps() > (places * LONGEST_PLAIN_RUN).min(LONGEST_UNCOMPENSATED_SUM)
}

impl ScatterPlan {
    pub(super) fn new(Problem { module, body, target, .. }: Problem, scatter: &Scatter) -> Self {
        let root = &body[body.root()];
        let windows = ScatterWindows::of(body, root, scatter);
        let (space, steps) = (windows.space, windows.steps());

        let updates = &root.operands[root.operands.len() / 2 + 1..];
        let trace = Trace::new(body, updates.iter().map(|&update| (update, Unknowns::any_point(space))));
        let is_light = cost::weight(module, target, body, &trace) * VECTOR <= UNROLLED_OPERATIONS;
        let widest = if windows.rows_are_contiguous() && is_light { VECTOR } else { 1 };
        let vector = run_length(space.last().copied().unwrap_or(1), widest);

        let (collisions, elements, steps) = match (scatter.unique_indices, scatter.indices_are_sorted) {
            (true, _) => (Collisions::None, count(space), 1),
            (false, true) => (Collisions::Sorted, count(space), steps),
            (false, false) => (Collisions::Walked, count(space) / steps, steps),
        };
        ScatterPlan { collisions, vector, distribution: Distribution::new(target, elements / vector, steps) }
    }
}

impl fmt::Display for ScatterPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indices = match self.collisions {
            Collisions::None => "unique",
            Collisions::Sorted => "sorted",
            Collisions::Walked => "walked",
        };
        write!(f, "scatter indices={indices} vector={} {}", self.vector, self.distribution)
    }
}

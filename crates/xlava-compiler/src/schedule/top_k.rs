//! When top-k thins a row out and when it selects, and the plan for a selection.

use std::fmt;

use xlava_kernel::Threads;
use xlava_target::Target;

use super::threads::{exchange_rounds, one_subgroup};
use super::{Problem, Resources, floor_power_of_two, on_gpu, parallelism};
use crate::analysis::{Intrinsic, dims};

/// A selection takes a round for each result. For more results than this, a sort is quicker.
const MOST_ROUNDS: usize = 128;

/// The candidates that a lane keeps in its registers.
const CANDIDATES_PER_LANE: usize = 16;

const USUAL_WORKGROUP: usize = 64;
const LARGEST_WORKGROUP: usize = 256;

/// The candidates that a lane of a software schedule may read in each round. With [`MOST_ROUNDS`], that is within any
/// loop budget.
const SOFTWARE_CANDIDATES_PER_LANE: usize = 384;

/// Smaller groups would leave as much to select from as the row itself.
const SMALLEST_GROUP: usize = 8;

/// The invocations that can share a row.
fn most_lanes(target: &Target) -> usize {
    if on_gpu(target) {
        floor_power_of_two(LARGEST_WORKGROUP.min(target.limits.workgroup_size as usize))
    } else {
        one_subgroup(target).count
    }
}

fn most_candidates(target: &Target) -> usize {
    most_lanes(target) * if on_gpu(target) { CANDIDATES_PER_LANE } else { SOFTWARE_CANDIDATES_PER_LANE }
}

/// Whether the best `k` of `candidates` are selected. If not, they are sorted.
pub(crate) fn selects(target: &Target, candidates: usize, k: usize) -> bool {
    k <= MOST_ROUNDS && candidates <= most_candidates(target)
}

pub(crate) fn stays_in_registers(target: &Target, candidates: usize) -> bool {
    candidates <= most_lanes(target) * CANDIDATES_PER_LANE
}

/// The size of the groups whose maxima thin out rows of `length`, if that pays.
pub(crate) fn group_size(target: &Target, rows: usize, length: usize, k: usize) -> Option<usize> {
    // Rows that a device selects from all at once are not worth two more dispatches.
    let is_one_wave = rows * length <= parallelism(target) * CANDIDATES_PER_LANE;
    if selects(target, length, k) && (is_one_wave || k <= 2) {
        return None;
    }
    let balanced = (length / k).isqrt().next_power_of_two();
    let selectable = floor_power_of_two(most_candidates(target) / (k + 1));
    let size = if k <= MOST_ROUNDS { balanced.min(selectable) } else { balanced };
    (size >= SMALLEST_GROUP).then_some(size)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SelectPlan {
    pub step: Intrinsic,
    pub threads: Threads,
    /// The invocations that share a row.
    pub lanes: usize,
    /// Whether each loads its candidates once. If not, it does so in every round.
    pub in_registers: bool,
    shared_bytes: usize,
}

impl SelectPlan {
    pub(super) fn new(Problem { body, target, .. }: Problem, step: Intrinsic) -> Self {
        let operands = &body[body.root()].operands;
        let candidates = dims(&body[operands[0]].shape)[1];
        let fewest_lanes = candidates.div_ceil(CANDIDATES_PER_LANE).next_power_of_two();
        let lanes = fewest_lanes.min(most_lanes(target));
        let count =
            if on_gpu(target) { lanes.max(USUAL_WORKGROUP).min(most_lanes(target)) } else { most_lanes(target) };
        let record_bytes: usize = operands[..2].iter().map(|&id| body[id].array().element_type().byte_size()).sum();
        SelectPlan {
            step,
            threads: Threads { count, in_subgroups: true },
            lanes,
            in_registers: stays_in_registers(target, candidates),
            shared_bytes: exchange_rounds(target, lanes, 1, count) * count * record_bytes,
        }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { threads: self.threads.count, shared_bytes: self.shared_bytes }
    }
}

impl fmt::Display for SelectPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.in_registers { "registers" } else { "memory" };
        write!(f, "select k={} lanes={} candidates={source}", self.step.length, self.lanes)
    }
}

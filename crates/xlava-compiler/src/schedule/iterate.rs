//! Plans for loops that each invocation runs on its own.

use std::fmt;

use xlava_target::Target;

use super::scatter::most_steps;
use super::{Distribution, Problem};
use crate::analysis::{Intrinsic, count, dims};

/// A longer trip would take the driver too long to compile.
const MOST_OPERATIONS: usize = 2000;
/// A kernel's work is counted as if no invocation stopped early, and more trips would hardly spare a dispatch.
const MOST_TRIPS: usize = 256;

/// How many trips of so many `operations` one dispatch may take, unless one kernel should not have them all.
pub(crate) fn trips_per_dispatch(target: &Target, operations: usize) -> Option<usize> {
    // An operation counts as a step, which also covers those that are loops themselves.
    let trips = (most_steps(target) / operations.max(1)).clamp(1, MOST_TRIPS);
    (operations <= MOST_OPERATIONS).then_some(trips)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IteratePlan {
    pub step: Intrinsic,
    pub distribution: Distribution,
}

impl IteratePlan {
    pub(super) fn new(Problem { body, target, .. }: Problem, step: Intrinsic) -> Self {
        let members = count(dims(body.result_shape()));
        let threads = Distribution::new(target, members, step.length).threads;
        IteratePlan { step, distribution: Distribution::over(members, threads, 1) }
    }
}

impl fmt::Display for IteratePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "iterate trips={} {}", self.step.length, self.distribution)
    }
}

//! Plans for loops that each invocation runs on its own.

use std::fmt;

use xlava_target::Target;

use super::scatter::most_steps;
use super::{Distribution, Problem};
use crate::analysis::{Intrinsic, count, dims};

/// A kernel's work is counted as if no invocation stopped early, and more trips would hardly spare a dispatch.
const MOST_TRIPS: usize = 256;

/// How many trips one dispatch may take, if each has so many dependent `steps`.
pub(crate) fn trips_per_dispatch(target: &Target, steps: usize) -> usize {
    (most_steps(target) / steps.max(1)).min(MOST_TRIPS)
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

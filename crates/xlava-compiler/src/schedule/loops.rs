//! Plans for kernels in which no invocation needs another.

use std::fmt;

use xlava_hlo::{Computation, InstructionId};
use xlava_kernel::Threads;

use super::threads::{SMALLEST_WORKGROUP, full_vector, one_subgroup, software_run};
use super::{
    Problem, Resources, Thrift, UNROLLED_OPERATIONS, VECTOR, floor_power_of_two, on_gpu, parallelism, run_length,
};
use crate::analysis::{Trace, Unknowns, cost, count, dims};

const LARGEST_WORKGROUP: usize = 128;

/// Vectors make for fewer invocations, so they are used once there is this share of what keeps the device busy.
const BUSY_SHARE_FOR_VECTORS: usize = 8;

/// About how many vectors a software workgroup takes, to spread the driver's cost of starting one.
const VECTORS_PER_WORKGROUP: usize = 256;
const MOST_SOFTWARE_UNROLL: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LoopPlan {
    pub extent: Extent,
    pub threads: Threads,
    /// The neighbouring elements that an invocation stores together.
    pub vector: usize,
    pub order: Order,
}

/// Which elements are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// Only the update of a dynamic-update-slice, over the array that it shares with the result.
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// One vector for each invocation.
    Flat,
    /// The array is cut into lines along which no index needs a division, and each line into whole CPU vectors.
    Lines { length: usize, unroll: usize, steps_per_workgroup: usize },
}

impl Extent {
    /// The instruction whose elements are written.
    pub(crate) fn source(self, body: &Computation) -> InstructionId {
        match self {
            Extent::Whole => body.root(),
            Extent::Update => body[body.root()].operands[1],
        }
    }

    /// How many of those elements in a row are neighbours in the result.
    fn contiguous(self, body: &Computation) -> usize {
        let part = dims(&body[self.source(body)].shape);
        // They stay neighbours along the last axes, up to the first that an update does not fill.
        let axes = part.iter().zip(dims(body.result_shape())).rev();
        let filled = axes.take_while(|(part, whole)| part == whole).count();
        count(&part[part.len().saturating_sub(filled + 1)..])
    }
}

impl LoopPlan {
    pub(crate) fn new(problem: Problem, extent: Extent) -> Self {
        let Problem { module, body, target, .. } = problem;
        let source = extent.source(body);
        let space = dims(&body[source].shape);
        let weight = cost::weight(module, target, body, &Trace::new(body, [(source, Unknowns::any_point(space))]));
        if !on_gpu(target) {
            return Self::by_lines(problem, extent, weight);
        }
        let affordable = count(space) * BUSY_SHARE_FOR_VECTORS * VECTOR / parallelism(target);
        let widest = full_vector(body).min(floor_power_of_two(affordable));
        let vector = if widest >= VECTOR && weight <= UNROLLED_OPERATIONS { widest } else { 1 };
        Self::flat(body, extent, vector)
    }

    pub(super) fn alternatives(&self, problem: Problem) -> Vec<Self> {
        match (self.order, self.extent) {
            (Order::Flat, Extent::Whole) => [1, VECTOR, 2 * full_vector(problem.body)]
                .map(|vector| Self::flat(problem.body, self.extent, vector))
                .into(),
            _ => Vec::new(),
        }
    }

    fn flat(body: &Computation, extent: Extent, widest: usize) -> Self {
        let vector = run_length(extent.contiguous(body), widest);
        let invocations = count(dims(&body[extent.source(body)].shape)) / vector;
        let count = invocations.next_power_of_two().clamp(SMALLEST_WORKGROUP, LARGEST_WORKGROUP);
        LoopPlan { extent, threads: Threads { count, in_subgroups: false }, vector, order: Order::Flat }
    }

    fn by_lines(Problem { body, target, .. }: Problem, extent: Extent, weight: usize) -> Self {
        let threads = one_subgroup(target);
        let length = line_length(body, extent.source(body), threads.count);
        let room = (UNROLLED_OPERATIONS / weight.max(1)).min(length / threads.count).max(1);
        let widest = software_run(target, body.result_shape()).min(floor_power_of_two(room));
        let vector = run_length(length | extent.contiguous(body), widest);
        let unroll = floor_power_of_two((room / vector).min(MOST_SOFTWARE_UNROLL));
        let steps_per_workgroup = VECTORS_PER_WORKGROUP / (vector * unroll);
        LoopPlan { extent, threads, vector, order: Order::Lines { length, unroll, steps_per_workgroup } }
    }

    /// Any thrift is enough to stop the little unrolling that there is.
    pub(super) fn with_thrift(&self, _: Thrift) -> Self {
        let Order::Lines { length, unroll, steps_per_workgroup } = self.order else { return self.clone() };
        LoopPlan {
            order: Order::Lines { length, unroll: 1, steps_per_workgroup: steps_per_workgroup * unroll },
            ..*self
        }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { threads: self.threads.count, shared_bytes: 0 }
    }
}

/// The most trailing elements of `id` that take no division to follow into memory, if that is at least `least`.
fn line_length(body: &Computation, id: InstructionId, least: usize) -> usize {
    let space = dims(&body[id].shape);
    for axis in 0..space.len() {
        let (outer, inner) = space.split_at(axis);
        let at = Unknowns::any_point(&[count(outer), count(inner)]);
        let at = [at[0].delinearize(outer), at[1].delinearize(inner)].concat();
        let divides = Trace::new(body, [(id, at)]).loads(body).any(|(_, position)| Trace::divides(&position, 1));
        if !divides && count(inner) >= least {
            return count(inner);
        }
    }
    count(space)
}

impl fmt::Display for LoopPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.extent == Extent::Update { "update" } else { "loop" };
        write!(f, "{name} vector={}", self.vector)?;
        match self.order {
            Order::Flat => Ok(()),
            Order::Lines { length, unroll, .. } => write!(f, " line={length} unroll={unroll}"),
        }
    }
}

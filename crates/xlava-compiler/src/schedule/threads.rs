//! The sizes of workgroups, vectors and unrolled loops that several plans share.

use std::fmt;

use xlava_hlo::Computation;
use xlava_kernel::Threads;
use xlava_shape::Shape;
use xlava_target::Target;

use super::{Resources, on_gpu};

/// The widest access that a GPU makes, and the 32-bit elements in it.
const VECTOR_BYTES: usize = 16;
pub(crate) const VECTOR: usize = VECTOR_BYTES / 4;

/// About how many operations the unrolled body of a loop may hold.
pub(crate) const UNROLLED_OPERATIONS: usize = 400;

/// The short steps that are written out in a serial loop on a software driver, where a trip costs as much as several.
pub(crate) const SERIAL_UNROLL: usize = 4;

/// The most values that an invocation reads back from shared memory in one round of an exchange among lanes.
pub(crate) const LARGEST_RADIX: usize = 16;

/// A smaller workgroup would leave lanes of any GPU's subgroup idle.
pub(super) const SMALLEST_WORKGROUP: usize = 32;

/// The lanes of a CPU vector, where the driver does not say.
const USUAL_SOFTWARE_LANES: usize = 8;

/// The elements that a lane of a software workgroup should handle, to spread the driver's cost of starting one.
const ELEMENTS_PER_LANE: usize = 128;

/// The longest run, up to `most` positions, that `extent` is a multiple of.
pub(crate) fn run_length(extent: usize, most: usize) -> usize {
    1 << (extent | most).trailing_zeros()
}

/// The elements of a fusion's largest array that fill a GPU's widest access, and at least [`VECTOR`].
pub(super) fn full_vector(body: &Computation) -> usize {
    let arrays = body.parameter_shapes().chain([body.result_shape()]).flat_map(Shape::arrays);
    let largest = arrays.map(|array| (array.byte_size(), array.element_type().byte_size())).max();
    largest.map_or(VECTOR, |(_, element_bytes)| (VECTOR_BYTES / element_bytes).max(VECTOR))
}

/// The workgroup of a software schedule: one subgroup, which the driver runs as one CPU vector.
pub(super) fn one_subgroup(target: &Target) -> Threads {
    let count = target.limits.subgroup_size.map_or(USUAL_SOFTWARE_LANES, |size| size as usize);
    Threads { count, in_subgroups: true }
}

/// How many neighbouring elements a lane of a software schedule should store at once.
pub(super) fn software_run(target: &Target, shape: &Shape) -> usize {
    let narrowest = shape.arrays().map(|array| array.element_type().byte_size()).min().unwrap_or(4);
    let store_bytes = if target.tuning.paired_stores { 8 } else { 4 };
    (store_bytes / narrowest).clamp(1, VECTOR)
}

/// The rounds through shared memory that it takes to combine `lanes` invocations, which stand `spacing` apart among
/// `threads`. Each round needs a slot for each value of each invocation.
pub(super) fn exchange_rounds(target: &Target, lanes: usize, spacing: usize, threads: usize) -> usize {
    let subgroup = target.limits.subgroup_size.map(|size| size as usize).filter(|&size| threads.is_multiple_of(size));
    let by_shuffles = subgroup.map_or(1, |size| (size / spacing).max(1));
    lanes.div_ceil(by_shuffles).ilog2().div_ceil(LARGEST_RADIX.ilog2()) as usize
}

/// How independent tasks are dealt out, one invocation each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Distribution {
    pub tasks: usize,
    pub threads: Threads,
    pub workgroups: usize,
    pub tasks_per_thread: usize,
}

impl Distribution {
    /// For tasks that each handle about `elements_per_task` elements, one after another.
    pub(super) fn new(target: &Target, tasks: usize, elements_per_task: usize) -> Self {
        let (threads, wanted_per_thread) = if on_gpu(target) {
            let count = tasks.next_power_of_two().clamp(SMALLEST_WORKGROUP, 2 * SMALLEST_WORKGROUP);
            (Threads { count, in_subgroups: false }, 1)
        } else {
            (one_subgroup(target), ELEMENTS_PER_LANE.div_ceil(elements_per_task))
        };
        Distribution::over(tasks, threads, wanted_per_thread)
    }

    /// Over workgroups of `threads`, with at most `wanted_per_thread` tasks for each invocation.
    pub(super) fn over(tasks: usize, threads: Threads, wanted_per_thread: usize) -> Self {
        let turns = tasks.div_ceil(threads.count);
        let workgroups = turns.div_ceil(wanted_per_thread);
        Distribution { tasks, threads, workgroups, tasks_per_thread: turns.div_ceil(workgroups.max(1)) }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { threads: self.threads.count, shared_bytes: 0 }
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tasks={} per_thread={}", self.tasks, self.tasks_per_thread)
    }
}

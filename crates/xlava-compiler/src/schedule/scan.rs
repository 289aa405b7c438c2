//! Plans for scans. Some lanes share each segment, or just one has it, and they go along it a tile at a time.

use std::fmt;

use xlava_shape::ElementType;
use xlava_target::Target;

use super::{Distribution, Problem, Resources, UNROLLED_OPERATIONS, floor_power_of_two, on_gpu, parallelism};
use crate::analysis::{Intrinsic, IntrinsicKind, cost, dims};

/// The neighbouring elements that a lane usually takes in one step.
const SCAN_RUN: usize = 4;

/// The most steps in a segment. More would lose accuracy, and approach a driver's loop budget.
const MOST_STEPS: usize = 1024;

/// The steps that cost a GPU as much as two more dispatches and a second read.
const AFFORDABLE_GPU_STEPS: usize = 16;

/// A line is cut to fill the device only if that gives it this many times the work.
const MIN_USEFUL_SPLIT: usize = 4;

/// Each level of segments costs two dispatches, so it must shorten the line by this much.
const SHORTEST_SEGMENT: usize = 32;

/// The longest segment whose total a reduction is sure to find within the loop budget.
const LONGEST_SEGMENT: usize = 16 << 10;

/// With this many lines side by side, an invocation for each already reads memory well.
const COALESCED_LINES: usize = 16;

const SMALLEST_WORKGROUP: usize = 64;
const LARGEST_WORKGROUP: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScanPlan {
    pub step: Intrinsic,
    pub method: ScanMethod,
    /// The neighbouring elements that a lane takes in one step.
    pub run: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScanMethod {
    /// One invocation for each segment.
    Alone(Distribution),
    /// `lanes` of a workgroup's `threads` share each segment.
    Shared { lanes: usize, threads: usize, element_bytes: usize },
}

impl ScanPlan {
    pub(super) fn new(Problem { module, body, target, .. }: Problem, step: Intrinsic) -> Self {
        let &[outer, extent, inner] = dims(body.result_shape()) else { unreachable!("a scan has three axes") };
        let element_bytes = element_bytes(body.result_shape().arrays().map(|array| array.element_type()));
        let method = match lanes(target, step.length, inner, element_bytes) {
            1 => {
                let segments = outer * extent.div_ceil(step.length) * inner;
                ScanMethod::Alone(Distribution::new(target, segments, step.length))
            }
            own => {
                let threads = own.max(lanes(target, SMALLEST_WORKGROUP * SCAN_RUN, inner, element_bytes));
                ScanMethod::Shared { lanes: own, threads, element_bytes }
            }
        };
        // The function is written out once for each element of a run.
        let is_heavy = cost::called(module, target, &body[body.root()]) > UNROLLED_OPERATIONS;
        let run = if is_heavy && matches!(method, ScanMethod::Alone(_)) { 1 } else { SCAN_RUN };
        ScanPlan { step, method, run }
    }

    pub(super) fn resources(&self) -> Resources {
        match self.method {
            ScanMethod::Alone(distribution) => distribution.resources(),
            ScanMethod::Shared { threads, element_bytes, .. } => {
                Resources { threads, shared_bytes: 2 * threads * element_bytes }
            }
        }
    }
}

fn element_bytes(types: impl Iterator<Item = ElementType>) -> usize {
    types.map(|ty| ty.byte_size().max(4)).sum()
}

/// How many invocations share a segment of `length` elements, which lie `inner` apart.
fn lanes(target: &Target, length: usize, inner: usize, element_bytes: usize) -> usize {
    if !on_gpu(target) || inner >= COALESCED_LINES {
        return 1;
    }
    let by_shared_memory = target.limits.shared_memory_bytes as usize / (2 * element_bytes);
    let most = by_shared_memory.min(target.limits.workgroup_size as usize).min(LARGEST_WORKGROUP);
    length.div_ceil(SCAN_RUN).next_power_of_two().min(floor_power_of_two(most))
}

/// How much of a line one dispatch should scan, in arrays of `types` that are scanned along their middle axis.
pub(crate) fn segment_length(
    target: &Target,
    [outer, extent, inner]: [usize; 3],
    types: impl Iterator<Item = ElementType>,
) -> usize {
    let lanes = lanes(target, extent, inner, element_bytes(types));
    let tile = lanes * SCAN_RUN;
    let steps = extent.div_ceil(tile);
    let idle = parallelism(target) / (outer * inner * lanes);
    let affordable = if on_gpu(target) { AFFORDABLE_GPU_STEPS } else { MOST_STEPS };
    if steps <= affordable || (steps <= MOST_STEPS && idle < MIN_USEFUL_SPLIT) {
        return extent;
    }
    let steps_per_segment = steps.div_ceil(idle.max(1)).clamp(affordable / 8, MOST_STEPS);
    (steps_per_segment * tile).clamp(SHORTEST_SEGMENT, LONGEST_SEGMENT)
}

impl fmt::Display for ScanPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.step.kind == IntrinsicKind::ReverseScan { "reverse-scan" } else { "scan" };
        write!(f, "{name} segment={} ", self.step.length)?;
        match self.method {
            ScanMethod::Alone(distribution) => distribution.fmt(f),
            ScanMethod::Shared { lanes, .. } => write!(f, "lanes={lanes}"),
        }
    }
}

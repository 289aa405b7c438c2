//! Plans for loops in which some large input runs across the result.

use std::fmt;

use xlava_hlo::InstructionId;
use xlava_kernel::Threads;

use super::threads::{one_subgroup, software_run};
use super::{Problem, Resources, Thrift, UNROLLED_OPERATIONS, on_gpu, run_length};
use crate::analysis::{Trace, axes_of, cost, count, dims};

/// The side of a tile in shared memory.
const SIDE: usize = 32;
const THREADS: usize = 128;
/// Along a shorter axis, most of a tile would be empty.
const SHORTEST_AXIS: usize = 12;
/// An input that is this many times smaller than the result stays in cache, however it is read.
const CACHED_RATIO: usize = 4;
const MOST_SOFTWARE_STEPS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TransposePlan {
    /// The result's axes along which the inputs and the result itself are contiguous.
    pub axes: [usize; 2],
    /// The parameters that are read tile by tile.
    pub inputs: Vec<InstructionId>,
    pub threads: Threads,
    pub staging: Staging,
}

/// Where a tile is turned round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Staging {
    Shared {
        side: usize,
        bytes: usize,
    },
    /// Each lane loads `vector` columns of `height` rows before it stores any, `steps` times.
    Registers {
        vector: usize,
        height: usize,
        steps: usize,
    },
}

impl TransposePlan {
    pub(super) fn new(Problem { module, body, target, .. }: Problem) -> Option<Self> {
        let (whole, trace) = (dims(body.result_shape()), Trace::of_root(body));
        let last = whole.iter().rposition(|&extent| extent > 1).filter(|&axis| whole[axis] >= SHORTEST_AXIS)?;

        let (mut inputs, mut across, mut bytes) = (Vec::new(), None, 0);
        for (id, position) in trace.loads(body) {
            let stride = |axis: usize| Trace::stride(&position, axis, whole[axis]);
            let is_plain = matches!(trace.points(id), [at] if axes_of(at, whole.len()).is_some());
            let is_large = count(dims(&body[id].shape)) * CACHED_RATIO >= count(whole);
            if !is_plain || !is_large || stride(last) < SHORTEST_AXIS as u64 {
                continue;
            }
            let Some(axis) = (0..last).find(|&axis| whole[axis] >= SHORTEST_AXIS && stride(axis) == 1) else {
                continue;
            };
            let tile_bytes = SIDE * (SIDE + 1) * body[id].array().element_type().byte_size().max(4);
            let fits = bytes + tile_bytes <= target.limits.shared_memory_bytes as usize;
            if *across.get_or_insert(axis) == axis && fits {
                inputs.push(id);
                bytes += tile_bytes;
            }
        }
        let axes = [across?, last];
        if on_gpu(target) {
            let threads = Threads { count: THREADS, in_subgroups: false };
            return Some(TransposePlan { axes, inputs, threads, staging: Staging::Shared { side: SIDE, bytes } });
        }

        let threads = one_subgroup(target);
        let vector = run_length(whole[last], software_run(target, body.result_shape()));
        let height =
            (UNROLLED_OPERATIONS / (cost::weight(module, target, body, &trace) * vector)).clamp(1, threads.count);
        let steps = whole[axes[0]].div_ceil(height).min(MOST_SOFTWARE_STEPS);
        Some(TransposePlan { axes, inputs, threads, staging: Staging::Registers { vector, height, steps } })
    }

    /// Any thrift halves a tile in registers.
    pub(super) fn with_thrift(&self, _: Thrift) -> Self {
        let Staging::Registers { vector, height, steps } = self.staging else { return self.clone() };
        let halved = height.div_ceil(2);
        let staging = Staging::Registers { vector, height: halved, steps: steps * height / halved };
        TransposePlan { staging, ..self.clone() }
    }

    pub(super) fn resources(&self) -> Resources {
        let shared_bytes = match self.staging {
            Staging::Shared { bytes, .. } => bytes,
            Staging::Registers { .. } => 0,
        };
        Resources { threads: self.threads.count, shared_bytes }
    }
}

impl fmt::Display for TransposePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "transpose inputs={} ", self.inputs.len())?;
        match self.staging {
            Staging::Shared { side, .. } => write!(f, "shared={side}x{side}"),
            Staging::Registers { vector, height, .. } => write!(f, "registers={height}x{vector}"),
        }
    }
}

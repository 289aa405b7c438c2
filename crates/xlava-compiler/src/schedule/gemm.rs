//! Plans for dots and convolutions.

use std::fmt;

use xlava_kernel::Threads;
use xlava_target::Target;

use super::threads::one_subgroup;
use super::{Resources, floor_power_of_two, on_gpu, parallelism};
use crate::analysis::Gemm;

/// The most rows in a software schedule's block of accumulators.
const MOST_ROWS: usize = 8;
/// The products added to an accumulator in a round of the loop, for each of which the driver loads and stores it.
const K_UNROLL: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GemmPlan {
    /// For software drivers: one subgroup along N, with `rows` × `vectors` accumulators in each lane.
    Registers { rows: usize, vectors: usize, mainloop: RegisterLoop },
    /// For GPUs: the limits within which tiles are chosen.
    Shared { largest_tile: usize, parallelism: usize, uses_matrices: bool, mainloop: RegisterLoop },
}

/// The loop along K of a software schedule, in which every lane needs the same left factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RegisterLoop {
    pub threads: Threads,
    pub unroll: usize,
    /// Whether each left factor is loaded by one lane and handed to the others.
    pub broadcasts: bool,
}

impl RegisterLoop {
    pub(super) fn new(target: &Target) -> Self {
        let threads = one_subgroup(target);
        let has_shuffles = target.limits.subgroup_size.is_some_and(|size| size > 1);
        let broadcasts = has_shuffles && !target.tuning.cheap_uniform_loads;
        let unroll = if broadcasts { threads.count.min(K_UNROLL) } else { K_UNROLL };
        RegisterLoop { threads, unroll, broadcasts }
    }
}

impl GemmPlan {
    pub(super) fn new(gemm: &Gemm, target: &Target) -> Self {
        let largest_tile = target.tuning.largest_tile as usize;
        if !on_gpu(target) {
            return Self::in_registers(gemm, target, largest_tile / 4 / MOST_ROWS);
        }
        let (parallelism, uses_matrices) = (parallelism(target), target.tuning.uses_matrices);
        Self::Shared { largest_tile, parallelism, uses_matrices, mainloop: RegisterLoop::new(target) }
    }

    pub(super) fn alternatives(gemm: &Gemm, target: &Target) -> Vec<Self> {
        if !on_gpu(target) {
            return [1, 2, 4].map(|vectors| Self::in_registers(gemm, target, vectors)).into();
        }
        let mainloop = RegisterLoop::new(target);
        [32, 64, 128]
            .map(|largest_tile| Self::Shared { largest_tile, parallelism: 0, uses_matrices: true, mainloop })
            .into()
    }

    fn in_registers(gemm: &Gemm, target: &Target, most_vectors: usize) -> Self {
        let mainloop = RegisterLoop::new(target);
        let rows = gemm.m.div_ceil(gemm.m.div_ceil(MOST_ROWS));
        let vectors = floor_power_of_two((gemm.n / mainloop.threads.count).min(most_vectors));
        Self::Registers { rows, vectors, mainloop }
    }

    pub(super) fn resources(&self) -> Resources {
        let (Self::Registers { mainloop, .. } | Self::Shared { mainloop, .. }) = self;
        Resources { threads: mainloop.threads.count, shared_bytes: 0 }
    }
}

impl fmt::Display for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registers { rows, vectors, mainloop } => {
                write!(f, "gemm registers={rows}x{vectors} unroll={}", mainloop.unroll)
            }
            Self::Shared { largest_tile, .. } => write!(f, "gemm largest_tile={largest_tile}"),
        }
    }
}

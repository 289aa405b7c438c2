//! Plans for products of a few rows with a large matrix, whose speed is that of reading the matrix once.

use std::fmt;

use xlava_hlo::Op;
use xlava_target::Target;

use super::threads::{SMALLEST_WORKGROUP, exchange_rounds};
use super::tiling::VECTOR_BYTES;
use super::{Resources, floor_power_of_two, on_gpu, parallelism, run_length};
use crate::analysis::cost::is_soft_float;
use crate::analysis::{Axis, Gemm};

/// With more rows than this, arithmetic takes longer than reading the matrix.
const MOST_ROWS: usize = 16;
/// A smaller matrix is left to the general kernels.
const SMALLEST_MATRIX_SIDE: usize = 64;

/// One size, so that a layer's projections can share a dispatch with no invocation idle.
const WORKGROUP: usize = 128;
const ACCUMULATOR_BYTES: usize = 256;
/// The most shared memory for combining lanes. More would leave room for too few workgroups.
const EXCHANGE_BYTES: usize = 16 << 10;
/// The vectors side by side that make up a cache line.
const COLUMN_LANES: usize = 8;
/// The loads of the matrix that each invocation has in flight.
const LOADS_IN_FLIGHT: usize = 4;
/// The most multiplications that the loop's body holds.
const LARGEST_BODY: usize = 512;
/// The most terms that an invocation adds in a row. Longer sums are made of such blocks, with compensation.
pub(crate) const BLOCK_TERMS: usize = 128;
/// The fewest lanes along K, where K is that long. It bounds the length of each one's loop.
pub(super) const FEWEST_K_LANES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GemvPlan {
    /// Whether the matrix is the GEMM's left operand, so that the two must be exchanged.
    pub transposed: bool,
    /// The matrix's contiguous axis, along which neighbouring invocations lie.
    pub contiguous: Axis,
    /// Each invocation has `rows` × `columns` accumulators, and takes `k_vector` neighbouring terms of each at a step.
    pub rows: usize,
    pub columns: usize,
    pub k_vector: usize,
    /// The invocations of a workgroup along N, and along K.
    pub column_lanes: usize,
    pub k_lanes: usize,
    /// The steps in the loop's body.
    pub unroll: usize,
    shared_bytes: usize,
}

/// Whether an M × K by K × N product is one for this kernel.
pub(super) fn suits(target: &Target, m: usize, n: usize, k: usize) -> bool {
    on_gpu(target) && m.min(n) <= MOST_ROWS && m.max(n).min(k) >= SMALLEST_MATRIX_SIDE
}

impl GemvPlan {
    pub(super) fn new(gemm: &Gemm, target: &Target) -> Option<Self> {
        let is_dot = matches!(gemm.reduction.instruction.op, Op::Dot(_));
        let is_bound_by_memory = suits(target, gemm.m, gemm.n, gemm.k) && !is_soft_float(target, gemm.accumulator);
        (is_dot && is_bound_by_memory).then(|| Self::aiming_at(gemm, target, parallelism(target)))
    }

    pub(super) fn alternatives(gemm: &Gemm, target: &Target) -> Vec<Self> {
        [0, usize::MAX].map(|invocations| Self::aiming_at(gemm, target, invocations)).into()
    }

    /// The plan with as many lanes along K as it takes to have that many `invocations`.
    fn aiming_at(gemm: &Gemm, target: &Target, invocations: usize) -> Self {
        let transposed = gemm.m > gemm.n;
        let (m, n) = if transposed { (gemm.n, gemm.m) } else { (gemm.m, gemm.n) };
        let storage = if transposed { gemm.lhs(&0.into()) } else { gemm.rhs(&0.into()) }.storage();
        let vector = VECTOR_BYTES / storage.element_bytes;
        let (columns, k_vector, least_k_lanes) = match storage.contiguous {
            Axis::Free => (run_length(n, vector), run_length(gemm.k, LOADS_IN_FLIGHT), FEWEST_K_LANES),
            Axis::K => (run_length(n, LOADS_IN_FLIGHT), run_length(gemm.k, vector), SMALLEST_WORKGROUP),
        };
        let accumulator_bytes = gemm.accumulator.byte_size().max(4);
        // Compensation takes registers too.
        let room = if gemm.k > BLOCK_TERMS * least_k_lanes { ACCUMULATOR_BYTES / 2 } else { ACCUMULATOR_BYTES };
        let most_rows = (room / accumulator_bytes / columns).min(LARGEST_BODY / (columns * k_vector));
        let row_tiles = m.div_ceil(most_rows.max(1));
        let rows = m.div_ceil(row_tiles);

        let teams = gemm.batch * row_tiles * (n / columns);
        let k_steps = gemm.k / k_vector;
        let wanted_k_lanes = floor_power_of_two((invocations / teams.max(1)).max(least_k_lanes).min(k_steps));
        let loads_per_step = if storage.contiguous == Axis::K { columns } else { k_vector };
        let mut plan = GemvPlan {
            transposed,
            contiguous: storage.contiguous,
            rows,
            columns,
            k_vector,
            column_lanes: 1,
            k_lanes: wanted_k_lanes,
            unroll: LOADS_IN_FLIGHT / loads_per_step,
            shared_bytes: 0,
        };
        plan.fit_workgroup(target, n / columns, rows * columns * accumulator_bytes);
        plan
    }

    /// Chooses the lanes along N, and gives up lanes along K until the workgroup fits.
    fn fit_workgroup(&mut self, target: &Target, column_runs: usize, bytes_per_thread: usize) {
        let most_threads = floor_power_of_two(WORKGROUP.min(target.limits.workgroup_size as usize));
        let most_bytes = EXCHANGE_BYTES.min(target.limits.shared_memory_bytes as usize);
        let subgroup = target.limits.subgroup_size.unwrap_or(1) as usize;
        loop {
            let column_lanes = match self.contiguous {
                Axis::Free => COLUMN_LANES.max(subgroup / self.k_lanes),
                Axis::K => (WORKGROUP.min(most_bytes / bytes_per_thread) / self.k_lanes).max(1),
            };
            self.column_lanes = floor_power_of_two(column_lanes).min(column_runs.next_power_of_two());

            let threads = self.threads();
            self.shared_bytes =
                exchange_rounds(target, self.k_lanes, self.k_spacing(), threads) * threads * bytes_per_thread;
            if self.k_lanes == 1 || (threads <= most_threads && self.shared_bytes <= most_bytes) {
                return;
            }
            self.k_lanes /= 2;
        }
    }

    pub(crate) fn threads(&self) -> usize {
        self.column_lanes * self.k_lanes
    }

    /// How far apart the invocations are that share some results.
    pub(crate) fn k_spacing(&self) -> usize {
        if self.contiguous == Axis::K { 1 } else { self.column_lanes }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { threads: self.threads(), shared_bytes: self.shared_bytes }
    }
}

impl fmt::Display for GemvPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let GemvPlan { rows, columns, k_vector, k_lanes, .. } = self;
        let along = if self.contiguous == Axis::K { 'k' } else { 'n' };
        write!(f, "gemv step={rows}x{columns}x{k_vector} vectors_along={along} k_lanes={k_lanes}")
    }
}

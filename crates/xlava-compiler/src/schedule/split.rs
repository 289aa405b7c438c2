//! Into how many parts to cut a long sum, so that it fills the device and its rounding error stays small.

use xlava_target::Target;

use super::reduce::{COLUMN_TEAMS, Direction, LARGEST_WORKGROUP};
use super::{floor_power_of_two, gemv, on_gpu, parallelism};
use crate::analysis::suits_tiles;

/// The most terms that one invocation sums in a row. More would approach a driver's loop budget.
pub(crate) const LONGEST_CHAIN: usize = 4096;

/// The most terms that are ever added in a row with no compensation, as in the accumulator of a large GEMM.
pub(super) const LONGEST_UNCOMPENSATED_SUM: usize = 32 << 10;

/// A GEMM deeper than [`LONGEST_CHAIN`] is split for accuracy, as finely as leaves its partial results this many times
/// smaller than its operands, but not into parts shallower than the next.
const OPERANDS_PER_PARTIAL_RESULT: usize = 8;
const SHALLOWEST_PART_FOR_ACCURACY: usize = 128;

/// A second dispatch pays only if the first then has this many times the invocations.
const MIN_USEFUL_SPLIT: usize = 4;

/// The steps that a lane takes in the time of a dispatch.
const AFFORDABLE_ROW_STEPS: usize = 64;
const AFFORDABLE_COLUMN_STEPS: usize = 32;
const AFFORDABLE_SOFTWARE_STEPS: usize = 1024;

/// About how many results an invocation of a small GEMM computes.
const RESULTS_PER_INVOCATION: usize = 16;
/// Split-K leaves each part at least this deep.
const SHALLOWEST_PART: usize = 512;

/// A matrix-vector product whose matrix is contiguous along N has about this many invocations for each column.
const GEMV_INVOCATIONS_PER_COLUMN: usize = 2;
const SHALLOWEST_GEMV_PART: usize = 256;
/// The sum of this many parts is left to whichever kernel needs it, and so costs no dispatch.
const INLINE_PARTS: usize = 8;

/// The parts for each of `results` reductions of `terms` terms.
pub(crate) fn reduction_parts(target: &Target, results: usize, terms: usize, direction: Direction) -> usize {
    let (lanes, affordable) = match (on_gpu(target), direction) {
        (true, Direction::Row) => (LARGEST_WORKGROUP, AFFORDABLE_ROW_STEPS),
        (true, Direction::Column) => {
            (LARGEST_WORKGROUP / results.next_power_of_two().min(COLUMN_TEAMS), AFFORDABLE_COLUMN_STEPS)
        }
        (false, Direction::Row) => (target.limits.subgroup_size.unwrap_or(1) as usize, AFFORDABLE_SOFTWARE_STEPS),
        (false, Direction::Column) => (1, AFFORDABLE_SOFTWARE_STEPS),
    };
    let steps = terms / lanes;
    let idle = (parallelism(target) / (results * lanes).max(1)).min(MIN_USEFUL_SPLIT * steps / affordable);
    let to_fill_the_device = if idle >= MIN_USEFUL_SPLIT && steps > affordable { idle } else { 1 };
    let to_bound_the_loop = steps.div_ceil(LONGEST_CHAIN);
    to_fill_the_device.max(to_bound_the_loop)
}

/// A batch of M × K by K × N products.
#[derive(Clone, Copy)]
pub(crate) struct ProductSize {
    /// Over the whole batch.
    pub results: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// How the larger operand lies: as rows if it is contiguous along K.
    pub direction: Direction,
}

/// The parts for split-K.
pub(crate) fn product_parts(target: &Target, size: ProductSize) -> usize {
    let ProductSize { results, m, n, k, direction } = size;
    if gemv::suits(target, m, n, k) {
        let to_bound_the_loop = k.div_ceil(gemv::FEWEST_K_LANES * LONGEST_CHAIN);
        return gemv_parts(target, size).max(to_bound_the_loop);
    }
    if !suits_tiles(m, n, k) {
        return reduction_parts(target, results, k, direction);
    }
    let idle = (parallelism(target) * RESULTS_PER_INVOCATION / results.max(1)).min(k / SHALLOWEST_PART);
    let to_fill_the_device = if idle >= MIN_USEFUL_SPLIT { idle } else { 1 };
    let affordable_depth = OPERANDS_PER_PARTIAL_RESULT * m * n / (m + n);
    let depth = affordable_depth.clamp(SHALLOWEST_PART_FOR_ACCURACY, LONGEST_UNCOMPENSATED_SUM);
    let to_bound_rounding_error = if k > LONGEST_CHAIN { k.div_ceil(depth) } else { 1 };
    to_fill_the_device.max(to_bound_rounding_error)
}

/// The parts that make a matrix-vector product fill the device.
fn gemv_parts(target: &Target, ProductSize { results, m, n, k, direction }: ProductSize) -> usize {
    let columns = results / m.min(n).max(1);
    if direction == Direction::Row {
        return reduction_parts(target, columns, k, direction);
    }
    let invocations = GEMV_INVOCATIONS_PER_COLUMN * columns;
    let idle = floor_power_of_two((parallelism(target) / invocations.max(1)).min(k / SHALLOWEST_GEMV_PART));
    if idle > MIN_USEFUL_SPLIT * INLINE_PARTS { idle } else { idle.min(INLINE_PARTS) }
}

//! Which operands of a large product to copy into the order that a software GEMM reads them in.
//!
//! A GPU's GEMM does that tile by tile, in shared memory. A software driver's reads each factor from the operand's own
//! memory many times over, so it pays to convert and transpose the operand once beforehand.

use xlava_target::Target;

use super::gemm::MOST_SOFTWARE_VECTORS;
use super::on_gpu;
use super::threads::one_subgroup;
use crate::analysis::Axis;

/// A copy takes a kernel to compile and to dispatch, which a product that lasts fewer dispatches does not repay.
const FEWEST_DISPATCHES: usize = 32;
/// How many results must share a factor to repay its copy: if that spares a conversion or a gather, and if it only
/// spares misses of the cache.
const LEAST_REUSE: usize = 48;
const LEAST_REUSE_FOR_LOCALITY: usize = 96;
/// The same if it spares tests for padding.
const LEAST_MULTIPLICATIONS_PER_PADDED_BYTE: usize = 8;
/// An operand of up to this size stays in a core's own cache, in any order.
const CACHED_BYTES: usize = 256 << 10;
/// A copy of a larger operand would take too much memory.
const LARGEST_COPY_BYTES: usize = 256 << 20;

/// One operand of a batch of products.
#[derive(Clone, Copy)]
pub(crate) struct Factors {
    pub batch: usize,
    pub free: usize,
    pub k: usize,
    pub contiguous: Axis,
    /// Whether its elements are narrower than the accumulator's.
    pub is_narrow: bool,
}

/// The order of a copy, within each product of the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Packing {
    /// Each row has its terms together.
    Rows,
    /// Each panel of this many columns is stored whole, term by term.
    Panels(usize),
}

/// The packing of the left and the right operand. Each factor of a copy takes `bytes`.
pub(crate) fn choose(target: &Target, [lhs, rhs]: [Factors; 2], bytes: usize) -> [Option<Packing>; 2] {
    let multiplications = (lhs.batch * lhs.free * lhs.k).saturating_mul(rhs.free);
    if !is_worth_a_copy(target, multiplications) {
        return [None; 2];
    }
    let is_affordable = |operand: Factors| operand.batch * operand.free * operand.k <= LARGEST_COPY_BYTES / bytes;
    let as_rows = |operand: Factors, reuse: usize| {
        let is_slow = operand.is_narrow || operand.contiguous != Axis::K;
        (is_slow && reuse >= LEAST_REUSE && is_affordable(operand)).then_some(Packing::Rows)
    };
    let as_columns = |operand: Factors, reuse: usize| {
        let width = MOST_SOFTWARE_VECTORS * one_subgroup(target).count;
        let has_panels = operand.free.is_multiple_of(width);
        let is_slow = operand.is_narrow || operand.contiguous != Axis::Free;
        let misses_the_cache = has_panels && operand.free > width && operand.free * operand.k * bytes > CACHED_BYTES;
        let pays = (is_slow && reuse >= LEAST_REUSE) || (misses_the_cache && reuse >= LEAST_REUSE_FOR_LOCALITY);
        (pays && is_affordable(operand)).then_some(Packing::Panels(if has_panels { width } else { operand.free }))
    };
    // The plan exchanges such operands.
    if lhs.contiguous == Axis::Free && rhs.contiguous == Axis::K {
        [as_columns(lhs, rhs.free), as_rows(rhs, lhs.free)]
    } else {
        [as_rows(lhs, rhs.free), as_columns(rhs, lhs.free)]
    }
}

/// Whether to copy a convolution's input with its padding, into `copy_bytes` bytes.
pub(crate) fn should_pad(target: &Target, multiplications: usize, copy_bytes: usize) -> bool {
    let is_reused = multiplications / copy_bytes.max(1) >= LEAST_MULTIPLICATIONS_PER_PADDED_BYTE;
    is_worth_a_copy(target, multiplications) && is_reused && copy_bytes <= LARGEST_COPY_BYTES
}

fn is_worth_a_copy(target: &Target, multiplications: usize) -> bool {
    !on_gpu(target) && multiplications >= FEWEST_DISPATCHES * target.tuning.dispatch_cost as usize
}

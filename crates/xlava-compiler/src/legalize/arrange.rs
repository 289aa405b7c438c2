//! Moves axes and elements about, adding no instruction where nothing would move.

use xlava_hlo::{Gather, Op, PadDim, Value};
use xlava_shape::ElementType;

/// A type for positions among `extent` elements, with room to add two of them.
pub(super) fn position_type(extent: usize) -> ElementType {
    if extent < 1 << 30 { ElementType::S32 } else { ElementType::S64 }
}

/// `x` with `low` and `high` copies of `filler` at the ends of one axis.
pub(super) fn pad_along<'b>(x: Value<'b>, axis: usize, [low, high]: [usize; 2], filler: Value<'b>) -> Value<'b> {
    let amount = |at, amount: usize| if at == axis { amount as i64 } else { 0 };
    let padding = (0..x.rank()).map(|at| PadDim { low: amount(at, low), high: amount(at, high), interior: 0 });
    if low + high == 0 { x } else { x.pad(filler, padding) }
}

/// For each of `positions`, the slice of `x` at that position along the last axis that `positions` has. The axes before
/// it are batches.
pub(super) fn take_along<'b>(x: Value<'b>, positions: Value<'b>) -> Value<'b> {
    let (dims, axis) = (x.dims(), positions.rank() - 1);
    let gather = Gather {
        offset_dims: (axis + 1..dims.len()).collect(),
        collapsed_slice_dims: vec![axis],
        start_index_map: vec![axis],
        operand_batching_dims: (0..axis).collect(),
        start_indices_batching_dims: (0..axis).collect(),
        index_vector_dim: axis + 1,
        slice_sizes: dims.iter().enumerate().map(|(at, &extent)| if at > axis { extent } else { 1 }).collect(),
        ..Gather::default()
    };
    x.gather(positions, gather)
}

/// `x` with its axes in the order of `permutation`.
pub(super) fn permute<'b>(x: Value<'b>, permutation: &[usize]) -> Value<'b> {
    if permutation.is_sorted() { x } else { x.transpose(permutation) }
}

/// `x` with other dimensions. Reshapes in a row would each be a view to plan, so they are joined.
pub(super) fn regroup<'b>(x: Value<'b>, dims: &[usize]) -> Value<'b> {
    let x = if x.op() == Op::Reshape { x.operands()[0] } else { x };
    if x.dims() == dims { x } else { x.reshape(dims) }
}

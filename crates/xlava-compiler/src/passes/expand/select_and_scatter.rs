//! Select-and-scatter, the gradient of max pooling, without a race and nearly always without a scatter.
//!
//! A reduce-window finds the element that each window chooses. Then each element looks at the few windows that cover
//! it, and sums the sources of those that chose it.

use xlava_hlo::{BinaryOp, ComputationId, Gather, Op, Scatter, Value, WindowDim};
use xlava_shape::{ElementType, Shape};

use super::map::inline;
use super::offsets;

pub(super) fn expand<'b>(
    window: &[WindowDim],
    select: ComputationId,
    scatter: ComputationId,
    operands: &[Value<'b>],
) -> Value<'b> {
    let (x, source, init) = (operands[0], operands[1], operands[2]);
    let (b, dims, count) = (x.builder(), x.dims(), x.array().element_count());
    if count == 0 || source.array().is_empty() {
        return x.full_like(init);
    }
    let is_small = count.max(source.array().element_count()) < 1 << 30;
    let offsets = offsets(b, if is_small { ElementType::S32 } else { ElementType::S64 }, &dims);
    let chosen = choose(window, select, x, offsets);
    if b.module()[scatter].single_op() == Some(BinaryOp::Add) {
        return collect(window, chosen, source, offsets) + init;
    }
    let to_elements = Scatter {
        inserted_window_dims: vec![0],
        scatter_dims_to_operand_dims: vec![0],
        index_vector_dim: dims.len(),
        ..Scatter::default()
    };
    let op = Op::Scatter { dims: Box::new(to_elements), combiner: scatter };
    b.op(op, &[init.broadcast([count], []), chosen, source]).reshape(dims)
}

/// The offset that each window chooses, or -1 if it covers only padding.
fn choose<'b>(window: &[WindowDim], select: ComputationId, x: Value<'b>, offsets: Value<'b>) -> Value<'b> {
    let (b, types) = (x.builder(), [x.element_type(), offsets.element_type()]);
    let select = b.module()[select].clone();
    let reducer = b.computation("choose", types.repeat(2).into_iter().map(Shape::scalar), |b, p| {
        // `select` sees the earlier element first, so that ties fall the same way in whatever order the window is folded.
        let pick = |first: Value<'_>, from: usize| {
            [0, 1].map(|part| b.op(Op::Select, &[first, p[from + part], p[2 - from + part]]))
        };
        let in_order = p[1].lt(p[3]);
        let (early, late) = (pick(in_order, 0), pick(in_order, 2));
        let keeps_early = early[1].ge(0) & inline(b, &select, &[early[0], late[0]], None);
        b.tuple(&[0, 1].map(|part| keeps_early.select(early[part], late[part])))
    });
    let operands = [x, offsets, b.scalar(types[0], 0), b.scalar(types[1], -1)];
    b.op(Op::ReduceWindow { window: window.to_vec(), reducer }, &operands).get(1)
}

/// For each element, the sum of the sources of the windows that chose it.
fn collect<'b>(window: &[WindowDim], chosen: Value<'b>, source: Value<'b>, offsets: Value<'b>) -> Value<'b> {
    let (b, ty, rank, positions) = (offsets.builder(), offsets.element_type(), window.len(), source.dims());
    // After the element's own dimensions come as many that count back from the last window to start at or before it.
    let overlap = |(dim, &count): (&WindowDim, &usize)| {
        ((dim.size - 1) * dim.window_dilation + 1).div_ceil(dim.stride).min(count)
    };
    let dims = [offsets.dims(), window.iter().zip(&positions).map(overlap).collect()].concat();
    let (mut position, mut exists) = (b.full(ty, &dims, 0), b.full(ElementType::Pred, &dims, 1));
    for (dim, (window, &count)) in window.iter().zip(&positions).enumerate() {
        let padded = b.iota(ty, &dims, dim) * window.base_dilation + window.padding_low;
        let at = (padded / window.stride).min(count - 1) - b.iota(ty, &dims, rank + dim);
        (position, exists) = (position * count + at, exists & at.ge(0));
    }
    let of_window = |array: Value<'b>| {
        let elements = Gather {
            collapsed_slice_dims: vec![0],
            start_index_map: vec![0],
            index_vector_dim: dims.len(),
            slice_sizes: vec![1],
            ..Gather::default()
        };
        array.reshape([array.array().element_count()]).gather(position, elements)
    };
    let is_chosen = exists & of_window(chosen).eq(offsets.broadcast(&dims, Vec::from_iter(0..rank)));
    is_chosen.select(of_window(source), 0).sum(Vec::from_iter(rank..2 * rank))
}

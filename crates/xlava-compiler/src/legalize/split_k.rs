//! Split-K: turns a deep dot with few results into a batch of shallower ones and their sum.

use xlava_hlo::{Dot, Op, Value};
use xlava_kernel::Element;
use xlava_shape::ArrayShape;
use xlava_target::Target;

use super::split_reduction::{cut, direction, sum_of_parts};
use crate::analysis::{count, pick};
use crate::schedule::split::{ProductSize, product_parts};

pub(super) fn split<'b>(
    target: &Target,
    dot: &Dot,
    [lhs, rhs]: [Value<'b>; 2],
    result: &ArrayShape,
) -> Option<Value<'b>> {
    let depths = pick(&lhs.dims(), &dot.lhs_contracting);
    let m = count(&pick(&lhs.dims(), &dot.lhs_free(lhs.rank())));
    let n = count(&pick(&rhs.dims(), &dot.rhs_free(rhs.rank())));
    let (larger, contracting) = if n > m { (rhs, &dot.rhs_contracting) } else { (lhs, &dot.lhs_contracting) };
    let direction = direction(&larger.dims(), contracting);
    let parts =
        product_parts(target, ProductSize { results: result.element_count(), m, n, k: count(&depths), direction });
    if parts <= 1 || result.is_empty() {
        return None;
    }

    let longest = (0..depths.len()).max_by_key(|&at| depths[at])?;
    let needs_another_axis = parts > depths[longest] && depths[longest] > 1;
    let parts = parts.min(depths[longest]);
    let mut batched = dot.clone();
    let lhs = cut_operand(lhs, &mut batched.lhs_batch, &mut batched.lhs_contracting, longest, parts);
    let rhs = cut_operand(rhs, &mut batched.rhs_batch, &mut batched.rhs_contracting, longest, parts);

    let parts = lhs.dims()[batched.lhs_batch[0]];
    let shape = ArrayShape::new(Element::accumulator_type(result.element_type()), [&[parts], result.dims()].concat());
    let finer = if needs_another_axis { split(target, &batched, [lhs, rhs], &shape) } else { None };
    let partial = finer.unwrap_or_else(|| lhs.builder().op_as(Op::Dot(Box::new(batched)), &[lhs, rhs], shape));
    Some(sum_of_parts(target, partial, 0).convert(result.element_type()))
}

/// Cuts the axis `contracting[which]` of `x`, and makes its parts the first batch axis.
fn cut_operand<'b>(
    x: Value<'b>,
    batch: &mut Vec<usize>,
    contracting: &mut [usize],
    which: usize,
    parts: usize,
) -> Value<'b> {
    let axis = contracting[which];
    for other in batch.iter_mut().chain(contracting).filter(|other| **other >= axis) {
        *other += 1;
    }
    batch.insert(0, axis);
    cut(x, axis, parts, x.builder().scalar(x.element_type(), 0))
}

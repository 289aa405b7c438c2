//! Reshapes reductions and products so that their kernels are exact, parallel and short.

use xlava_hlo::{BinaryOp, Builder, ComputationId, Instruction, Module, Op, PadDim, Value, other_dims};
use xlava_kernel::Element;
use xlava_shape::{ElementType, Literal};
use xlava_target::Target;

use super::{split_convolution, split_k};
use crate::Error;
use crate::analysis::{count, operator, pick};
use crate::schedule::reduce::Direction;
use crate::schedule::split::reduction_parts;

/// The value that changes nothing under `op`.
fn neutral(op: BinaryOp, ty: ElementType) -> Option<Literal> {
    let bits = |bits: i128| Literal::from_bits(xlava_shape::ArrayShape::scalar(ty), |_| bits as u128 & ty.bit_mask());
    let infinite = ty.float_format().is_some_and(|format| format.infinity_bits().is_some());
    match (op, ty.integer_range()) {
        (BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor, _) => Some(bits(0)),
        (BinaryOp::Multiply, _) => Some(Literal::from_f64(ty, 1.0)),
        (BinaryOp::And, _) => Some(bits(-1)),
        (BinaryOp::Maximum, Some((least, _))) => Some(bits(least)),
        (BinaryOp::Minimum, Some((_, greatest))) => Some(bits(greatest)),
        (BinaryOp::Maximum, None) if infinite => Some(Literal::from_f64(ty, f64::NEG_INFINITY)),
        (BinaryOp::Minimum, None) if infinite => Some(Literal::from_f64(ty, f64::INFINITY)),
        _ => None,
    }
}

pub(crate) fn run(module: &mut Module, target: &Target) -> Result<(), Error> {
    let is_reduction = |it: &Instruction| {
        matches!(it.op, Op::Reduce { .. } | Op::ReduceWindow { .. } | Op::Dot(_) | Op::Convolution(_))
    };
    for id in module.post_order() {
        if module[id].instructions().iter().any(|it| is_reduction(it) || spends_the_loop_budget(target, it)) {
            module.rewrite(id, |b, it, operands| match &it.op {
                op if spends_the_loop_budget(target, it) => Some(b.op(Op::OptBarrier, &[b.op(op.clone(), operands)])),
                Op::Dot(dot) => split_k::split(target, dot, [operands[0], operands[1]], it.array()),
                Op::Convolution(conv) => split_convolution::split(target, conv, [operands[0], operands[1]], it.array()),
                Op::Reduce { reducer, .. } | Op::ReduceWindow { reducer, .. } if !operands[0].array().is_empty() => {
                    plain(b, target, it, *reducer, operands).or_else(|| split(b, target, &it.op, operands))
                }
                _ => None,
            })?;
        }
    }
    Ok(())
}

/// Whether each element takes a long division. Fused into the loop of a reduction, that could pass the driver's budget.
fn spends_the_loop_budget(target: &Target, it: &Instruction) -> bool {
    let (Op::Binary(op @ (BinaryOp::Divide | BinaryOp::Remainder)), Some(array)) = (&it.op, it.shape.as_array()) else {
        return false;
    };
    let ty = array.element_type();
    let is_emulated = ty.is_integer() && ty.bit_width() == 64 && !target.features.int64;
    target.quirks.loop_budget.is_some()
        && !array.is_scalar()
        && (is_emulated || *op == BinaryOp::Remainder && ty.is_float())
}

/// Lanes each start from the initial value, so one that is not neutral is applied afterwards, once. Sums and products
/// of narrow floats are formed in f32.
fn plain<'b>(
    b: &'b Builder,
    target: &Target,
    it: &Instruction,
    reducer: ComputationId,
    operands: &[Value<'b>],
) -> Option<Value<'b>> {
    let (op, &[x, init]) = (operator(&b.module()[reducer])?, operands) else { return None };
    let own = init.element_type();
    let rounds = own.is_float() && matches!(op, BinaryOp::Add | BinaryOp::Multiply);
    let wide = if rounds { Element::accumulator_type(own) } else { own };
    let repeatable = matches!(op, BinaryOp::Maximum | BinaryOp::Minimum | BinaryOp::And | BinaryOp::Or);
    let (is_neutral, start) = (init.op() == Op::Constant(neutral(op, own)?), neutral(op, wide)?);
    let keeps_init = is_neutral || repeatable;
    if keeps_init && wide == own {
        return None;
    }
    let mut wider = it.op.clone();
    let reducer = b.scalar_function(wide, |x, y| x.binary(op, y));
    wider.map_called(|_| reducer);
    let operands = [x.convert(wide), b.constant(start)];
    let total = split(b, target, &wider, &operands).unwrap_or_else(|| b.op(wider, &operands));
    let total = if is_neutral { total } else { init.convert(wide).broadcast(total.dims(), []).binary(op, total) };
    Some(total.convert(own))
}

/// Which way an array of `dims` lies for a reduction over the axes `reduced`.
pub(super) fn direction(dims: &[usize], reduced: &[usize]) -> Direction {
    match dims.iter().rposition(|&extent| extent > 1) {
        Some(last) if reduced.contains(&last) => Direction::Row,
        _ => Direction::Column,
    }
}

/// Cuts `axis` into about `parts` parts and their contents, filling the last with `filler` if it must.
pub(super) fn cut<'b>(x: Value<'b>, axis: usize, parts: usize, filler: Value<'b>) -> Value<'b> {
    let mut dims = x.dims();
    let extent = dims[axis];
    let even = (parts..=extent.min(2 * parts)).find(|&parts| extent.is_multiple_of(parts));
    let size = extent.div_ceil(even.unwrap_or(parts));
    let high = (extent.next_multiple_of(size) - extent) as i64;
    let padding = (0..dims.len()).map(|at| PadDim { low: 0, high: if at == axis { high } else { 0 }, interior: 0 });
    dims.splice(axis..=axis, [extent.div_ceil(size), size]);
    if high == 0 { x } else { x.pad(filler, padding) }.reshape(dims)
}

/// Turns a long reduction into one that gives partial results and one that joins them, keeping the terms in order.
fn split<'b>(b: &'b Builder, target: &Target, op: &Op, operands: &[Value<'b>]) -> Option<Value<'b>> {
    let &Op::Reduce { ref dimensions, reducer } = op else { return None };
    let ((arrays, inits), dims) = (operands.split_at(operands.len() / 2), operands[0].dims());
    let kept = other_dims(dims.len(), &[dimensions]);
    let reduced = other_dims(dims.len(), &[&kept]);
    let (results, terms) = (count(&pick(&dims, &kept)), count(&pick(&dims, &reduced)));
    let mut parts = reduction_parts(target, results, terms, direction(&dims, &reduced));
    if parts == 1 {
        return None;
    }
    // The outer reduced axes are kept whole for the second stage, up to the one that has to be cut.
    let mut whole = 0;
    while whole + 1 < reduced.len() && dims[reduced[whole]] < parts {
        parts = parts.div_ceil(dims[reduced[whole]]);
        whole += 1;
    }
    let (outer, inner) = reduced.split_at(whole);
    let pieces: Vec<_> = arrays.iter().zip(inits).map(|(&x, &init)| cut(x, inner[0], parts, init)).collect();
    let first = Op::Reduce { dimensions: inner.iter().map(|axis| axis + 1).collect(), reducer };
    let partial = b.op(first, &[&pieces, inits].concat());
    let partial = if arrays.len() == 1 { vec![partial] } else { partial.elements() };
    let (second, operands) =
        (Op::Reduce { dimensions: [outer, &inner[..1]].concat(), reducer }, [&partial, inits].concat());
    Some(split(b, target, &second, &operands).unwrap_or_else(|| b.op(second, &operands)))
}

/// The sum of partial results along `axis`.
pub(super) fn sum_of_parts<'b>(target: &Target, partial: Value<'b>, axis: usize) -> Value<'b> {
    let (b, ty) = (partial.builder(), partial.element_type());
    let add = if ty == ElementType::Pred { BinaryOp::Or } else { BinaryOp::Add };
    let sum = Op::Reduce { dimensions: vec![axis], reducer: b.scalar_function(ty, |x, y| x.binary(add, y)) };
    let operands = [partial, b.scalar(ty, 0)];
    split(b, target, &sum, &operands).unwrap_or_else(|| b.op(sum, &operands))
}

//! The steps of a reduction, and a whole reduction done by one invocation.

use xlava_kernel::{Element, Index};
use xlava_shape::ElementType;

use super::elemental::{Elemental, Parts};
use crate::analysis::{Point, Read, Reduction, cost, count};
use crate::schedule::UNROLLED_OPERATIONS;

/// The most terms of one axis that a round of its loop takes.
const MOST_TERMS_PER_ROUND: usize = 8;

/// One factor of a product, in the type of the sum.
pub(super) fn factor<'k>(elemental: &Elemental<'k>, read: &Read, ty: ElementType) -> Element<'k> {
    let own = elemental.body[read.operand].array().element_type();
    elemental.read(read, || Element::zero(elemental.k, own)).convert(ty)
}

/// The accumulators before any term.
pub(super) fn start<'k>(elemental: &Elemental<'k>, reduction: &Reduction) -> Parts<'k> {
    match reduction.contraction {
        Some(_) => vec![Element::zero(elemental.k, reduction.accumulator_type(elemental.body))],
        None => reduction.inits().iter().map(|&init| elemental.get(init, &[])).collect(),
    }
}

/// The accumulators after one more term of the result at `at`.
fn step<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    accumulators: Parts<'k>,
    at: &[Index],
    term: &[Index],
) -> Parts<'k> {
    let reads = reduction.reads(at, term);
    if reduction.contraction.is_some() {
        let [left, right] = [0, 1].map(|side| factor(elemental, &reads[side], accumulators[0].ty()));
        return vec![left.mul_add(right, accumulators[0])];
    }
    let values = reads.iter().map(|read| elemental.get(read.operand, &read.at)).collect();
    elemental.holds(&reads[0]).select(combine(elemental, reduction, accumulators.clone(), values), accumulators)
}

/// The same for the result at each of `points`.
pub(super) fn step_all<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    accumulators: Vec<Parts<'k>>,
    points: &[Point],
    term: &[Index],
) -> Vec<Parts<'k>> {
    accumulators
        .into_iter()
        .zip(points)
        .map(|(accumulators, at)| step(elemental, reduction, accumulators, at, term))
        .collect()
}

/// Joins the accumulators of earlier terms with those of later ones.
pub(super) fn combine<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    earlier: Parts<'k>,
    later: Parts<'k>,
) -> Parts<'k> {
    match reduction.instruction.op.called()[..] {
        [reducer] => elemental.call(reducer, earlier.into_iter().chain(later)),
        _ => vec![earlier[0] + later[0]],
    }
}

/// The result that the last accumulators give.
pub(super) fn finish<'k>(reduction: &Reduction, accumulators: Parts<'k>) -> Parts<'k> {
    accumulators
        .into_iter()
        .zip(reduction.instruction.shape.arrays())
        .map(|(sum, array)| sum.convert(array.element_type()))
        .collect()
}

/// The results at `points`, with each term taken in order.
pub(super) fn serial<'k>(elemental: &Elemental<'k>, reduction: &Reduction, points: &[Point]) -> Vec<Parts<'k>> {
    let weight = cost::term_weight(elemental.module, elemental.body, reduction) * points.len();
    let unroll = (UNROLLED_OPERATIONS / weight).max(1);
    let accumulators = nest(elemental, reduction, points, unroll, vec![start(elemental, reduction); points.len()], &[]);
    accumulators.into_iter().map(|accumulators| finish(reduction, accumulators)).collect()
}

/// Takes in the terms that begin with `outer`: a loop for each axis, with the innermost `unroll` terms written out.
fn nest<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    points: &[Point],
    unroll: usize,
    accumulators: Vec<Parts<'k>>,
    outer: &[Index],
) -> Vec<Parts<'k>> {
    let Some((&extent, inner)) = reduction.terms[outer.len()..].split_first() else {
        return step_all(elemental, reduction, accumulators, points, outer);
    };
    let take = |accumulators, index: Index| {
        nest(elemental, reduction, points, unroll, accumulators, &[outer, &[index]].concat())
    };
    let room = unroll / count(inner).max(1);
    let stride = if extent <= room { extent.max(1) } else { 1 << room.clamp(1, MOST_TERMS_PER_ROUND).ilog2() };
    let accumulators = elemental.k.fold(extent / stride, accumulators, |i, accumulators| {
        (0..stride).fold(accumulators, |accumulators, j| take(accumulators, &i * stride + j))
    });
    elemental.k.fold(extent % stride, accumulators, |i, accumulators| take(accumulators, i + extent / stride * stride))
}

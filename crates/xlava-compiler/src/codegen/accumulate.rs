//! The steps of a reduction, and a whole reduction done by one invocation.

use xlava_kernel::{Element, Index};
use xlava_shape::ElementType;

use super::elemental::{Elemental, Parts};
use super::summation::{PLAIN_CHAIN, Sums};
use crate::analysis::{Point, Read, Reduction, cost, count};

/// The most terms of one axis that a round of its loop takes.
const MOST_TERMS_PER_ROUND: usize = 8;

/// The compensation of this many sums does not fit a CPU's registers beside them, so they get longer blocks.
const MANY_SUMS: usize = 8;
const BLOCK_OF_MANY_SUMS: usize = 128;

/// The terms that each of an invocation's `sums` takes between compensations.
fn block_length(sums: usize) -> usize {
    if sums >= MANY_SUMS { BLOCK_OF_MANY_SUMS } else { PLAIN_CHAIN }
}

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

/// The accumulators of `results` results, each of which will take `terms` terms.
pub(super) fn start_all<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    results: usize,
    terms: usize,
) -> Sums<'k> {
    let is_compensated = terms > block_length(results) && reduction.is_float_sum(elemental.module, elemental.body);
    Sums::new(vec![start(elemental, reduction); results], is_compensated)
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

/// The results at `points`, with each term taken in order. A loop's body holds about `operations`.
pub(super) fn serial<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    points: &[Point],
    operations: usize,
) -> Vec<Parts<'k>> {
    let weight = cost::term_weight(elemental.module, elemental.k.target(), elemental.body, reduction) * points.len();
    let unroll = (operations / weight).max(1);
    let accumulators = start_all(elemental, reduction, points.len(), count(&reduction.terms));
    let totals = nest(elemental, reduction, points, unroll, accumulators, &[]).totals();
    totals.into_iter().map(|total| finish(reduction, total)).collect()
}

/// Takes in the terms that begin with `outer`: a loop for each axis, with the innermost `unroll` terms written out.
fn nest<'k>(
    elemental: &Elemental<'k>,
    reduction: &Reduction,
    points: &[Point],
    unroll: usize,
    accumulators: Sums<'k>,
    outer: &[Index],
) -> Sums<'k> {
    let Some((&extent, inner)) = reduction.terms[outer.len()..].split_first() else {
        return accumulators.add_block(|totals| step_all(elemental, reduction, totals, points, outer));
    };
    let inner_terms = count(inner).max(1);
    // The outermost axis whose steps are short enough is cut into the blocks of a compensated sum.
    let steps_per_block = if accumulators.is_compensated() { block_length(points.len()) / inner_terms } else { 0 };
    let room = if steps_per_block > 0 { steps_per_block.min(unroll / inner_terms) } else { unroll / inner_terms };
    let stride = if extent <= room { extent.max(1) } else { 1 << room.clamp(1, MOST_TERMS_PER_ROUND).ilog2() };
    let rounds = extent / stride;

    let k = elemental.k;
    let take = |accumulators, index: Index| {
        nest(elemental, reduction, points, unroll, accumulators, &[outer, &[index]].concat())
    };
    let round = |round: Index, accumulators| (0..stride).map(|step| &round * stride + step).fold(accumulators, take);
    let rest = |accumulators| k.fold(extent % stride, accumulators, |step, it| take(it, step + rounds * stride));
    if steps_per_block == 0 {
        return rest(k.fold(rounds, accumulators, round));
    }

    // A block is a loop of its own, which keeps the compensation and its registers out of the innermost one.
    let rounds_per_block = steps_per_block / stride;
    let accumulators = k.fold(rounds.div_ceil(rounds_per_block), accumulators, |block, accumulators| {
        let first = block * rounds_per_block;
        let own_rounds = (Index::from(rounds) - &first).clamp(0, rounds_per_block as i64);
        accumulators.add_block(|totals| {
            let plain = Sums::new(totals, false);
            k.fold(own_rounds, plain, |number, plain| round((&first + number).within(rounds), plain)).totals()
        })
    });
    if extent.is_multiple_of(stride) {
        return accumulators;
    }
    accumulators.add_block(|totals| rest(Sums::new(totals, false)).totals())
}

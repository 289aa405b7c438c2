//! The eigenvalues of a symmetric tridiagonal matrix, each on its own, by bisection with Sturm counts.

use xlava_kernel::{Element, Type, Value};

use super::Step;
use super::counted::fold;
use super::lines::Span;
use super::number::{bit_count, epsilon};
use super::two_sided::{COUPLINGS, DIAGONAL};

/// No eigenvalue is as large, since the matrix was scaled to have elements of about one.
const BOUND: f64 = (1u64 << 40) as f64;

pub(super) fn eigenvalues(step: Step) {
    let (k, blocking) = (step.k, step.plan.routine.blocking);
    let chunk = step.plan.chunk(blocking.lines);
    step.launch(&[blocking.batch, blocking.lines.div_ceil(chunk)], |task, lanes| {
        let [bands, values] = step.matrices(&task[0], false);
        let places = lanes.places(&(&task[1] * chunk), blocking.lines);
        let one = Element::zero(k, blocking.ty).value().like(1);
        let least_pivot = epsilon(one.ty()).powi(4);

        // Halving the integers that order the numbers finds every bit, whatever the size.
        let bound = one.like(BOUND).bitcast(if one.ty() == Type::F64 { Type::S64 } else { Type::S32 });
        let intervals = fold(k, bit_count(one.ty()), vec![[-bound, bound]; places.len()], |_, intervals| {
            let middles = Vec::from_iter(intervals.iter().map(|&[low, high]| (low & high) + ((low ^ high) >> 1)));
            let shifts = Vec::from_iter(middles.iter().map(|&middle| number(middle, one.ty())));
            let start = vec![[one, k.constant(Type::S32, 0)]; places.len()];
            let counted = lanes.accumulate(&Span::between(0, bands.length), start, |row, states| {
                let (diagonal, coupling) = (bands.get(DIAGONAL, row).value(), bands.get(COUPLINGS, row).value());
                let eliminate = |(&shift, [pivot, count]): (_, [_; 2])| {
                    let pivot: Value = (diagonal - shift) - coupling * coupling / pivot;
                    let is_negative = pivot.lt(least_pivot);
                    [is_negative.select(pivot.min(-least_pivot), pivot), is_negative.cast(Type::S32) + count]
                };
                shifts.iter().zip(states).map(eliminate).collect()
            });
            let halve = |(own, [low, high]): (usize, [_; 2])| {
                let rank = k.index_value(&(&places[own].at + (bands.length - values.length)));
                counted[own][1].gt(rank).select([low, middles[own]], [middles[own], high])
            };
            intervals.into_iter().enumerate().map(halve).collect()
        });
        lanes.store(&places, intervals, |at, [_, high]| {
            let value = number(high, one.ty());
            values.set(0, at, Element::from_value(value.abs().gt(2.0 * least_pivot).select(value, one.like(0))));
        });
    });
}

/// The float of type `ty` that is `key` steps from zero.
fn number(key: Value<'_>, ty: Type) -> Value<'_> {
    let size = key.max(-key).bitcast(ty);
    key.lt(0).select(-size, size)
}

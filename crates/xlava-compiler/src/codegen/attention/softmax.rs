//! The online softmax.
//!
//! Weights are taken against the highest score so far, and what has been summed is scaled down whenever that rises.
//! They are also divided by a power of two above their sum so far. That is exact, and it keeps the weighted sum within
//! the range of the values, so it overflows no sooner than in a softmax that is written out.

use xlava_kernel::{Bundle, Index, Kernel, Type, Value, math};

use crate::codegen::lanes::Team;

/// `exp` of anything below this is zero in f32.
const UNDERFLOW: f64 = -104.0;

const MANTISSA_BITS: u32 = 23;
const EXPONENT_MASK: u32 = 0xff << MANTISSA_BITS;

/// The highest score of a query so far, and the sum of its weights.
#[derive(Clone, Copy)]
pub(super) struct Totals<'k> {
    pub max: Value<'k>,
    pub sum: Value<'k>,
}

impl<'k> Bundle<'k> for Totals<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        Totals { max: replace(self.max), sum: replace(self.sum) }
    }
}

impl<'k> Totals<'k> {
    pub(super) fn new(k: &'k Kernel) -> Self {
        Totals { max: k.constant(Type::F32, f64::NEG_INFINITY), sum: k.constant(Type::F32, 0.0) }
    }

    /// The bits of the least power of two above the sum, and at least of 2.
    fn normalizer_bits(self) -> Value<'k> {
        (self.sum.to_bits() & EXPONENT_MASK).max(1f32.to_bits()) + (1u32 << MANTISSA_BITS)
    }

    fn normalizer(self) -> Value<'k> {
        self.normalizer_bits().bitcast(Type::F32)
    }

    fn inverse_normalizer(self) -> Value<'k> {
        let bits = self.normalizer_bits();
        (bits.like(2 * 1f32.to_bits()) - bits).bitcast(Type::F32)
    }

    /// What is left to divide the weighted sums by.
    pub(super) fn divisor(self) -> Value<'k> {
        self.sum * self.inverse_normalizer()
    }

    /// The same, but one if no score had any weight.
    pub(super) fn nonzero_divisor(self) -> Value<'k> {
        self.sum.eq(0).select(self.sum.like(1), self.divisor())
    }

    /// Whether one more `score` would have any weight.
    pub(super) fn would_weigh(self, score: Value<'k>) -> Value<'k> {
        score.ne(f64::NEG_INFINITY) & !(score - self.max).lt(UNDERFLOW)
    }

    /// The maximum and the sum as separate reductions give them. Their sum is NaN if every score is minus infinity.
    pub(super) fn statistics(self) -> [Value<'k>; 2] {
        [self.max, self.sum.eq(0).select(self.sum.like(f64::NAN), self.sum)]
    }
}

/// NaN if either is.
fn higher<'k>(high: Value<'k>, score: Value<'k>) -> Value<'k> {
    (score.gt(high) | score.is_nan()).select(score, high)
}

pub(super) fn sum<'k>(terms: &[Value<'k>]) -> Value<'k> {
    terms[1..].iter().fold(terms[0], |sum, &term| sum + term)
}

/// Takes a tile's `scores`, by query and key, into the `totals` of a `team` that shares the queries. Gives their
/// weights, and the scale for each query's earlier sums.
pub(super) fn weigh<'k>(
    k: &'k Kernel,
    team: Team,
    thread: &Index,
    totals: &mut [Totals<'k>],
    scores: &[Vec<Value<'k>>],
    exp: fn(Value<'k>) -> Value<'k>,
) -> (Vec<Vec<Value<'k>>>, Vec<Value<'k>>) {
    let across_team = |own: Vec<Value<'k>>, combine: fn(Value<'k>, Value<'k>) -> Value<'k>| {
        team.all_reduce(k, thread, own, true, |a, b| a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect())
    };
    let own_maxima = totals.iter().zip(scores).map(|(totals, scores)| scores.iter().copied().fold(totals.max, higher));
    let maxima = across_team(own_maxima.collect(), higher);
    // While every key is masked out, the weights must be zero rather than NaN.
    let bases = Vec::from_iter(maxima.iter().map(|max| max.eq(f64::NEG_INFINITY).select(max.like(0), *max)));

    let mut weights = Vec::new();
    for (scores, &base) in scores.iter().zip(&bases) {
        weights.push(Vec::from_iter(scores.iter().map(|&score| exp(score - base))));
    }
    let tile_sums = across_team(weights.iter().map(|weights| sum(weights)).collect(), |a, b| a + b);

    let mut scales = Vec::new();
    for (row, old) in totals.iter_mut().enumerate() {
        let decay = math::exp(old.max - bases[row]);
        let new = Totals { max: maxima[row], sum: old.sum * decay + tile_sums[row] };
        let inverse = new.inverse_normalizer();
        weights[row].iter_mut().for_each(|weight| *weight = *weight * inverse);
        scales.push(decay * (old.normalizer() * inverse));
        *old = new;
    }
    (weights, scales)
}

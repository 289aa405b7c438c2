//! Cyclic Jacobi for small matrices: all the sweeps, and the sorting of the values, in one kernel.
//!
//! Each pair is judged against its own diagonal, which keeps the small values of a graded matrix. The matrix has been
//! scaled as high as its squares allow.

use xlava_kernel::{Element, Index, Value};

use super::counted::{fold, repeat};
use super::lines::{Matrix, Span};
use super::number::{conjugate, epsilon, exponent_range, scaled, squared_size};
use super::team::Team;
use crate::analysis::{MAX_SWEEPS, RELATIVE_SWEEPS};

/// What diagonalises a Hermitian matrix of two rows.
struct Rotation<'k> {
    /// The cosine less one. Keeping the change from the identity stops many small rotations from stretching a vector.
    shrink: Value<'k>,
    mix: Element<'k>,
    /// What the second element of the diagonal gains from the first.
    gain: Value<'k>,
}

/// That matrix.
struct Pair<'k> {
    diagonal: [Value<'k>; 2],
    corner: Element<'k>,
}

impl<'k> Pair<'k> {
    /// Whether the corner is more than `roundoffs` units of roundoff, relative to the diagonal.
    fn is_coupled(&self, roundoffs: f64) -> Value<'k> {
        let [first, second] = self.diagonal.map(|it| it.abs().sqrt());
        self.corner.abs().value().gt(first * second * (roundoffs * epsilon(first.ty())))
    }

    /// For a corner that is not zero.
    fn rotation(&self) -> Rotation<'k> {
        let (size, half_gap) = (self.corner.abs().value(), (self.diagonal[1] - self.diagonal[0]) * 0.5);
        let one = size.like(1);
        // The ratio is at most one, so that its square cannot overflow.
        let ratio = size.min(half_gap.abs()) / size.max(half_gap.abs());
        let hypotenuse = (ratio * ratio + 1).sqrt();
        let steepness = size.lt(half_gap.abs()).select(ratio / (hypotenuse + 1), one / (ratio + hypotenuse));
        let tangent = half_gap.lt(0).select(-steepness, steepness);
        let cosine = one / (tangent * tangent + 1).sqrt();
        let sine = tangent * cosine;
        let phase = scaled(self.corner, one / size);
        Rotation { shrink: -sine * sine / (cosine + 1), mix: scaled(phase, sine), gain: tangent * size }
    }
}

impl<'k> Rotation<'k> {
    /// Rotates the elements `at` of two lines, and gives them.
    fn apply(&self, matrix: &Matrix<'k>, [p, q]: [&Index; 2], at: &Index) -> [Element<'k>; 2] {
        let (x, y) = (matrix.get(p, at), matrix.get(q, at));
        let first = x + (scaled(x, self.shrink) - y * conjugate(self.mix));
        let second = y + (scaled(y, self.shrink) + x * self.mix);
        matrix.set(p, at, first);
        matrix.set(q, at, second);
        [first, second]
    }
}

/// The least number that can be rounded without underflow.
fn least_safe(like: Value) -> f64 {
    0.5f64.powi(exponent_range(like.ty())) / epsilon(like.ty())
}

/// Has `visit` take each pair of lines in turn, until none is unsettled in a whole sweep. Gives whether one still is.
///
/// `visit` also gets the size against which things may be dropped, which is zero in the early sweeps. It gives the
/// pair's own size, and whether it was unsettled.
fn converge<'k>(
    team: &Team<'k>,
    a: &Matrix<'k>,
    visit: impl Fn([&Index; 2], Value<'k>) -> [Value<'k>; 2],
) -> Value<'k> {
    let (k, zero) = (team.step.k, Element::zero(team.step.k, a.ty).value());
    let start = [k.index_value(&0.into()), zero, k.boolean(false)];
    k.repeat_while(MAX_SWEEPS as u64, start, |[sweep, largest, _]| {
        let reference = sweep.ge(RELATIVE_SWEEPS).select(largest, zero);
        let [largest, is_unsettled] = fold(k, a.lines, [zero, k.boolean(false)], |q, state| {
            fold(k, &q, state, |p, [largest, is_unsettled]| {
                let [size, was_unsettled] = visit([&p, &q], reference);
                [largest.max(size), is_unsettled | was_unsettled]
            })
        });
        ([sweep + 1, largest, is_unsettled], is_unsettled & (sweep + 1).lt(MAX_SWEEPS))
    })[2]
}

/// Sorts `values` by selection, so that no value `precedes` an earlier one. The lines of `followers` move alike.
fn sort<'k>(
    team: &Team<'k>,
    values: &Matrix<'k>,
    followers: &[&Matrix<'k>],
    precedes: impl Fn(Value<'k>, Value<'k>) -> Value<'k>,
) {
    let (k, n) = (team.step.k, values.length);
    repeat(k, n - 1, |p| {
        let candidate = |at: &Index| [values.get(0, at).value(), k.index_value(at)];
        let [_, best] = team.phase(|| {
            team.lanes.accumulate(&Span::between(&p + 1, n), candidate(&p), |at, best| {
                precedes(candidate(at)[0], best[0]).select(candidate(at), best)
            })
        });
        team.phase(|| {
            let q = best.to_index(0, n as i64 - 1);
            team.once(|| values.exchange([&0.into(), &p], [&0.into(), &q]));
            for matrix in followers {
                team.lanes.for_each(&0.into(), matrix.length, |at| matrix.exchange([&p, at], [&q, at]));
            }
        });
    });
}

/// Two-sided rotations of a Hermitian matrix.
pub(super) fn eigen<'k>(team: &Team<'k>, [a, v, values]: [Matrix<'k>; 3]) {
    let (k, lanes) = (team.step.k, &team.lanes);
    // The diagonal is kept in `values`.
    team.phase(|| lanes.for_each(&0.into(), a.length, |at| values.set(0, at, a.get(at, at).real())));
    let is_unsettled = converge(team, &a, |[p, q], reference| {
        let (diagonal, corner) = team.phase(|| ([p, q].map(|at| values.get(0, at).value()), a.get(q, p)));
        let (pair, floor) = (Pair { diagonal, corner }, reference * epsilon(reference.ty()).powi(2));
        let turns = pair.is_coupled(0.5) & corner.abs().value().gt(floor.max(least_safe(floor)));
        team.phase(|| {
            k.when(turns, || {
                let rotation = pair.rotation();
                lanes.for_each(&0.into(), a.length, |at| {
                    rotation.apply(&v, [p, q], at);
                    k.when(!k.same(at, p) & !k.same(at, q), || {
                        let [first, second] = rotation.apply(&a, [p, q], at);
                        a.set(at, p, conjugate(first));
                        a.set(at, q, conjugate(second));
                    });
                });
                team.once(|| {
                    values.set(0, p, Element::from_value(diagonal[0] - rotation.gain));
                    values.set(0, q, Element::from_value(diagonal[1] + rotation.gain));
                    a.set(p, q, Element::zero(k, a.ty));
                    a.set(q, p, Element::zero(k, a.ty));
                });
            });
        });
        [diagonal[0].abs().max(diagonal[1].abs()), turns]
    });
    sort(team, &values, &[&v], |x, y| x.lt(y));
    mark(team, &values, is_unsettled);
}

/// One-sided rotations, until the lines are orthogonal.
pub(super) fn singular<'k>(team: &Team<'k>, [a, v, values]: [Matrix<'k>; 3]) {
    let (k, lanes, zero) = (team.step.k, team.lanes.one_at_a_time(), Element::zero(team.step.k, a.ty));
    let root_of_length = (a.length as f64).sqrt();
    let is_unsettled = converge(team, &a, |[p, q], reference| {
        type Sums<'k> = ([Value<'k>; 2], Element<'k>);
        let add = |a: Sums<'k>, b: Sums<'k>| ([a.0[0] + b.0[0], a.0[1] + b.0[1]], a.1 + b.1);
        let shares = team.phase(|| {
            lanes.fold(&0.into(), a.length, ([zero.value(); 2], zero), |_, places, sums| {
                let [x, y] = [p, q].map(|line| places[0].counts.select(a.get(line, &places[0].at), zero));
                add(sums, ([x, y].map(squared_size), conjugate(x) * y))
            })
        });
        let (diagonal, corner) = team.all_reduce(shares, add);
        let (pair, floor) = (Pair { diagonal, corner }, reference * epsilon(reference.ty()).powi(4));
        // Products that underflow would keep a pair from ever looking orthogonal.
        let matters = diagonal[0].min(diagonal[1]).gt(floor.max(least_safe(floor) * root_of_length));
        team.phase(|| {
            k.when(matters & pair.is_coupled(0.5), || {
                let rotation = pair.rotation();
                for matrix in [&a, &v] {
                    lanes.for_each(&0.into(), matrix.length, |at| _ = rotation.apply(matrix, [p, q], at));
                }
            });
        });
        [diagonal[0].max(diagonal[1]), matters & pair.is_coupled(4.0 * root_of_length)]
    });
    team.phase(|| {
        lanes.for_each(&0.into(), a.lines, |line| {
            let whole = Span::between(0, a.length);
            let square = lanes.accumulate(&whole, zero.value(), |at, sum| sum + squared_size(a.get(line, at)));
            values.set(0, line, Element::from_value(square.sqrt()));
        });
    });
    sort(team, &values, &[&a, &v], |x, y| x.gt(y));
    mark(team, &values, is_unsettled);
}

/// The first value of a matrix that did not settle becomes NaN.
fn mark<'k>(team: &Team<'k>, values: &Matrix<'k>, is_unsettled: Value<'k>) {
    let nan = Element::zero(team.step.k, values.ty).value().like(f64::NAN);
    team.step.k.when(is_unsettled, || team.once(|| values.set(0, 0, Element::from_value(nan))));
}

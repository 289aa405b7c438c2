//! Eigenvalues and singular values by Jacobi's rotations.
//!
//! A round pairs every index with another, as a tournament does, and rotates all the pairs at once. A sweep of rounds
//! meets each pair once, and some ten sweeps converge. That is more arithmetic than LAPACK's methods need, but every
//! step is parallel, and clusters of values need no special care.
//!
//! Each pair is judged against its own diagonal, not against the whole matrix. So, as Demmel and Veselić showed, the
//! small values of a graded matrix are found to the same relative accuracy as the large ones.

use xlava_hlo::Value;
use xlava_shape::ElementType::S32;

use super::super::matrix::{index, multiply, pad_to};
use super::super::{Routines, conjugate};
use super::{
    Vectors, adjoint, along, diagonal_of, epsilon, exponent_range, grading, householder, identity, largest_parts,
    least_normal, magnitude, nan_where, normalised, rough_size, scaled, sorted, squared_size, take, throughout,
    upper_triangle,
};
use crate::analysis::RoutineKind::{EigenSweeps, SingularSweeps};
use crate::analysis::{MAX_SWEEPS, RELATIVE_SWEEPS};

/// The pairs of one round.
struct Pairs<'b> {
    own: Value<'b>,
    /// Of an odd number, one is its own.
    partner: Value<'b>,
}

impl<'b> Pairs<'b> {
    fn rounds(n: usize) -> usize {
        n - 1 + n % 2
    }

    fn new(n: usize, round: Value<'b>) -> Self {
        let (own, circle) = (round.builder().iota(S32, [n], 0), Self::rounds(n));
        let opposite = (round * 2 + circle - own) % circle;
        // Of an even number, the last stands outside the circle, and meets the one that is opposite itself.
        let lone = if n > circle { own.full_like(circle) } else { own };
        let partner = own.eq(circle).select(own.full_like(round), own.eq(round).select(lone, opposite));
        Self { own, partner }
    }

    fn first(&self) -> Value<'b> {
        self.own.min(self.partner)
    }

    fn second(&self) -> Value<'b> {
        self.own.max(self.partner)
    }
}

/// For each index, how its vector changes: `x + shrink x + mix partner`. Storing the change from the identity keeps
/// thousands of small rotations from stretching a vector.
struct Rotations<'b> {
    partner: Value<'b>,
    shrink: Value<'b>,
    mix: Value<'b>,
    /// How much the diagonal grows.
    gain: Value<'b>,
    /// How far each pair was from orthogonal, as a cosine.
    coupling: Value<'b>,
}

impl<'b> Rotations<'b> {
    /// Diagonalises each 2 by 2 part of a Hermitian matrix, given its `diagonal` and each part's upper `corner`.
    fn new(pairs: &Pairs<'b>, diagonal: Value<'b>, corner: Value<'b>) -> Self {
        let [first, second] = [pairs.first(), pairs.second()].map(|at| take(diagonal, 1, at));
        let each = |flags: Value<'b>| flags.broadcast(diagonal.dims(), [1]);
        let (size, half_gap) = (corner.abs(), (second - first) * 0.5);
        let coupling = size / (first.abs().sqrt() * second.abs().sqrt());

        // The ratio is at most one, so that its square cannot overflow.
        let ratio = size.min(half_gap.abs()) / size.max(half_gap.abs());
        let hypotenuse = (ratio * ratio + 1).sqrt();
        let steepness = size.lt(half_gap.abs()).select(ratio / (hypotenuse + 1), 1.0 / (ratio + hypotenuse));
        let is_representable = size.gt(least_normal(size)) & steepness.gt(least_normal(size));
        let turns = each(pairs.own.ne(pairs.partner)) & is_representable & coupling.gt(epsilon(corner) / 2.0);

        let tangent = turns.select(half_gap.lt(0).select(-steepness, steepness), 0);
        let cosine = 1.0 / (tangent * tangent + 1).sqrt();
        let sine = tangent * cosine;
        let phase = scaled(corner, turns.select(1.0 / size, 0));
        let (mix, gain) = (scaled(phase, sine), tangent * size);
        let is_first = each(pairs.own.lt(pairs.partner));
        Self {
            partner: pairs.partner,
            shrink: -sine * sine / (cosine + 1),
            mix: is_first.select(-conjugate(mix), mix),
            gain: is_first.select(-gain, gain),
            coupling: turns.select(coupling, 0),
        }
    }

    /// Rotates the vectors that `dim` counts, or with `conjugated` applies the adjoint.
    fn apply(&self, x: Value<'b>, dim: usize, conjugated: bool) -> Value<'b> {
        let mix = if conjugated { conjugate(self.mix) } else { self.mix };
        x + (scaled(x, along(self.shrink, dim, x)) + take(x, dim, self.partner) * along(mix, dim, x))
    }
}

/// Repeats `sweep` until it leaves no matrix of `a` unsettled. It returns the state, and last the unsettled matrices.
///
/// `sweep` also gets, for each matrix, a size below which nothing matters.
fn converge<'b>(
    a: Value<'b>,
    state: &[Value<'b>],
    sweep: impl for<'c> FnOnce(Value<'c>, &[Value<'c>]) -> Vec<Value<'c>>,
) -> Vec<Value<'b>> {
    let (b, batch) = (a.builder(), a.dims()[0]);
    let noise = rough_size(a).reduce(0, [1, 2], |a, b| a.max(b)) * epsilon(a).powi(2);
    let state = [&[b.constant(0), noise], state, &[b.constant(true).broadcast([batch], [])]].concat();
    let mut state = b.while_loop(
        &state,
        |_, state| state[0].lt(MAX_SWEEPS) & state[state.len() - 1].reduce(0, [0], |a, b| a | b),
        |_, state| {
            let (count, noise) = (state[0], state[1]);
            let floor = count.ge(RELATIVE_SWEEPS).select(noise, 0);
            [vec![count + 1, noise], sweep(floor, &state[2..state.len() - 1])].concat()
        },
    );
    state.split_off(2)
}

/// The matrices [`normalised`] to the largest scale at which the sum of all the squares is still in range, which leaves
/// room for small values.
fn raised(a: Value<'_>) -> [Value<'_>; 3] {
    /// The elements may be four times the target, and sums of squares are added to each other.
    const SPARE_BITS: i32 = 6;
    let count_bits = (a.dims()[1] * a.dims()[2]).next_power_of_two().ilog2() as i32;
    normalised(a, largest_parts(a, &[1, 2]), (exponent_range(a) - count_bits - SPARE_BITS) / 2)
}

/// One step of Newton's iteration takes out the rounding that the rotations have left in nearly orthonormal columns.
fn polished(v: Value<'_>) -> Value<'_> {
    let excess = multiply(adjoint(v), v) - identity(v);
    v - multiply(v, excess * 0.5)
}

/// What [`eigen`] gives, if the matrices are small enough for one kernel.
pub(super) fn small_eigen<'b>(routines: Routines, a: Value<'b>) -> Option<[Value<'b>; 2]> {
    let [a, unit, is_bad] = raised(a);
    let [_, vectors, values] = routines.sweeps(EigenSweeps, conjugate(a))?;
    let is_bad = is_bad | begins_with_nan(values);
    Some([vectors.transpose([0, 2, 1]), values * throughout(unit, values)].map(|x| nan_where(is_bad, x)))
}

/// What [`singular`] gives, likewise.
pub(super) fn small_singular<'b>(routines: Routines, a: Value<'b>, wanted: Vectors) -> Option<Vec<Value<'b>>> {
    let [a, unit, is_bad] = raised(a);
    let [columns, v, values] = routines.sweeps(SingularSweeps, a.transpose([0, 2, 1]))?;
    let mut results = vec![values * throughout(unit, values)];
    if wanted != Vectors::None {
        let [columns, v] = [columns, v].map(|lines| lines.transpose([0, 2, 1]));
        results.extend(householder::singular_vectors(routines, columns, v, wanted));
    }
    Some(results.into_iter().map(|x| nan_where(is_bad | begins_with_nan(values), x)).collect())
}

fn begins_with_nan(values: Value<'_>) -> Value<'_> {
    let first = values.slice_in(1, 0..1).reshape([values.dims()[0]]);
    first.ne(first)
}

/// The eigenvectors, as columns, and the ascending eigenvalues of Hermitian matrices.
pub(super) fn eigen(a: Value<'_>) -> [Value<'_>; 2] {
    let (batch, n, epsilon) = (a.dims()[0], a.dims()[1], epsilon(a));
    let (row, column) = (index(a, 1), index(a, 2));
    let [a, unit, is_bad] = raised(a);
    let state = converge(a, &[row.ne(column).select(a, 0), diagonal_of(a.real()), identity(a)], |floor, state| {
        let mut state = state[0].builder().repeat(Pairs::rounds(n), state, |_, round, state| {
            let (rest, diagonal, pairs) = (state[0], state[1], Pairs::new(n, round));
            let corner = take(rest.reshape([batch, n * n]), 1, pairs.first() * n + pairs.second());
            let turn = Rotations::new(&pairs, diagonal, corner);
            let (row, column) = (index(rest, 1), index(rest, 2));
            let is_outside = row.ne(column) & pairs.partner.broadcast(rest.dims(), [1]).ne(column);
            let rest = is_outside.select(turn.apply(turn.apply(rest, 2, false), 1, true), 0);
            vec![rest, diagonal + turn.gain, turn.apply(state[2], 2, false)]
        });
        let (rest, roots) = (rough_size(state[0]), state[1].abs().sqrt());
        let floor = throughout(floor.max(least_normal(rest) / epsilon), rest);
        let negligible = (along(roots * epsilon, 1, rest) * along(roots, 2, rest)).max(floor);
        state.push(rest.gt(negligible).reduce(0, [1, 2], |a, b| a | b));
        state
    });
    let (values, is_bad) = (sorted(state[1], false), is_bad | state[3]);
    [take(polished(state[2]), 2, values[1]), values[0] * throughout(unit, values[0])].map(|x| nan_where(is_bad, x))
}

/// The descending singular values of matrices that are not wide, and if they are wanted `U` and the adjoint of `V`.
pub(super) fn singular<'b>(routines: Routines, a: Value<'b>, wanted: Vectors) -> Vec<Value<'b>> {
    let [a, unit, is_bad] = raised(a);
    let (b, batch, m, n) = (a.builder(), a.dims()[0], a.dims()[1], a.dims()[2]);
    // The triangle of a tall matrix has the same values, and is less to rotate.
    let first = (m >= 2 * n).then(|| {
        let [order, undoing] = grading::row_order(a);
        (householder::factorise(routines, take(a, 1, order)), undoing)
    });
    let short = first.map_or(a, |([r, _], _)| upper_triangle(r.slice_in(1, 0..n)));
    let (columns, v, is_unsettled) = orthogonalised(short, wanted != Vectors::None);

    let lengths = sorted(row_lengths(columns), true);
    let mut results = vec![lengths[0] * throughout(unit, lengths[0])];
    if let Some(v) = v {
        // Dividing by the lengths would give `U`, but not where they are zero or noise. QR completes it.
        let [factors, taus] = householder::factorise(routines, take(columns, 1, lengths[1]).transpose([0, 2, 1]));
        let signs = diagonal_of(factors.slice_in(1, 0..n).real()).lt(0);
        let width = if wanted == Vectors::Full { m } else { n };
        let mut u = identity(b.full(a.element_type(), [batch, m, width], 0));
        u = householder::apply(routines, pad_to(factors, m, n), taus, u);
        if let Some(([factors, taus], undoing)) = first {
            u = take(householder::apply(routines, factors, taus, u), 1, undoing);
        }
        let v = polished(take(v, 1, lengths[1]).transpose([0, 2, 1]));
        let v = adjoint(along(signs, 2, v).select(-v, v));
        results.extend([u, v]);
    }
    results.into_iter().map(|x| nan_where(is_bad | is_unsettled, x)).collect()
}

fn row_lengths(x: Value<'_>) -> Value<'_> {
    let [unit, inverse] = magnitude(x, &[2], 0);
    squared_size(scaled(x, along(inverse, 1, x))).sum([2]).sqrt() * unit
}

/// Rotates the columns until they are orthogonal, and the identity's with them if `keeps_track`. Both come back as rows.
fn orthogonalised(a: Value<'_>, keeps_track: bool) -> (Value<'_>, Option<Value<'_>>, Value<'_>) {
    let (b, ty, batch, m, n, epsilon) =
        (a.builder(), a.element_type(), a.dims()[0], a.dims()[1], a.dims()[2], epsilon(a));
    let mut state = vec![a.transpose([0, 2, 1])];
    state.extend(keeps_track.then(|| identity(b.full(ty, [batch, n, n], 0))));
    let state = converge(a, &grading::precondition(&state), |floor, state| {
        let b = state[0].builder();
        // Products that underflow would keep a pair from ever looking orthogonal.
        let least_square = (floor * floor).max(least_normal(floor) / epsilon * (m as f64).sqrt());
        let state = [&[b.full(ty.real_type(), [batch, n], 0), least_square], state].concat();
        let mut state = b.repeat(Pairs::rounds(n), &state, |_, round, state| {
            let (least_square, x, pairs) = (state[1], state[2], Pairs::new(n, round));
            let (squares, overlaps) = (squared_size(x).sum([2]), (conjugate(x) * take(x, 1, pairs.partner)).sum([2]));
            let matters = squares.min(take(squares, 1, pairs.partner)).gt(throughout(least_square, squares));
            let turn = Rotations::new(&pairs, squares, matters.select(take(overlaps, 1, pairs.first()), 0));
            [state[0].max(turn.coupling), least_square]
                .into_iter()
                .chain(state[2..].iter().map(|&x| turn.apply(x, 1, false)))
                .collect()
        });
        let worst = state[0].reduce(0, [1], |a, b| a.max(b));
        state.push(worst.gt(epsilon * 4.0 * (m as f64).sqrt()));
        state.split_off(2)
    });
    (state[0], keeps_track.then(|| state[1]), state[state.len() - 1])
}

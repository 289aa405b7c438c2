//! Eigenvalues and singular values by Jacobi's rotations.
//!
//! A round pairs every index with another, as a tournament does, and rotates all the pairs at once. A sweep of rounds
//! meets each pair once, and some ten sweeps converge. That is more arithmetic than LAPACK's methods need, but every
//! step is parallel, and clusters of values need no special care.

use xlava_hlo::Value;
use xlava_shape::ElementType::S32;

use super::super::conjugate;
use super::super::matrix::{index, multiply, pad_to, transposed_if};
use super::{
    Vectors, adjoint, along, epsilon, householder, identity, magnitude, scaled, squared_size, take, throughout,
};

/// A matrix that takes longer gives NaN.
const MAX_SWEEPS: i32 = 64;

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
    /// Corners below `floor` are left alone.
    fn new(pairs: &Pairs<'b>, diagonal: Value<'b>, corner: Value<'b>, floor: f64) -> Self {
        let [first, second] = [pairs.first(), pairs.second()].map(|at| take(diagonal, 1, at));
        let each = |flags: Value<'b>| flags.broadcast(diagonal.dims(), [1]);
        let size = corner.abs();
        let matters = size.gt(floor) & each(pairs.own.ne(pairs.partner));
        let coupling = matters.select(size / (first.abs().sqrt() * second.abs().sqrt()), 0);
        let turns = coupling.gt(epsilon(corner) / 2.0);

        let slope = (second - first) / (size * 2);
        let steep = 1.0 / (slope.abs() + (slope * slope + 1).sqrt());
        let tangent = turns.select(slope.lt(0).select(-steep, steep), 0);
        let cosine = 1.0 / (tangent * tangent + 1).sqrt();
        let sine = tangent * cosine;
        let (mix, gain) = (scaled(corner, turns.select(sine / size, 0)), tangent * size);
        let is_first = each(pairs.own.lt(pairs.partner));
        Self {
            partner: pairs.partner,
            shrink: -sine * sine / (cosine + 1),
            mix: is_first.select(-conjugate(mix), mix),
            gain: is_first.select(-gain, gain),
            coupling,
        }
    }

    /// Rotates the vectors that `dim` counts, or with `conjugated` applies the adjoint.
    fn apply(&self, x: Value<'b>, dim: usize, conjugated: bool) -> Value<'b> {
        let mix = if conjugated { conjugate(self.mix) } else { self.mix };
        x + (scaled(x, along(self.shrink, dim, x)) + take(x, dim, self.partner) * along(mix, dim, x))
    }
}

/// Repeats `sweep` until it leaves no matrix unsettled. It returns the state, and last the unsettled matrices.
fn converge<'b>(state: &[Value<'b>], sweep: impl for<'c> FnOnce(&[Value<'c>]) -> Vec<Value<'c>>) -> Vec<Value<'b>> {
    let (b, batch) = (state[0].builder(), state[0].dims()[0]);
    let state = [&[b.constant(0)], state, &[b.constant(true).broadcast([batch], [])]].concat();
    let mut state = b.while_loop(
        &state,
        |_, state| state[0].lt(MAX_SWEEPS) & state[state.len() - 1].reduce(0, [0], |a, b| a | b),
        |_, state| [vec![state[0] + 1], sweep(&state[1..state.len() - 1])].concat(),
    );
    state.split_off(1)
}

/// The matrices with elements of about one, their scale, and which are not finite. Those become zero.
fn normalised(a: Value<'_>) -> [Value<'_>; 3] {
    let is_bad = (!(a.real().is_finite() & a.imag().is_finite())).reduce(0, [1, 2], |a, b| a | b);
    let [unit, inverse] = magnitude(a, &[1, 2]);
    [throughout(!is_bad, a).select(scaled(a, throughout(inverse, a)), 0), unit, is_bad]
}

fn nan_where<'b>(is_bad: Value<'b>, x: Value<'b>) -> Value<'b> {
    throughout(is_bad, x).select(scaled(x, x.real().full_like(f64::NAN)), x)
}

/// One step of Newton's iteration takes out the rounding that the rotations have left in nearly orthonormal columns.
fn polished(v: Value<'_>) -> Value<'_> {
    let excess = multiply(adjoint(v), v) - identity(v);
    v - multiply(v, excess * 0.5)
}

/// The values in order, and where each came from.
fn sorted(values: Value<'_>, descending: bool) -> Vec<Value<'_>> {
    values.builder().sort(&[values, index(values, 1)], 1, |p, q| if descending { p[0].gt(q[0]) } else { p[0].lt(q[0]) })
}

fn diagonal_of(a: Value<'_>) -> Value<'_> {
    index(a, 1).eq(index(a, 2)).select(a, 0).sum([1])
}

/// The eigenvectors, as columns, and the ascending eigenvalues of the Hermitian matrices that one triangle gives.
pub(super) fn eigen(a: Value<'_>, lower: bool) -> [Value<'_>; 2] {
    let (batch, n, epsilon) = (a.dims()[0], a.dims()[1], epsilon(a));
    let (row, column) = (index(a, 1), index(a, 2));
    let [a, unit, is_bad] = normalised(if lower { row.ge(column) } else { row.le(column) }.select(a, adjoint(a)));
    let state = converge(&[row.ne(column).select(a, 0), diagonal_of(a.real()), identity(a)], |state| {
        let mut state = state[0].builder().repeat(Pairs::rounds(n), state, |_, round, state| {
            let (rest, diagonal, pairs) = (state[0], state[1], Pairs::new(n, round));
            let corner = take(rest.reshape([batch, n * n]), 1, pairs.first() * n + pairs.second());
            let turn = Rotations::new(&pairs, diagonal, corner, epsilon * epsilon);
            let (row, column) = (index(rest, 1), index(rest, 2));
            let is_outside = row.ne(column) & pairs.partner.broadcast(rest.dims(), [1]).ne(column);
            let rest = is_outside.select(turn.apply(turn.apply(rest, 2, false), 1, true), 0);
            vec![rest, diagonal + turn.gain, turn.apply(state[2], 2, false)]
        });
        let [rest, diagonal] = [squared_size(state[0]).sum([1, 2]), squared_size(state[1]).sum([1])];
        state.push(rest.gt(diagonal * (epsilon * epsilon / n as f64)));
        state
    });
    let (values, is_bad) = (sorted(state[1], false), is_bad | state[3]);
    [take(polished(state[2]), 2, values[1]), values[0] * throughout(unit, values[0])].map(|x| nan_where(is_bad, x))
}

/// The descending singular values, and if they are wanted `U` and the adjoint of `V`.
pub(super) fn singular(a: Value<'_>, wanted: Vectors) -> Vec<Value<'_>> {
    let is_wide = a.dims()[1] < a.dims()[2];
    let [a, unit, is_bad] = normalised(transposed_if(is_wide, a));
    let (b, batch, m, n) = (a.builder(), a.dims()[0], a.dims()[1], a.dims()[2]);
    // The triangle of a tall matrix has the same values, and is less to rotate.
    let first = (m >= 2 * n).then(|| householder::factorise(a));
    let short = first.map(|[r, _]| r.slice_in(1, 0..n)).map_or(a, |r| index(r, 1).le(index(r, 2)).select(r, 0));
    let (columns, v, is_unsettled) = orthogonalised(short, wanted != Vectors::None);

    let lengths = sorted(squared_size(columns).sum([2]).sqrt(), true);
    let mut results = vec![lengths[0] * throughout(unit, lengths[0])];
    if let Some(v) = v {
        // Dividing by the lengths would give `U`, but not where they are zero or noise. QR completes it.
        let [factors, taus] = householder::factorise(take(columns, 1, lengths[1]).transpose([0, 2, 1]));
        let signs = diagonal_of(factors.slice_in(1, 0..n).real()).lt(0);
        let width = if wanted == Vectors::Full { m } else { n };
        let mut u = identity(b.full(a.element_type(), [batch, m, width], 0));
        u = householder::apply(pad_to(factors, m, n), taus, u);
        if let Some([factors, taus]) = first {
            u = householder::apply(factors, taus, u);
        }
        let v = polished(take(v, 1, lengths[1]).transpose([0, 2, 1]));
        let v = adjoint(along(signs, 2, v).select(-v, v));
        results.extend(if is_wide { [v, u] } else { [u, v] }.map(|x| transposed_if(is_wide, x)));
    }
    results.into_iter().map(|x| nan_where(is_bad | is_unsettled, x)).collect()
}

/// Rotates the columns until they are orthogonal, and the identity's with them if `keeps_track`. Both come back as rows.
fn orthogonalised(a: Value<'_>, keeps_track: bool) -> (Value<'_>, Option<Value<'_>>, Value<'_>) {
    let (b, ty, batch, m, n, epsilon) =
        (a.builder(), a.element_type(), a.dims()[0], a.dims()[1], a.dims()[2], epsilon(a));
    let mut state = vec![a.transpose([0, 2, 1])];
    state.extend(keeps_track.then(|| identity(b.full(ty, [batch, n, n], 0))));
    let state = converge(&state, |state| {
        let b = state[0].builder();
        let state = [&[b.full(ty.real_type(), [batch, n], 0)], state].concat();
        let mut state = b.repeat(Pairs::rounds(n), &state, |_, round, state| {
            let (x, pairs) = (state[1], Pairs::new(n, round));
            let (squares, overlaps) = (squared_size(x).sum([2]), (conjugate(x) * take(x, 1, pairs.partner)).sum([2]));
            // A column that is only rounding noise could shrink for ever.
            let matters = squares.min(take(squares, 1, pairs.partner)).gt(epsilon.powi(4));
            let turn = Rotations::new(
                &pairs,
                squares,
                matters.select(take(overlaps, 1, pairs.first()), 0),
                epsilon.powi(5) / 4.0,
            );
            [state[0].max(turn.coupling)]
                .into_iter()
                .chain(state[1..].iter().map(|&x| turn.apply(x, 1, false)))
                .collect()
        });
        let worst = state.remove(0).reduce(0, [1], |a, b| a.max(b));
        state.push(worst.gt(epsilon * 4.0 * (m as f64).sqrt()));
        state
    });
    (state[0], keeps_track.then(|| state[1]), state[state.len() - 1])
}

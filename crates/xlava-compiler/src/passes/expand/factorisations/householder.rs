//! Blocked QR factorisation, in LAPACK's form: `R` on and above the diagonal, and below it the vectors `v` of the
//! reflectors `I - tau v v'` whose product is `Q`.
//!
//! A panel is factorised column by column. Its reflectors together are `I - V T V'`, which takes products to apply.

use xlava_hlo::{PadDim, TriangularSolve, Value};

use super::super::matrix::{Blocks, band, corner, index, multiply, pad_to, stretch};
use super::super::{conjugate, triangular_solve};
use super::{adjoint, along, epsilon, identity, magnitude, scaled, squared_size, throughout};

/// The factors, and the `tau`s.
pub(super) fn factorise(a: Value<'_>) -> [Value<'_>; 2] {
    let (b, batch, m, n) = (a.builder(), a.dims()[0], a.dims()[1], a.dims()[2]);
    let blocks = Blocks::covering(m.min(n));
    // Scaling a column scales that of `R`, and changes no reflector.
    let [unit, inverse] = magnitude(a, &[1]);
    let padded = pad_to(scaled(a, along(inverse, 2, a)), m.max(blocks.rows()), n.max(blocks.rows()));
    let [factors, taus] = if padded.dims()[2] == blocks.size {
        factorise_panel(padded, b.constant(0))
    } else {
        let taus = b.full(a.element_type(), [batch, blocks.rows()], 0);
        let state = b.repeat(blocks.count, &[padded, taus], |b, block, state| {
            let (a, start) = (state[0], block * blocks.size);
            let [panel, taus] = factorise_panel(band(a, 2, start, blocks.size), start);
            let (v, t) = block_reflector(panel, taus, start);
            let reflected = a - multiply(v, multiply(adjoint(t), multiply(adjoint(v), a)));
            let a = index(a, 2).ge(start).select(reflected, a).dynamic_update_slice(panel, &corner(2, start));
            vec![a, state[1].dynamic_update_slice(taus, &[b.constant(0), start])]
        });
        [state[0], state[1]]
    };
    let factors = factors.slice([0..batch, 0..m, 0..n]);
    let r = scaled(factors, along(unit, 2, a));
    [index(a, 1).le(index(a, 2)).select(r, factors), taus.slice_in(1, 0..m.min(n))]
}

/// `Q c`, for the `Q` that `factors` and `taus` stand for.
pub(super) fn apply<'b>(factors: Value<'b>, taus: Value<'b>, c: Value<'b>) -> Value<'b> {
    let (m, count) = (c.dims()[1], taus.dims()[1]);
    if count == 0 {
        return c;
    }
    let blocks = Blocks::covering(count);
    let factors = pad_to(factors.slice_in(2, 0..count), m, blocks.rows());
    let taus = taus.pad(0, [0, blocks.rows() - count].map(|high| PadDim { high: high as i64, ..PadDim::default() }));
    c.builder().repeat(blocks.count, &[factors, taus, c], |b, trip, state| {
        let (c, start) = (state[2], (trip.full_like(blocks.count - 1) - trip) * blocks.size);
        let taus = state[1].dynamic_slice(&[b.constant(0), start], [c.dims()[0], blocks.size]);
        let (v, t) = block_reflector(band(state[0], 2, start, blocks.size), taus, start);
        vec![state[0], state[1], c - multiply(v, multiply(t, multiply(adjoint(v), c)))]
    })[2]
}

/// `V` and `T` of a panel whose diagonal begins in row `start`.
fn block_reflector<'b>(panel: Value<'b>, taus: Value<'b>, start: Value<'b>) -> (Value<'b>, Value<'b>) {
    let (row, diagonal) = (index(panel, 1), index(panel, 2) + start);
    let v = row.gt(diagonal).select(panel, row.eq(diagonal).convert(panel.element_type()));
    // With `U` the strict upper triangle of `V'V`, `(I + tau U) T = tau`.
    let overlaps = multiply(adjoint(v), v);
    let (taus, upper) =
        (along(taus, 1, overlaps), TriangularSolve { left_side: true, unit_diagonal: true, ..Default::default() });
    (v, triangular_solve::expand(upper, taus * overlaps, taus * identity(overlaps)))
}

fn factorise_panel<'b>(panel: Value<'b>, start: Value<'b>) -> [Value<'b>; 2] {
    let (b, ty, batch, width) = (panel.builder(), panel.element_type(), panel.dims()[0], panel.dims()[2]);
    let state = b.repeat(width, &[panel, b.full(ty, [batch, width], 0), start], |_, j, state| {
        let (panel, taus, diagonal) = (state[0], state[1], state[2] + j);
        let column = band(panel, 2, j, 1);
        let (row, alpha) = (index(column, 1), band(column, 1, diagonal, 1).reshape([batch]));
        let rest = row.gt(diagonal).select(squared_size(column), 0).sum([1, 2]) + alpha.imag() * alpha.imag();

        // What is left of the column may be too small to square accurately, and is then too small to matter.
        let is_done = rest.lt(epsilon(panel).powi(4));
        let length = (alpha.real() * alpha.real() + rest).sqrt();
        let beta = is_done.select(alpha.real(), alpha.real().lt(0).select(length, -length)).convert(ty);
        let tau = (!is_done).select((beta - alpha) / beta, 0);
        let below = throughout(!is_done, column).select(column / throughout(alpha - beta, column), 0);
        let v = row.gt(diagonal).select(below, row.eq(diagonal).convert(ty));

        let overlaps = (stretch(conjugate(v), panel) * panel).sum([1]);
        let reflected = panel - stretch(v, panel) * along(overlaps * throughout(conjugate(tau), overlaps), 2, panel);
        let stored = row.gt(diagonal).select(v, row.eq(diagonal).select(throughout(beta, column), column));
        let at = index(panel, 2);
        let panel = at.gt(j).select(reflected, at.eq(j).select(stretch(stored, panel), panel));
        vec![panel, index(taus, 1).eq(j).select(throughout(tau, taus), taus), state[2]]
    });
    [state[0], state[1]]
}

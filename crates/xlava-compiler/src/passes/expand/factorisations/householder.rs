//! Blocked QR factorisation, in LAPACK's form: `R` on and above the diagonal, and below it the vectors `v` of the
//! reflectors `I - tau v v'` whose product is `Q`.
//!
//! A panel is factorised column by column. Its reflectors together are `I - V T V'`, which takes products to apply.

use xlava_hlo::{PadDim, TriangularSolve, Value};

use super::super::matrix::{Blocks, band, corner, index, multiply, pad_to, stretch};
use super::super::{Routines, conjugate, triangular_solve};
use super::{
    Vectors, adjoint, along, diagonal_of, exponent_range, identity, magnitude, scaled, squared_size, throughout,
};

/// The factors, and the `tau`s.
pub(super) fn factorise<'b>(routines: Routines, a: Value<'b>) -> [Value<'b>; 2] {
    // Scaling a column scales that of `R`, and changes no reflector.
    let [unit, inverse] = magnitude(a, &[1], 0);
    let a = scaled(a, along(inverse, 2, a));
    let [factors, taus] = routines.qr(a).unwrap_or_else(|| factorise_scaled(routines, a));
    let r = scaled(factors, along(unit, 2, a));
    [index(a, 1).le(index(a, 2)).select(r, factors), taus]
}

/// What [`Routines::qr`] does, in plain HLO.
fn factorise_scaled<'b>(routines: Routines, a: Value<'b>) -> [Value<'b>; 2] {
    let (b, batch, m, n) = (a.builder(), a.dims()[0], a.dims()[1], a.dims()[2]);
    let blocks = Blocks::covering(m.min(n));
    let padded = pad_to(a, m.max(blocks.rows()), n.max(blocks.rows()));
    let [factors, taus] = if padded.dims()[2] == blocks.size {
        factorise_panel(padded, b.constant(0))
    } else {
        let taus = b.full(a.element_type(), [batch, blocks.rows()], 0);
        let state = b.repeat(blocks.count, &[padded, taus], |b, block, state| {
            let (a, start) = (state[0], block * blocks.size);
            let [panel, taus] = factorise_panel(band(a, 2, start, blocks.size), start);
            let (v, t) = block_reflector(routines, panel, taus, start);
            let reflected = a - multiply(v, multiply(adjoint(t), multiply(adjoint(v), a)));
            let a = index(a, 2).ge(start).select(reflected, a).dynamic_update_slice(panel, &corner(2, start));
            vec![a, state[1].dynamic_update_slice(taus, &[b.constant(0), start])]
        });
        [state[0], state[1]]
    };
    [factors.slice([0..batch, 0..m, 0..n]), taus.slice_in(1, 0..m.min(n))]
}

/// `Q c`, for the `Q` that `factors` and `taus` stand for.
pub(super) fn apply<'b>(routines: Routines, factors: Value<'b>, taus: Value<'b>, c: Value<'b>) -> Value<'b> {
    let (m, count) = (c.dims()[1], taus.dims()[1]);
    if count == 0 {
        return c;
    }
    if let Some(product) = routines.reflect(factors, taus, c) {
        return product;
    }
    let blocks = Blocks::covering(count);
    let factors = pad_to(factors.slice_in(2, 0..count), m, blocks.rows());
    let taus = taus.pad(0, [0, blocks.rows() - count].map(|high| PadDim { high: high as i64, ..PadDim::default() }));
    c.builder().repeat(blocks.count, &[factors, taus, c], |b, trip, state| {
        let (c, start) = (state[2], (trip.full_like(blocks.count - 1) - trip) * blocks.size);
        let taus = state[1].dynamic_slice(&[b.constant(0), start], [c.dims()[0], blocks.size]);
        let (v, t) = block_reflector(routines, band(state[0], 2, start, blocks.size), taus, start);
        vec![state[0], state[1], c - multiply(v, multiply(t, multiply(adjoint(v), c)))]
    })[2]
}

/// `U` and the adjoint of `V`, from `V` and the `columns` of `U S` in descending order. Dividing by `S` would not do where
/// it is zero or noise.
pub(super) fn singular_vectors<'b>(
    routines: Routines,
    columns: Value<'b>,
    v: Value<'b>,
    wanted: Vectors,
) -> [Value<'b>; 2] {
    let (b, batch, m, n) = (v.builder(), v.dims()[0], columns.dims()[1], columns.dims()[2]);
    let [factors, taus] = factorise(routines, columns);
    let width = if wanted == Vectors::Full { m } else { n };
    let u = apply(routines, factors, taus, identity(b.full(v.element_type(), [batch, m, width], 0)));
    let is_negative = diagonal_of(factors.slice_in(1, 0..n).real()).lt(0);
    [u, adjoint(along(is_negative, 2, v).select(-v, v))]
}

/// `V` and `T` of a panel whose diagonal begins in row `start`.
fn block_reflector<'b>(
    routines: Routines,
    panel: Value<'b>,
    taus: Value<'b>,
    start: Value<'b>,
) -> (Value<'b>, Value<'b>) {
    let (row, diagonal) = (index(panel, 1), index(panel, 2) + start);
    let v = row.gt(diagonal).select(panel, row.eq(diagonal).convert(panel.element_type()));
    // With `U` the strict upper triangle of `V'V`, `(I + tau U) T = tau`.
    let overlaps = multiply(adjoint(v), v);
    let (taus, upper) =
        (along(taus, 1, overlaps), TriangularSolve { left_side: true, unit_diagonal: true, ..Default::default() });
    (v, triangular_solve::expand(routines, upper, taus * overlaps, taus * identity(overlaps)))
}

fn factorise_panel<'b>(panel: Value<'b>, start: Value<'b>) -> [Value<'b>; 2] {
    let (b, ty, batch, width) = (panel.builder(), panel.element_type(), panel.dims()[0], panel.dims()[2]);
    let state = b.repeat(width, &[panel, b.full(ty, [batch, width], 0), start], |_, j, state| {
        let (panel, taus, diagonal) = (state[0], state[1], state[2] + j);
        let column = band(panel, 2, j, 1);
        let (Reflector { v, tau, beta }, row) = (Reflector::new(column, diagonal), index(column, 1));

        let overlaps = (stretch(conjugate(v), panel) * panel).sum([1]);
        let reflected = panel - stretch(v, panel) * along(overlaps * throughout(conjugate(tau), overlaps), 2, panel);
        let stored = row.gt(diagonal).select(v, row.eq(diagonal).select(throughout(beta, column), column));
        let at = index(panel, 2);
        let panel = at.gt(j).select(reflected, at.eq(j).select(stretch(stored, panel), panel));
        vec![panel, index(taus, 1).eq(j).select(throughout(tau, taus), taus), state[2]]
    });
    [state[0], state[1]]
}

/// `I - tau v v'`, which leaves of a column only `beta` on the diagonal, and what is above it.
struct Reflector<'b> {
    v: Value<'b>,
    tau: Value<'b>,
    beta: Value<'b>,
}

impl<'b> Reflector<'b> {
    /// For a column whose elements are not much larger than one.
    fn new(column: Value<'b>, diagonal: Value<'b>) -> Self {
        /// This much of the exponents' range brings the square of the least subnormal number into it.
        const BOOST_SHARE: f64 = 0.7;
        let (ty, row) = (column.element_type(), index(column, 1));
        let alpha = band(column, 1, diagonal, 1).reshape([column.dims()[0]]);

        // What is left of a graded column may be too small to square, so it is also summed at a larger scale, as in
        // Blue's norm. The sum leaves out only the real part of the diagonal.
        let boost = (f64::from(exponent_range(column)) * BOOST_SHARE).round().exp2();
        let [plain, boosted] = [1.0, boost].map(|scale| {
            let below = squared_size(scaled(column, column.real().full_like(scale)));
            row.gt(diagonal).select(below, 0).sum([1, 2]) + squared_size(alpha.imag() * scale)
        });
        let is_done = boosted.eq(0);
        let is_tiny = (plain + squared_size(alpha.real())).lt(boost.recip());
        let scale = is_tiny.select(plain.full_like(boost), 1);
        let (pivot, rest) = (scaled(alpha, scale), is_tiny.select(boosted, plain));

        let length = (squared_size(pivot.real()) + rest).sqrt();
        let beta = pivot.real().lt(0).select(length, -length);
        let gap = pivot - beta.convert(ty);
        let below = scaled(column, throughout(scale, column)) / throughout(gap, column);
        let is_below = row.gt(diagonal) & throughout(!is_done, column);
        Self {
            v: is_below.select(below, row.eq(diagonal).convert(ty)),
            tau: (!is_done).select(-gap / beta.convert(ty), 0),
            beta: is_done.select(alpha.real(), beta / scale).convert(ty),
        }
    }
}

//! Blocked LU factorisation with partial pivoting, from the right.

use xlava_hlo::{TriangularSolve, Value};
use xlava_shape::ElementType::S32;

use super::super::matrix::{Blocks, band, corner, index, multiply, pad_to, stretch};
use super::super::{Routines, triangular_solve};
use super::{position_of_largest, rough_size, take, throughout};

/// `L` and `U` in one matrix, the row that each step exchanged with its own, and the order of the rows that results.
pub(super) fn factorise<'b>(routines: Routines, a: Value<'b>) -> [Value<'b>; 3] {
    let (b, batch, m, n) = (a.builder(), a.dims()[0], a.dims()[1], a.dims()[2]);
    let blocks = Blocks::covering(m.min(n));
    let a = pad_to(a, m.max(blocks.rows()), n.max(blocks.rows()));
    let [lu, pivots, order] = if a.dims()[2] == blocks.size {
        factorise_panel(a, b.constant(0), [m, n])
    } else {
        let state = [a, b.full(S32, [batch, blocks.rows()], 0), b.iota(S32, &a.dims()[..2], 1)];
        let state = b.repeat(blocks.count, &state, |b, block, state| {
            let start = block * blocks.size;
            let [panel, pivots, order] = factorise_panel(band(state[0], 2, start, blocks.size), start, [m, n]);
            let (a, end) = (take(state[0], 1, order), start + blocks.size);
            let lower = TriangularSolve { left_side: true, lower: true, unit_diagonal: true, ..Default::default() };
            let rows = band(a, 1, start, blocks.size);
            let u = triangular_solve::expand(routines, lower, band(panel, 1, start, blocks.size), rows);
            let a = (index(a, 1).ge(end) & index(a, 2).ge(end)).select(a - multiply(panel, u), a);
            let a = a.dynamic_update_slice(index(u, 2).ge(end).select(u, rows), &corner(1, start));
            vec![
                a.dynamic_update_slice(panel, &corner(2, start)),
                state[1].dynamic_update_slice(pivots, &[b.constant(0), start]),
                take(state[2], 1, order),
            ]
        });
        [state[0], state[1], state[2]]
    };
    [lu.slice([0..batch, 0..m, 0..n]), pivots.slice_in(1, 0..m.min(n)), order.slice_in(1, 0..m)]
}

/// Factorises columns whose diagonal begins in row `start`. Beyond `m` rows and `n` columns there is only padding.
fn factorise_panel<'b>(panel: Value<'b>, start: Value<'b>, [m, n]: [usize; 2]) -> [Value<'b>; 3] {
    let (b, batch, height, width) = (panel.builder(), panel.dims()[0], panel.dims()[1], panel.dims()[2]);
    let state = [panel, b.full(S32, [batch, width], 0), b.iota(S32, [batch, height], 1), start];
    let state = b.repeat(width, &state, |_, j, state| {
        let (pivots, order, diagonal) = (state[1], state[2], state[3] + j);
        let (size, row) = (rough_size(band(state[0], 2, j, 1)).reshape([batch, height]), index(order, 1));
        let may_lead = row.eq(diagonal) | (row.gt(diagonal) & row.lt(m) & diagonal.lt(n));
        let size = may_lead.select(size.eq(size).select(size, f64::INFINITY), -1);
        let pivot = position_of_largest(size);

        let exchanged = throughout(pivot, order);
        let source = row.eq(diagonal).select(exchanged, row.eq(exchanged).select(row.full_like(diagonal), row));
        let panel = take(state[0], 1, source);
        let (column, leading) = (band(panel, 2, j, 1), band(panel, 1, diagonal, 1));
        let divisor = stretch(band(leading, 2, j, 1), column);
        let factors = stretch(divisor.ne(0).select(column / divisor, column), panel);
        let at = index(panel, 2);
        let eliminated = at.gt(j).select(panel - factors * stretch(leading, panel), at.eq(j).select(factors, panel));
        vec![
            index(panel, 1).gt(diagonal).select(eliminated, panel),
            index(pivots, 1).eq(j).select(throughout(pivot, pivots), pivots),
            take(order, 1, source),
            state[3],
        ]
    });
    [state[0], state[1], state[2]]
}

//! Blocked Cholesky factorisation, from the left.
//!
//! Where the target has no routines for it, each panel of columns loses what the finished columns contribute, in one product, and is then factorised column by
//! column. Masks keep the shapes fixed, so the program is two counted loops whatever the size.

use xlava_hlo::Value;

use super::matrix::{Blocks, band, batched, corner, index, multiply, stretch, transposed_if};
use super::{Routines, conjugate};

pub(super) fn expand<'b>(routines: Routines, operand: Value<'b>, lower: bool) -> Value<'b> {
    // The upper factor is the transposed lower factor of the transpose.
    let a = transposed_if(!lower, batched(operand));
    let (batch, n) = (a.dims()[0], a.dims()[1]);
    let l = routines.cholesky(a.transpose([0, 2, 1])).map_or_else(|| factorise(a), |l| l.transpose([0, 2, 1]));

    // As in XLA, the whole result is NaN unless the matrix is positive definite. Any NaN reaches the last pivot.
    let last = l.slice([0..batch, n - 1..n, n - 1..n]);
    let l = index(l, 1).ge(index(l, 2)).select(l, 0);
    let l = stretch(last.ne(last), l).select(l * f64::NAN, l);
    transposed_if(!lower, l).convert(operand.element_type()).reshape(operand.dims())
}

fn factorise(a: Value<'_>) -> Value<'_> {
    let (batch, n) = (a.dims()[0], a.dims()[1]);
    let blocks = Blocks::covering(n);
    let a = blocks.lower_triangle(a, false);
    let l = if blocks.count == 1 {
        factorise_panel(a, a.builder().constant(0))
    } else {
        a.builder().repeat(blocks.count, &[a, a.full_like(0)], |_, block, state| {
            let (a, l, start) = (state[0], state[1], block * blocks.size);
            let finished = multiply(l, conjugate(band(l, 1, start, blocks.size)).transpose([0, 2, 1]));
            let panel = factorise_panel(band(a, 2, start, blocks.size) - finished, start);
            vec![a, l.dynamic_update_slice(panel, &corner(2, start))]
        })[1]
    };
    l.slice([0..batch, 0..n, 0..n])
}

/// Factorises columns whose diagonal begins in row `start`.
fn factorise_panel<'b>(panel: Value<'b>, start: Value<'b>) -> Value<'b> {
    let width = panel.dims()[2];
    panel.builder().repeat(width, &[panel, start], |_, j, state| {
        let (panel, start) = (state[0], state[1]);
        let (column, diagonal) = (band(panel, 2, j, 1), start + j);
        let pivot = band(column, 1, diagonal, 1).real();
        let root = stretch(pivot.gt(0).select(pivot.sqrt(), f64::NAN), column).convert(panel.element_type());
        let row = index(column, 1);
        let column = row.gt(diagonal).select(column / root, row.eq(diagonal).select(root, 0));

        let mirrored = conjugate(band(column, 1, start, width)).transpose([0, 2, 1]);
        let (column, at) = (stretch(column, panel), index(panel, 2));
        vec![at.gt(j).select(panel - column * stretch(mirrored, panel), at.eq(j).select(column, panel)), start]
    })[0]
}

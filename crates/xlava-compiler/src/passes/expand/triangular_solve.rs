//! Blocked triangular solves.
//!
//! Every kind becomes `l x = b` with `l` lower triangular. Each block of rows loses what the finished ones contribute,
//! in one product, and is then solved by substitution. Multiplying by the inverses of the diagonal blocks would take
//! fewer steps, but is not backward stable.

use xlava_hlo::{Transposition, TriangularSolve, Value};

use super::matrix::{Blocks, band, batched, corner, index, multiply, pad_to, stretch, transposed_if};
use super::{Routines, conjugate};

/// From this many right-hand sides, storing a whole block at each step costs more than a reduction.
const WIDE: usize = 64;

pub(super) fn expand<'b>(routines: Routines, options: TriangularSolve, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    // Solving from the right is solving the transposed system from the left.
    let transposed = (options.transpose_a != Transposition::None) == options.left_side;
    let (a, rhs) = (batched(a), transposed_if(!options.left_side, batched(b)));
    let x = routines.solve(options, transposed, a, rhs).unwrap_or_else(|| solve(options, transposed, a, rhs));
    transposed_if(!options.left_side, x).convert(b.element_type()).reshape(b.dims())
}

/// What [`Routines::solve`] does, in plain HLO.
fn solve<'b>(options: TriangularSolve, transposed: bool, a: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    let a = if options.transpose_a == Transposition::Adjoint { conjugate(a) } else { a };
    // An upper triangular system is a lower one with its equations and unknowns in reverse.
    let ordered = |x: Value<'b>, dims: &[usize]| if options.lower == transposed { x.reverse(dims) } else { x };
    let (l, rhs) = (ordered(transposed_if(transposed, a), &[1, 2]), ordered(rhs, &[1]));

    let (n, blocks) = (l.dims()[1], Blocks::covering(l.dims()[1]));
    let (l, rhs) = (blocks.lower_triangle(l, options.unit_diagonal), pad_to(rhs, blocks.rows(), rhs.dims()[2]));
    let x = if blocks.count == 1 { substitute(l, rhs) } else { solve_by_blocks(blocks, l, rhs) };
    ordered(x.slice_in(1, 0..n), &[1])
}

fn solve_by_blocks<'b>(blocks: Blocks, l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    let Blocks { count, size } = blocks;
    l.builder().repeat(count, &[l, rhs, rhs.full_like(0)], |_, block, state| {
        let (x, start) = (state[2], block * size);
        let [rows, rhs] = [state[0], state[1]].map(|matrix| band(matrix, 1, start, size));
        let left_of_diagonal = index(rows, 2).lt(start).select(rows, 0);
        let solved = substitute(band(rows, 2, start, size), rhs - multiply(left_of_diagonal, x));
        vec![state[0], state[1], x.dynamic_update_slice(solved, &corner(1, start))]
    })[2]
}

/// Forward substitution.
fn substitute<'b>(l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    if rhs.dims()[2] >= WIDE { substitute_by_rows(l, rhs) } else { substitute_by_columns(l, rhs) }
}

/// Each step takes the rows above out of one row, and stores only that.
fn substitute_by_rows<'b>(l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    l.builder().repeat(l.dims()[1], &[l, rhs], |_, i, state| {
        let (l, x) = (state[0], state[1]);
        let (factors, row) = (band(l, 1, i, 1), band(x, 1, i, 1));
        let terms = stretch(factors.transpose([0, 2, 1]), x) * x;
        let known = index(x, 1).lt(i).select(terms, 0).sum([1]).reshape(row.dims());
        let solved = (row - known) / stretch(band(factors, 2, i, 1), row);
        vec![l, x.dynamic_update_slice(solved, &corner(1, i))]
    })[1]
}

/// Each step solves one row and takes it out of those below, which needs no reduction.
fn substitute_by_columns<'b>(l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    l.builder().repeat(l.dims()[1], &[l, rhs], |_, i, state| {
        let (l, x) = (state[0], state[1]);
        let (column, row) = (band(l, 2, i, 1), band(x, 1, i, 1));
        let (solved, at) = (stretch(row / stretch(band(column, 1, i, 1), row), x), index(x, 1));
        vec![l, at.gt(i).select(x - stretch(column, x) * solved, at.eq(i).select(solved, x))]
    })[1]
}

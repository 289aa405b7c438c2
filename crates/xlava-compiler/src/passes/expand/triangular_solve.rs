//! Blocked triangular solves.
//!
//! Every kind becomes `l x = b` with `l` lower triangular. The diagonal blocks are inverted together, and then each
//! block of rows is two products: the number of steps is a block's size plus the number of blocks, not their product.

use xlava_hlo::{Transposition, TriangularSolve, Value};

use super::conjugate;
use super::matrix::{Blocks, band, batched, corner, index, multiply, pad_to, stretch, transposed_if};

pub(super) fn expand<'b>(options: TriangularSolve, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let TriangularSolve { left_side, lower, unit_diagonal, transpose_a } = options;
    let a = if transpose_a == Transposition::Adjoint { conjugate(a) } else { a };
    // Solving from the right is solving the transposed system from the left.
    let transposed = (transpose_a != Transposition::None) == left_side;
    // An upper triangular system is a lower one with its equations and unknowns in reverse.
    let ordered = |x: Value<'b>, dims: &[usize]| if lower == transposed { x.reverse(dims) } else { x };
    let l = ordered(transposed_if(transposed, batched(a)), &[1, 2]);
    let rhs = ordered(transposed_if(!left_side, batched(b)), &[1]);

    let (n, blocks) = (l.dims()[1], Blocks::covering(l.dims()[1]));
    let (l, rhs) = (blocks.lower_triangle(l, unit_diagonal), pad_to(rhs, blocks.rows(), rhs.dims()[2]));
    let x = if blocks.count == 1 { substitute(l, rhs) } else { solve_by_blocks(blocks, l, rhs) };
    transposed_if(!left_side, ordered(x.slice_in(1, 0..n), &[1])).convert(b.element_type()).reshape(b.dims())
}

fn solve_by_blocks<'b>(blocks: Blocks, l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    let (batch, Blocks { count, size }) = (l.dims()[0], blocks);
    let tiles = l.reshape([batch, count, size, count, size]);
    let diagonal = index(tiles, 1).eq(index(tiles, 3)).select(tiles, 0).sum([3]).reshape([batch * count, size, size]);
    let identity = index(diagonal, 1).eq(index(diagonal, 2)).convert(l.element_type());
    let inverses = substitute(diagonal, identity).reshape([batch, blocks.rows(), size]);
    l.builder().repeat(count, &[l, inverses, rhs, rhs.full_like(0)], |_, block, state| {
        let (x, start) = (state[3], block * size);
        let [l, inverse, rhs] = [0, 1, 2].map(|position| band(state[position], 1, start, size));
        let solved = multiply(inverse, rhs - multiply(l, x));
        [&state[..3], &[x.dynamic_update_slice(solved, &corner(1, start))]].concat()
    })[3]
}

/// Forward substitution: each step solves one row, and takes it out of those below.
fn substitute<'b>(l: Value<'b>, rhs: Value<'b>) -> Value<'b> {
    l.builder().repeat(l.dims()[1], &[l, rhs], |_, i, state| {
        let (l, x) = (state[0], state[1]);
        let (column, row) = (band(l, 2, i, 1), band(x, 1, i, 1));
        let (solved, at) = (stretch(row / stretch(band(column, 1, i, 1), row), x), index(x, 1));
        vec![l, at.gt(i).select(x - stretch(column, x) * solved, at.eq(i).select(solved, x))]
    })[1]
}

//! Batches of matrices, as arrays of rank three, for the blocked algorithms.

use xlava_hlo::{Dot, PadDim, Precision, Value};
use xlava_shape::ElementType::S32;

use super::working_type;

/// Within a block each row or column is one dispatch, on that block alone; between blocks the work is products.
const LARGEST_BLOCK: usize = 32;

/// Equal blocks that cover `n` rows, with the least padding.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub(super) count: usize,
    pub(super) size: usize,
}

impl Blocks {
    pub(super) fn covering(n: usize) -> Self {
        let count = n.div_ceil(LARGEST_BLOCK);
        Self { count, size: n.div_ceil(count) }
    }

    pub(super) fn rows(self) -> usize {
        self.count * self.size
    }

    /// The lower triangle of `a`, extended by the identity to whole blocks. Ones replace a unit diagonal.
    pub(super) fn lower_triangle(self, a: Value<'_>, unit_diagonal: bool) -> Value<'_> {
        let (n, a) = (a.dims()[1], pad_to(a, self.rows(), self.rows()));
        let (row, column) = (index(a, 1), index(a, 2));
        let is_one = row.eq(column) & row.ge(if unit_diagonal { 0 } else { n });
        is_one.select(a.full_like(1), row.ge(column).select(a, 0))
    }
}

/// All the leading dimensions as one, in the type to compute in.
pub(super) fn batched(x: Value<'_>) -> Value<'_> {
    let dims = x.dims();
    let (batch, matrix) = dims.split_at(dims.len() - 2);
    x.reshape([batch.iter().product(), matrix[0], matrix[1]]).convert(working_type(x.element_type()))
}

pub(super) fn transposed_if(condition: bool, x: Value<'_>) -> Value<'_> {
    if condition { x.transpose([0, 2, 1]) } else { x }
}

pub(super) fn pad_to(x: Value<'_>, rows: usize, columns: usize) -> Value<'_> {
    let dims = x.dims();
    x.pad(0, [0, rows - dims[1], columns - dims[2]].map(|high| PadDim { high: high as i64, ..PadDim::default() }))
}

/// Each element's index along `dim`.
pub(super) fn index(x: Value<'_>, dim: usize) -> Value<'_> {
    x.builder().iota(S32, x.dims(), dim)
}

pub(super) fn identity(like: Value<'_>) -> Value<'_> {
    index(like, 1).eq(index(like, 2)).convert(like.element_type())
}

/// The place that is at `start` along `dim`, and at zero otherwise.
pub(super) fn corner(dim: usize, start: Value<'_>) -> [Value<'_>; 3] {
    [0, 1, 2].map(|other| if other == dim { start } else { start.builder().constant(0) })
}

/// `count` rows (`dim` 1) or columns (`dim` 2) from `start`.
pub(super) fn band<'b>(x: Value<'b>, dim: usize, start: Value<'b>, count: usize) -> Value<'b> {
    let mut sizes = x.dims();
    sizes[dim] = count;
    x.dynamic_slice(&corner(dim, start), sizes)
}

/// Repeats a single row or column, or both, to the dimensions of `like`.
pub(super) fn stretch<'b>(x: Value<'b>, like: Value<'b>) -> Value<'b> {
    let (from, to) = (x.dims(), like.dims());
    let kept: Vec<_> = (0..3).filter(|&dim| from[dim] == to[dim]).collect();
    x.reshape(Vec::from_iter(kept.iter().map(|&dim| from[dim]))).broadcast(to, kept)
}

pub(super) fn multiply<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let (lhs_batch, rhs_batch, lhs_contracting, rhs_contracting) = (vec![0], vec![0], vec![2], vec![1]);
    a.dot_general(b, Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, ..exact_dot() })
}

/// A product that must keep every bit of its operands.
pub(super) fn exact_dot() -> Dot {
    Dot { precision: [Precision::Highest; 2], ..Dot::default() }
}

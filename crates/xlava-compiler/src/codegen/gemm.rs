//! The matmul emitter: tiled dots and convolutions, with whatever feeds them and an epilogue on each result.

mod attention;
mod cooperative;
mod registers;
mod shared;
mod slab;

use xlava_kernel::{Element, Index};
use xlava_shape::ElementType;

use super::accumulate;
use super::elemental::Elemental;
use crate::analysis::{self, Attention, Axis, Gemm};
use crate::schedule::gemm::GemmPlan;
use crate::schedule::run_length;

/// A GEMM whose kernel is being written.
pub(super) struct Product<'a, 'k> {
    elemental: &'a Elemental<'k>,
    gemm: Gemm<'k>,
    plan: &'a GemmPlan,
    ty: ElementType,
    batches: usize,
    /// The rows and the columns.
    extents: [usize; 2],
    depth: usize,
}

/// The factors of one operand, by row or column and by depth.
struct Matrix<'a, 'k> {
    elemental: &'a Elemental<'k>,
    /// The type of the sums.
    ty: ElementType,
    extents: [usize; 2],
    /// If each factor is a word of several narrow ones: how many, and the depth in those.
    packing: Option<[usize; 2]>,
    source: analysis::Matrix<'a>,
}

/// A block of sums, by row and column.
type Sums<'k> = Vec<Vec<Element<'k>>>;

impl<'k> Matrix<'_, 'k> {
    fn zero(&self) -> Element<'k> {
        Element::zero(self.elemental.k, self.ty)
    }

    fn factor(&self, free: &Index, depth: &Index) -> Element<'k> {
        let Some([each, narrow_depth]) = self.packing else {
            return accumulate::factor(self.elemental, &self.source.read(free, depth), self.ty);
        };
        let (k, zero) = (self.elemental.k, self.zero().value());
        let bits = |at: usize| {
            let depth = depth * each + at;
            let read = self.source.read(free, &depth.within(narrow_depth));
            let own =
                accumulate::factor(self.elemental, &read, self.elemental.body[read.operand].array().element_type());
            k.below(depth, narrow_depth).select(own.to_bits() & (u32::MAX >> (32 - 32 / each)), zero)
                << (32 / each * at)
        };
        Element::from_value((0..each).map(bits).fold(zero, |word, bits| word | bits))
    }

    /// The same factors, `each` to a word.
    fn packed(self, each: usize) -> Self {
        let [free, depth] = self.extents;
        Matrix { ty: ElementType::U32, extents: [free, depth.div_ceil(each)], packing: Some([each, depth]), ..self }
    }

    /// Whether the factors lie closer together along the depth than along the rows or columns.
    fn runs_along_depth(&self) -> bool {
        self.source.storage().contiguous == Axis::K
    }
}

pub(super) fn emit(elemental: &Elemental, plan: &GemmPlan) {
    let Elemental { k, module, body, .. } = *elemental;
    let gemm = Gemm::find(body).expect("the plan is for a GEMM");
    let Gemm { accumulator: ty, batch: batches, m, n, k: depth, .. } = gemm;
    let product = Product { elemental, gemm, plan, ty, batches, extents: [m, n], depth };
    if let Some(found) = Attention::find(module, body, &body.users(), product.gemm.reduction.instruction, k.target()) {
        return attention::emit(&product, &found);
    }
    match *plan {
        GemmPlan::Registers { rows, vectors, mainloop } => registers::emit(&product, rows, vectors, mainloop),
        GemmPlan::Shared { largest_tile, parallelism, uses_matrices, .. } => {
            match cooperative::Layout::choose(&product, largest_tile, parallelism).filter(|_| uses_matrices) {
                Some(layout) => layout.emit(&product),
                None => shared::emit(&product, largest_tile, parallelism),
            }
        }
    }
}

impl<'k> Product<'_, 'k> {
    /// One batch of side 0, which has the rows, or of side 1, which has the columns.
    fn matrix(&self, side: usize, batch: &Index) -> Matrix<'_, 'k> {
        let source = if side == 0 { self.gemm.lhs(batch) } else { self.gemm.rhs(batch) };
        Matrix { elemental: self.elemental, ty: self.ty, extents: [source.free, source.k], packing: None, source }
    }

    /// Runs the epilogue on the sums of neighbouring columns and stores them, if they exist. Their number must
    /// divide the columns, and `column`.
    fn write(&self, batch: &Index, row: &Index, column: &Index, sums: &[Element<'k>]) {
        let (elemental, k, [rows, columns]) = (self.elemental, self.elemental.k, self.extents);
        debug_assert_eq!(run_length(columns, sums.len()), sums.len());
        k.when(k.below(row, rows) & k.below(column, columns), || {
            let (row, column) = (row.within(rows), (column / sums.len()).within(columns / sums.len()) * sums.len());
            let (mut positions, mut run) = (Vec::new(), Vec::new());
            for (offset, &sum) in sums.iter().enumerate() {
                let at = self.gemm.destination(batch, &row, &(&column + offset));
                elemental.give(self.gemm.hero, accumulate::finish(&self.gemm.reduction, vec![sum]));
                run.push(elemental.parts(elemental.body.root(), &at));
                positions.push(Index::linearize(&at, elemental.dims()));
            }
            let adjoin = positions.iter().enumerate().all(|(offset, position)| *position == &positions[0] + offset);
            let length = if adjoin { run.len() } else { 1 };
            positions
                .iter()
                .step_by(length)
                .zip(run.chunks(length))
                .for_each(|(first, run)| elemental.store(first, run));
        });
    }
}

/// Adds each product of an element of `left` and one of `right` to its sum.
fn outer_product<'k>(sums: Sums<'k>, left: &[Element<'k>], right: &[Element<'k>]) -> Sums<'k> {
    let row = |(sums, &left): (Vec<_>, &Element<'k>)| {
        sums.into_iter().zip(right).map(|(sum, &right)| left.mul_add(right, sum)).collect()
    };
    sums.into_iter().zip(left).map(row).collect()
}

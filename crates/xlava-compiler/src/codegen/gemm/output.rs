//! From a GEMM's accumulators to the fusion's results in memory.

use xlava_kernel::{Element, Index};

use crate::analysis::Gemm;
use crate::codegen::accumulate;
use crate::codegen::elemental::Elemental;
use crate::schedule::run_length;

pub(crate) struct Output<'a, 'k> {
    pub elemental: &'a Elemental<'k>,
    pub gemm: &'a Gemm<'k>,
    pub batch: &'a Index,
}

impl<'k> Output<'_, 'k> {
    /// Finishes and stores those of some neighbouring results that exist. Their number must divide `column`.
    pub(crate) fn write(&self, row: &Index, column: &Index, accumulators: &[Element<'k>]) {
        let vector = run_length(self.gemm.n, accumulators.len());
        for (number, accumulators) in accumulators.chunks(vector).enumerate() {
            self.write_vector(row, &(column + number * vector), accumulators);
        }
    }

    fn write_vector(&self, row: &Index, column: &Index, accumulators: &[Element<'k>]) {
        let Output { elemental, gemm, batch } = *self;
        let (k, vector) = (elemental.k, accumulators.len());
        k.when(k.below(row, gemm.m) & k.below(column, gemm.n), || {
            let row = row.within(gemm.m);
            let column = (column / vector).within(gemm.n / vector) * vector;
            let result = |(offset, &accumulator)| {
                (gemm.point(batch, &row, &(&column + offset)), accumulate::finish(&gemm.reduction, vec![accumulator]))
            };
            elemental.write_through(&gemm.epilogue, (0usize..).zip(accumulators).map(result));
        });
    }
}

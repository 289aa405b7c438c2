//! From a GEMM's accumulators to the fusion's results in memory.

use xlava_kernel::{Element, Index};

use crate::analysis::Gemm;
use crate::codegen::accumulate;
use crate::codegen::elemental::Elemental;
use crate::schedule::run_length;

pub(crate) struct Epilogue<'a, 'k> {
    pub elemental: &'a Elemental<'k>,
    pub gemm: &'a Gemm<'k>,
    pub batch: &'a Index,
}

impl<'k> Epilogue<'_, 'k> {
    /// Finishes and stores those of some neighbouring results that exist. Their number must divide `column`.
    pub(crate) fn write(&self, row: &Index, column: &Index, accumulators: &[Element<'k>]) {
        let vector = run_length(self.gemm.n, accumulators.len());
        for (number, accumulators) in accumulators.chunks(vector).enumerate() {
            self.write_vector(row, &(column + number * vector), accumulators);
        }
    }

    fn write_vector(&self, row: &Index, column: &Index, accumulators: &[Element<'k>]) {
        let Epilogue { elemental, gemm, batch } = *self;
        let (k, vector) = (elemental.k, accumulators.len());
        k.when(k.below(row, gemm.m) & k.below(column, gemm.n), || {
            let row = row.within(gemm.m);
            let column = (column / vector).within(gemm.n / vector) * vector;
            let (mut positions, mut results) = (Vec::new(), Vec::new());
            for (offset, &accumulator) in accumulators.iter().enumerate() {
                let at = gemm.destination(batch, &row, &(&column + offset));
                elemental.give(gemm.hero, accumulate::finish(&gemm.reduction, vec![accumulator]));
                results.push(elemental.parts(elemental.body.root(), &at));
                positions.push(Index::linearize(&at, elemental.dims()));
            }
            let adjoin = positions.iter().enumerate().all(|(offset, position)| *position == &positions[0] + offset);
            let length = if adjoin { vector } else { 1 };
            for (first, results) in positions.iter().step_by(length).zip(results.chunks(length)) {
                elemental.store(first, results);
            }
        });
    }
}

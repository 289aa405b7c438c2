//! Matrix products whose extents change from step to step. Each tile is a block of accumulators in registers, and tiles
//! outside this step's extents do nothing.

use xlava_kernel::{Element, Index, Value};

use super::Step;
use super::counted::fold;
use super::lines::{Matrix, Span, fitted};

/// The first line and the first element of a tile, and how many elements of each line it has.
pub(super) struct Tile {
    pub line: Index,
    pub at: Index,
    pub length: usize,
}

/// For `line` in `lines` and `at` in `along`, the sum over `terms` of `weight(line, term) * factor(term, at)`.
pub(super) trait Product<'k, const N: usize> {
    fn lines(&self) -> Span;
    /// It reaches to the end of the line.
    fn along(&self) -> Span;
    fn terms(&self, tile: &Tile) -> Span;
    fn weight(&self, matrices: &[Matrix<'k>; N], line: &Index, term: &Index) -> Element<'k>;
    fn factor(&self, matrices: &[Matrix<'k>; N], term: &Index, at: &Index) -> Element<'k>;

    /// Whether a tile within the extents has work, if some have none.
    fn is_needed(&self, _: &Tile) -> Option<Value<'k>> {
        None
    }

    /// Most products are subtracted from the first matrix.
    fn store(&self, matrices: &[Matrix<'k>; N], line: &Index, at: &Index, sum: Element<'k>) {
        matrices[0].set(line, at, matrices[0].get(line, at) - sum);
    }
}

pub(super) fn emit<'k, const N: usize>(step: Step<'k>, product: &impl Product<'k, N>) {
    let (k, blocking, height) = (step.k, step.plan.routine.blocking, step.plan.tile_lines);
    let (most_lines, length) = (product.lines().count.max() as usize, product.along().limit);
    let chunk = step.plan.chunk(length);
    let chunks = (product.along().count.max() as usize).div_ceil(chunk);
    step.launch(&[blocking.batch, chunks.max(1), most_lines.div_ceil(height).max(1)], |task, lanes| {
        let (lines, along) = (product.lines(), product.along());
        let tile = Tile { line: &lines.first + &task[2] * height, at: &along.first + &task[1] * chunk, length: chunk };
        let is_inside = k.below(&tile.line, lines.end()) & k.below(&tile.at, length);
        k.when(is_inside & product.is_needed(&tile).unwrap_or(k.boolean(true)), || {
            let matrices = step.matrices(&task[0], false);
            let (first_line, places) = (fitted(&tile.line, height, lines.limit), lanes.places(&tile.at, length));
            let zeros = vec![vec![Element::zero(k, blocking.ty); places.len()]; height];
            let sums = lanes.accumulate_exactly(&product.terms(&tile), zeros, |term, mut sums| {
                let factors = Vec::from_iter(places.iter().map(|place| product.factor(&matrices, term, &place.at)));
                for (offset, sums) in sums.iter_mut().enumerate() {
                    let weight = product.weight(&matrices, &(&first_line + offset), term);
                    sums.iter_mut().zip(&factors).for_each(|(sum, factor)| *sum = factor.mul_add(weight, *sum));
                }
                sums
            });
            // A loop over the lines keeps the code for stores, which is most of what a driver compiles, to one copy.
            fold(k, height, sums, |offset, mut sums| {
                let line = &first_line + offset;
                k.when(!k.below(&line, &tile.line) & k.below(&line, lines.end()), || {
                    lanes.store(&places, sums[0].clone(), |at, sum| product.store(&matrices, &line, at, sum));
                });
                sums.rotate_left(1);
                sums
            });
        });
    });
}

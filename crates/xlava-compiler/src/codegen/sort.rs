//! The emitters for the steps of a merge sort.
//!
//! Those here have invocations that work alone, which suits software drivers, short rows and records too large for shared
//! memory. In [`tiles`] a workgroup works together.

mod counting;
mod merge;
mod tiles;

use xlava_kernel::{Index, Type, Value};

use self::merge::{Order, Record, Runs, carrier, index};
use super::elemental::Elemental;
use super::walk::distribute;
use crate::analysis::IntrinsicKind;
use crate::schedule::sort::{NETWORK, SortMethod, SortPlan};
use crate::schedule::{Distribution, VECTOR, run_length};

struct Sorter<'a, 'k> {
    elemental: &'a Elemental<'k>,
    order: Order<'a, 'k>,
    rows: usize,
    /// The length of a row.
    extent: usize,
    /// The length of the blocks that the step leaves sorted, at most.
    block: usize,
}

pub(super) fn emit(elemental: &Elemental, plan: &SortPlan) {
    let step = plan.step;
    let &[rows, extent] = elemental.dims() else { unreachable!("a sort's steps work on matrices") };
    let order = Order::new(elemental, step.function, step.length);
    let sorter = Sorter { elemental, order, rows, extent, block: step.length };
    match (step.kind, plan.method) {
        (_, SortMethod::Counting(distribution)) => counting::emit(elemental, step.length, distribution),
        (IntrinsicKind::SortBlocks, SortMethod::Shared(tile)) => tiles::sort(&sorter, tile),
        (IntrinsicKind::SortBlocks, SortMethod::Alone { distribution, .. }) => sorter.sort_alone(distribution),
        (_, SortMethod::Shared(tile)) => tiles::merge(&sorter, tile),
        (_, SortMethod::Alone { results, distribution }) => sorter.merge_alone(results, distribution),
    }
}

impl<'k> Sorter<'_, 'k> {
    /// A position in a row as a value, of a type in which two can be added.
    fn position(&self, position: impl Into<Index>) -> Value<'k> {
        self.elemental.k.index_value(&position.into()).cast(if self.extent < 1 << 29 { Type::S32 } else { Type::S64 })
    }

    fn load(&self, row: &Index, position: &Index) -> Record<'k> {
        let at = [row.within(self.rows), position.within(self.extent)];
        let root = self.elemental.root();
        let parts =
            root.operands[..root.shape.arrays().count()].iter().map(|&operand| self.elemental.get(operand, &at));
        parts.map(|part| part.bitcast(carrier(part.ty()))).collect()
    }

    /// Stores those of `records` that lie within the row. `first` is a multiple of their number, or of a vector.
    fn store(&self, row: &Index, first: &Index, records: &[Record<'k>]) {
        let (k, arrays) = (self.elemental.k, || self.elemental.root().shape.arrays());
        let restore = |record: &Record<'k>| {
            record.iter().zip(arrays()).map(|(x, array)| x.bitcast(array.element_type())).collect()
        };
        let width = run_length(self.extent, run_length(records.len(), VECTOR));
        for (piece, run) in records.chunks(width).enumerate() {
            let position = first + piece * width;
            k.when(k.below(row, self.rows) & k.below(&position, self.extent), || {
                self.elemental.store(&(row * self.extent + position), &run.iter().map(restore).collect::<Vec<_>>());
            });
        }
    }

    /// The row and the first position of stretch number `number`, when each row is cut into stretches of `size`.
    fn stretch(&self, number: &Index, size: usize) -> (Index, Index) {
        let stretches = self.extent.div_ceil(size);
        (number / stretches, number % stretches * size)
    }

    /// The length of the blocks that a merge leaves sorted, which is its last operand.
    fn span(&self) -> Value<'k> {
        let operands = &self.elemental.root().operands;
        self.position(self.elemental.start(operands[operands.len() - 1], Vec::new(), self.block))
    }

    /// Runs whose merge begins with the `size` results from position `first` of `row` on, or has no more than those.
    fn part(&self, row: &Index, first: &Index, size: usize) -> Runs<'k> {
        let (span, first) = (self.span(), self.position(first));
        let runs = Runs::halves(first & -span, span, self.position(self.extent));
        let cut = || self.order.part(&self.source(row), runs, span, first & (span - 1), size);
        self.elemental.k.branch(span.gt(size), cut, || runs)
    }

    fn source(&self, row: &Index) -> impl Fn(Value<'k>) -> Record<'k> {
        move |position| self.load(row, &index(position, self.extent))
    }

    fn sort_alone(&self, distribution: Distribution) {
        distribute(self.elemental.k, distribution, |task| {
            let (row, first) = self.stretch(&task, self.block);
            let mut records: Vec<_> =
                (0..self.block.min(self.extent)).map(|at| self.load(&row, &(&first + at))).collect();
            self.order.network(&mut records, |at| self.elemental.k.below(&first + at, self.extent));
            self.store(&row, &first, &records);
        });
    }

    /// An invocation's `size` results are part of one merge, or all of several short ones.
    fn merge_alone(&self, size: usize, distribution: Distribution) {
        let k = self.elemental.k;
        distribute(k, distribution, |task| {
            let (row, first) = self.stretch(&task, size);
            let (source, length) = (self.source(&row), self.span().min(size));
            let most_merges = size.div_ceil(2 * NETWORK) as u64;
            k.amortized(most_merges, || {
                k.repeat_while(most_merges, length.like(0), |done| {
                    let first = &first + index(done >> VECTOR.ilog2(), size / VECTOR) * VECTOR;
                    let start = self.order.start(&source, self.part(&row, &first, size));
                    let steps = (length >> VECTOR.ilog2()).to_index(1, size.min(self.extent).div_ceil(VECTOR) as i64);
                    k.fold(steps, start, |step, mut cursor| {
                        self.store(&row, &(&first + step * VECTOR), &self.order.take(&source, &mut cursor, VECTOR));
                        cursor
                    });
                    (done + length, (done + length).lt(size))
                })
            });
        });
    }
}

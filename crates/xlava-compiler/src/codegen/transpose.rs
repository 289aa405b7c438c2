//! The transpose emitter: for a loop in which some large input runs across the result.
//!
//! It goes tile by tile, so that both sides use whole cache lines. On a GPU such an input is read along its own
//! rows into shared memory, and read back along the result's.

use xlava_hlo::{InstructionId, other_dims};
use xlava_kernel::{Bundle, Element, Index};

use super::elemental::Elemental;
use super::walk::{Block, Run};
use crate::analysis::{Point, Trace, count, pick, place};
use crate::schedule::transpose::{Staging, TransposePlan};

struct Emitter<'a, 'k> {
    elemental: &'a Elemental<'k>,
    plan: &'a TransposePlan,
}

pub(super) fn emit(elemental: &Elemental, plan: &TransposePlan) {
    let emitter = Emitter { elemental, plan };
    match plan.staging {
        Staging::Shared { side, .. } => emitter.through_shared_memory(side),
        Staging::Registers { vector, height, steps } => emitter.through_registers(vector, height, steps),
    }
}

impl<'k> Emitter<'_, 'k> {
    /// Launches a workgroup for each tile of `size`. `body` gets the tile's number along each axis, and a way to
    /// make a point of the result from indices along those.
    fn launch(&self, size: [usize; 2], body: impl FnOnce(&[Index], &dyn Fn([Index; 2]) -> Point, Index)) {
        let whole = self.elemental.dims();
        let others = other_dims(whole.len(), &[&self.plan.axes]);
        let grid = [pick(whole, &others), (0..2).map(|axis| self.extent(axis).div_ceil(size[axis])).collect()].concat();
        self.elemental.k.launch(count(&grid), self.plan.threads, |workgroup, thread| {
            let tile = workgroup.delinearize(&grid);
            let (outer, tile) = tile.split_at(others.len());
            body(tile, &|at| place(whole.len(), &[(&others, outer), (&self.plan.axes, &at)]), thread);
        });
    }

    fn extent(&self, axis: usize) -> usize {
        self.elemental.dims()[self.plan.axes[axis]]
    }

    fn through_shared_memory(&self, side: usize) {
        let (k, threads) = (self.elemental.k, self.plan.threads);
        let steps = side * side / threads.count;
        self.launch([side; 2], |tile, point, thread| {
            // The result's point at a cell of the tile, and whether there is one.
            let locate = |cell: [&Index; 2]| {
                let at = [0, 1].map(|axis| &tile[axis] * side + cell[axis]);
                let exists = k.below(&at[0], self.extent(0)) & k.below(&at[1], self.extent(1));
                (point([0, 1].map(|axis| at[axis].within(self.extent(axis)))), exists)
            };
            let cell = |step: Index| (step * threads.count + &thread).delinearize(&[side, side]);
            let zero = |id: &InstructionId| Element::zero(k, self.elemental.body[*id].array().element_type());
            let form: Vec<_> = self.plan.inputs.iter().map(zero).collect();
            // One spare column puts a column's cells in different banks.
            let shared: Vec<_> = form.values().iter().map(|value| k.shared(value.ty(), side * (side + 1))).collect();

            for cell in (0..steps).map(|step| cell(step.into())) {
                let values = self.load(locate([&cell[1], &cell[0]]).0).values();
                shared
                    .iter()
                    .zip(values)
                    .for_each(|(array, value)| array.store(&(&cell[1] * (side + 1) + &cell[0]), value));
            }
            k.barrier();
            k.repeat(steps, |step| {
                let cell = cell(step);
                self.give(form.with_values(shared.iter().map(|array| array.load(&(&cell[0] * (side + 1) + &cell[1])))));
                let (at, exists) = locate([&cell[0], &cell[1]]);
                k.when(exists, || self.elemental.write(&[at]));
            });
        });
    }

    /// Loads a few rows of the result before storing any, so that the driver can transpose them with shuffles.
    fn through_registers(&self, width: usize, height: usize, steps: usize) {
        let (k, threads) = (self.elemental.k, self.plan.threads);
        self.launch([steps * height, threads.count * width], |tile, point, lane| {
            let columns =
                Block::new(&tile[1], threads.count * width, self.extent(1), width).run(k, lane * width, width);
            k.repeat(steps, |step| {
                let block = Block::new(&(&tile[0] * steps + step), height, self.extent(0), 1);
                let rows: Vec<_> = (0..height).map(|row| block.run(k, row, 1)).collect();
                let points = |row: &Run| {
                    Vec::from_iter(
                        columns.positions.iter().map(|column| point([row.positions[0].clone(), column.clone()])),
                    )
                };
                // What is loaded now is remembered for the writes.
                rows.iter().flat_map(points).for_each(|at| drop(self.load(at)));
                rows.iter().for_each(|row| k.when(row.counts & columns.counts, || self.elemental.write(&points(row))));
            });
        });
    }

    fn give(&self, inputs: Vec<Element<'k>>) {
        self.plan.inputs.iter().zip(inputs).for_each(|(&id, input)| self.elemental.give(id, vec![input]));
    }

    /// The crossing inputs' elements that the result needs at `at`.
    fn load(&self, at: Point) -> Vec<Element<'k>> {
        let trace = Trace::new(self.elemental.body, [(self.elemental.body.root(), at)]);
        self.plan.inputs.iter().map(|&id| self.elemental.get(id, &trace.points(id)[0])).collect()
    }
}

//! The GEMM for software drivers: one subgroup along N, a block of accumulators in registers, and no shared memory.
//! Every lane needs the same left factors, so they are loaded once for all.

use xlava_kernel::{Element, Index, Kernel};

use super::loader::Operand;
use super::mma::{Accumulators, outer_product};
use super::output::Output;
use crate::analysis::{Gemm, count};
use crate::codegen::elemental::Elemental;
use crate::codegen::walk::{Block, Run};
use crate::schedule::gemm::RegisterLoop;

pub(super) fn emit<'k>(elemental: &Elemental<'k>, gemm: &Gemm<'k>, height: usize, vectors: usize, plan: RegisterLoop) {
    let (k, lanes) = (elemental.k, plan.threads.count);
    let grid = [gemm.batch, gemm.n.div_ceil(vectors * lanes), gemm.m.div_ceil(height)];
    k.launch(count(&grid), plan.threads, |workgroup, lane| {
        let place = workgroup.delinearize(&grid);
        let batch = &place[0];
        let down = Block::new(&place[2], height, gemm.m, 1);
        let across = Block::new(&place[1], vectors * lanes, gemm.n, 1);
        let rows = Vec::from_iter((0..height).map(|row| down.run(k, row, 1)));
        let columns = Vec::from_iter((0..vectors).map(|turn| across.run(k, &lane + turn * lanes, 1)));

        let lhs = Operand { elemental, matrix: gemm.lhs(batch), element: gemm.accumulator };
        let rhs = Operand { elemental, matrix: gemm.rhs(batch), element: gemm.accumulator };
        let acc = Multiplier { k, plan, lane: lane.clone() }.multiply(&lhs, &rows, &rhs, &columns);

        let output = Output { elemental, gemm, batch };
        // The driver makes a branch of each lane's store, so a copy for each would be most of the time to compile.
        k.repeat_over(&acc.concat(), |number, result| {
            let row = down.run(k, &number / vectors, 1);
            let column = across.run(k, &lane + &number % vectors * lanes, 1);
            k.when(row.counts & column.counts, || output.write(&row.positions[0], &column.positions[0], &[result]));
        });
    });
}

/// Multiplies left factors that are the same in every lane by right ones that are each lane's own.
pub(crate) struct Multiplier<'k> {
    pub k: &'k Kernel,
    pub plan: RegisterLoop,
    pub lane: Index,
}

impl<'k> Multiplier<'k> {
    /// The whole products of some rows of `lhs` and some columns of `rhs`.
    pub(crate) fn multiply(
        &self,
        lhs: &Operand<'_, 'k>,
        rows: &[Run],
        rhs: &Operand<'_, 'k>,
        columns: &[Run],
    ) -> Accumulators<Element<'k>> {
        let factors = |operand: &Operand<'_, 'k>, owned: &[Run], step: Index| {
            Vec::from_iter(owned.iter().map(|run| operand.factor(&run.positions[0], &step)))
        };
        let add = |acc, first: Index, steps: usize| {
            let (lhs, rhs) = (|step| factors(lhs, rows, &first + step), |step| factors(rhs, columns, &first + step));
            self.add_products(acc, steps, lhs, rhs)
        };
        let (depth, unroll) = (lhs.matrix.k, self.plan.unroll);
        let zeros = vec![vec![lhs.zero(); columns.len()]; rows.len()];
        let acc = self.k.fold(depth / unroll, zeros, |round, acc| add(acc, round * unroll, unroll));
        self.k.fold(depth % unroll, acc, |step, acc| add(acc, step + depth / unroll * unroll, 1))
    }

    /// Adds the outer product of each step's factors. There are no more `steps` than the plan unrolls.
    pub(crate) fn add_products(
        &self,
        mut acc: Accumulators<Element<'k>>,
        steps: usize,
        lhs: impl Fn(Index) -> Vec<Element<'k>>,
        rhs: impl Fn(usize) -> Vec<Element<'k>>,
    ) -> Accumulators<Element<'k>> {
        // Each lane loads one step's factors, and hands them to the others when that step comes.
        let own = self.plan.broadcasts.then(|| lhs(self.lane.within(steps)));
        let left = |step: usize| own.as_ref().map_or_else(|| lhs(step.into()), |own| self.k.broadcast(own, step));
        let add_step = |sums, step: usize| outer_product(sums, &left(step), &rhs(step), Element::mul_add);
        let Some(chain) = self.plan.chain.filter(|&chain| steps > chain) else { return (0..steps).fold(acc, add_step) };
        for first in (0..steps).step_by(chain) {
            let products = outer_product(acc.clone(), &left(first), &rhs(first), |a, b, _| a * b);
            let partial = (first + 1..steps.min(first + chain)).fold(products, add_step);
            for (sum, part) in acc.iter_mut().flatten().zip(partial.concat()) {
                *sum = *sum + part;
            }
        }
        acc
    }
}

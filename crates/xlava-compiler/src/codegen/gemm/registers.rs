//! The schedule for software drivers: one vector of lanes along the columns, a block of sums in registers, and no
//! shared memory. Every lane needs the same left factors, so they are loaded once for all.

use xlava_kernel::{Element, Index, Kernel};

use super::{Matrix, Product, Sums, outer_product};
use crate::codegen::walk::{Block, Run};
use crate::schedule::gemm::RegisterLoop;

pub(super) fn emit(product: &Product, height: usize, vectors: usize, mainloop: RegisterLoop) {
    let (k, [rows, columns], threads) = (product.elemental.k, product.extents, mainloop.threads);
    let lanes = threads.count;
    let grid = [product.batches, columns.div_ceil(vectors * lanes), rows.div_ceil(height)];
    k.launch(grid.iter().product(), threads, |workgroup, lane| {
        let place = workgroup.delinearize(&grid);
        let (batch, down, across) =
            (&place[0], Block::new(&place[2], height, rows, 1), Block::new(&place[1], vectors * lanes, columns, 1));
        let own_rows: Vec<_> = (0..height).map(|row| down.run(k, row, 1)).collect();
        let own_columns: Vec<_> = (0..vectors).map(|turn| across.run(k, &lane + turn * lanes, 1)).collect();

        let sums = multiply(
            mainloop,
            [&product.matrix(0, batch), &product.matrix(1, batch)],
            [&own_rows, &own_columns],
            &lane,
        );
        for (row, sums) in own_rows.iter().zip(sums) {
            for (run, sums) in own_columns.iter().zip(sums.chunks(1)) {
                k.when(row.counts & run.counts, || product.write(batch, &row.positions[0], &run.positions[0], sums));
            }
        }
    });
}

/// The sums for some rows, which are the same in every lane, and some columns.
pub(super) fn multiply<'k>(
    mainloop: RegisterLoop,
    matrices: [&Matrix<'_, 'k>; 2],
    own: [&[Run]; 2],
    lane: &Index,
) -> Sums<'k> {
    let (k, depth) = (matrices[0].elemental.k, matrices[0].extents[1]);
    let factors = |side: usize, step: Index| {
        own[side].iter().map(|run| matrices[side].factor(&run.positions[0], &step)).collect()
    };
    let add = |sums, first: Index, steps: usize| {
        add_products(k, mainloop, sums, lane, steps, |step| factors(0, &first + step), |step| factors(1, &first + step))
    };
    let (unroll, zeros) = (mainloop.unroll, vec![vec![matrices[0].zero(); own[1].len()]; own[0].len()]);
    let sums = k.fold(depth / unroll, zeros, |round, sums| add(sums, round * unroll, unroll));
    k.fold(depth % unroll, sums, |step, sums| add(sums, step + depth / unroll * unroll, 1))
}

/// Adds the outer product of each step's factors. Those on the left are the same in every lane.
pub(super) fn add_products<'k>(
    k: &'k Kernel,
    mainloop: RegisterLoop,
    sums: Sums<'k>,
    lane: &Index,
    steps: usize,
    left: impl Fn(Index) -> Vec<Element<'k>>,
    right: impl Fn(usize) -> Vec<Element<'k>>,
) -> Sums<'k> {
    // Each lane loads one step's factors, and hands them to the others when that step comes.
    let spread = mainloop.broadcasts.then(|| left(lane.within(steps)));
    (0..steps).fold(sums, |sums, step| {
        let left = spread.as_ref().map_or_else(|| left(step.into()), |spread| k.broadcast(spread, step));
        outer_product(sums, &left, &right(step))
    })
}

//! Tiled dots and convolutions, with whatever feeds them and an epilogue on each result.
//!
//! On a GPU, [`loader`] brings tiles of both operands into [`stage`]s in shared memory, [`mma`] multiplies them, and
//! [`output`] takes the results through the epilogue. Software drivers keep everything in [`registers`].

pub(super) mod loader;
pub(super) mod mma;
pub(super) mod output;
pub(super) mod registers;
pub(super) mod stage;

use xlava_kernel::{Index, Threads};

use self::loader::{Loader, Operand, mainloop};
use self::mma::{FmaBlock, MatrixBlock};
use self::output::Output;
use self::stage::SharedTile;
use super::elemental::Elemental;
use crate::analysis::{Gemm, count};
use crate::schedule::gemm::GemmPlan;
use crate::schedule::run_length;
use crate::schedule::tiling::{GemmConfig, Mma};

/// The rows of tiles that neighbouring workgroups go down before they move across. Those that run together then share
/// more of both operands in the cache.
const SWIZZLE_ROWS: usize = 8;

pub(super) fn emit(elemental: &Elemental, plan: &GemmPlan) {
    let gemm = Gemm::find(elemental.body).expect("the plan is for a GEMM");
    match *plan {
        GemmPlan::Shared(config) => through_shared_memory(elemental, &gemm, config),
        GemmPlan::Registers { is_transposed, rows, vectors, mainloop } => {
            let gemm = if is_transposed { gemm.transposed() } else { gemm };
            registers::emit(elemental, &gemm, rows, vectors, mainloop);
        }
    }
}

fn through_shared_memory<'k>(elemental: &Elemental<'k>, gemm: &Gemm<'k>, config: GemmConfig) {
    let (k, tile) = (elemental.k, config.tile);
    let tile_rows = gemm.m.div_ceil(tile.m);
    let swizzle = run_length(tile_rows, SWIZZLE_ROWS);
    let grid = [gemm.batch, tile_rows / swizzle, gemm.n.div_ceil(tile.n), swizzle];
    let threads = Threads { count: config.threads(), in_subgroups: matches!(config.mma, Mma::Matrix { .. }) };

    k.launch(count(&grid), threads, |workgroup, thread| {
        let place = workgroup.delinearize(&grid);
        let batch = &place[0];
        let first_row = (&place[1] * swizzle + &place[3]) * tile.m;
        let first_column = &place[2] * tile.n;

        let [lhs_tile, rhs_tile] = SharedTile::for_operands(k, &config);
        let lhs = Operand { elemental, matrix: gemm.lhs(batch), element: lhs_tile.layout.element };
        let rhs = Operand { elemental, matrix: gemm.rhs(batch), element: rhs_tile.layout.element };
        let loaders = [
            Loader::new(lhs, lhs_tile.clone(), &first_row, &thread, threads.count),
            Loader::new(rhs, rhs_tile, &first_column, &thread, threads.count),
        ];
        let output = Output { elemental, gemm, batch };
        let write = |row: &Index, column: &Index, results: &[_]| {
            output.write(&(&first_row + row), &(&first_column + column), results);
        };

        match config.mma {
            Mma::Fma { .. } => {
                let block = FmaBlock::new(k, config, &thread);
                let multiply = |acc, _: &Index, tiles: &[SharedTile<'k>]| block.multiply(acc, &tiles[0], &tiles[1]);
                block.drain(mainloop(&loaders, config.stages, &0.into(), gemm.k, block.zeros(), multiply), write);
            }
            Mma::Matrix { .. } => {
                let block = MatrixBlock::new(k, config, &thread);
                let multiply = |acc, _: &Index, tiles: &[SharedTile<'k>]| block.multiply(acc, &tiles[0], &tiles[1]);
                let acc = mainloop(&loaders, config.stages, &0.into(), gemm.k, block.zeros(), multiply);
                block.drain(acc, &lhs_tile, write);
            }
        }
    });
}

//! The schedule for GPUs: slabs of both operands in shared memory, and a block of sums in each invocation.

use xlava_kernel::{Element, Index, Threads};

use super::slab::Slab;
use super::{Matrix, Product, Sums};
use crate::schedule::{VECTOR, run_length};

/// A workgroup computes `tile` results, `depth` products at a time, and each of its invocations `block` of them.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub tile: [usize; 2],
    pub block: [usize; 2],
    pub depth: usize,
}

impl Tiling {
    /// The largest tile that the target takes and that still gives every core work.
    fn choose(product: &Product, largest_tile: usize, parallelism: usize) -> Tiling {
        let target = product.elemental.k.target();
        let bytes = product.ty.byte_size().max(4);
        let of_side = |side: usize| {
            let tile = product.extents.map(|extent| extent.next_power_of_two().clamp(8, side));
            let mut block = tile.map(|side| (side / 16).clamp(2, 8));
            while tile[0] / block[0] * (tile[1] / block[1]) > target.limits.workgroup_size as usize {
                block[usize::from(block[1] < block[0])] *= 2;
            }
            Tiling { tile, block, depth: if bytes > 8 || product.depth <= 8 { 8 } else { 16 } }
        };
        let suits = |tiling: &Tiling| {
            let shared = (tiling.tile[0] + tiling.tile[1] + 2 * VECTOR) * tiling.depth * bytes;
            let busy = tiling.workgroups(product) * tiling.threads() >= parallelism / 4;
            busy && shared <= target.limits.shared_memory_bytes as usize
                && tiling.block[0] * tiling.block[1] * bytes <= 256
        };
        let sides = [128, 64].into_iter().filter(|&side| side <= largest_tile);
        sides.map(of_side).find(suits).unwrap_or_else(|| of_side(32))
    }

    pub(super) fn team(&self) -> [usize; 2] {
        [0, 1].map(|side| self.tile[side] / self.block[side])
    }

    pub(super) fn threads(&self) -> usize {
        self.team()[0] * self.team()[1]
    }

    fn grid(&self, product: &Product) -> [usize; 3] {
        [product.batches, product.extents[0].div_ceil(self.tile[0]), product.extents[1].div_ceil(self.tile[1])]
    }

    fn workgroups(&self, product: &Product) -> usize {
        self.grid(product).iter().product()
    }

    /// The rows or columns of the tile that are an invocation's: short runs, interleaved with its neighbours'.
    pub(super) fn owned(&self, side: usize, thread: &Index) -> Vec<Index> {
        let (run, member) = (self.block[side].min(VECTOR), &thread.delinearize(&self.team())[side]);
        (0..self.block[side]).map(|at| (member + at / run * self.team()[side]) * run + at % run).collect()
    }

    /// An invocation's block of the tile at `origin`.
    pub(super) fn multiply<'k>(self, matrices: [&Matrix<'_, 'k>; 2], origin: &[Index; 2], thread: &Index) -> Sums<'k> {
        let slabs = [0, 1].map(|side| {
            Slab::new(matrices[side], [self.tile[side], self.depth], origin[side].clone(), thread, self.threads())
        });
        let (owned, zeros) = ([0, 1].map(|side| self.owned(side, thread)), vec![matrices[0].zero(); self.block[1]]);
        let factors = |_: &Index, step: &Index| [0, 1].map(|side| slabs[side].panel.load(&owned[side], step));
        self.accumulate(&slabs, &0.into(), matrices[0].extents[1], vec![zeros; self.block[0]], factors)
    }

    /// Takes `slabs` over `length` of their depth from `first` on. At each step it adds the outer product of what
    /// `factors` gives for the step's place in that length, and in the slabs.
    pub(super) fn accumulate<'k>(
        self,
        slabs: &[Slab<'_, 'k>],
        first: &Index,
        length: usize,
        sums: Sums<'k>,
        factors: impl Fn(&Index, &Index) -> [Vec<Element<'k>>; 2],
    ) -> Sums<'k> {
        Slab::sweep(slabs, first, length, sums, |done, sums| {
            slabs[0].matrix.elemental.k.fold(self.depth / 8, sums, |eighth, sums| {
                (0..8).map(|step| &eighth * 8 + step).fold(sums, |sums, step| {
                    let [left, right] = factors(&(&done + &step), &step);
                    super::outer_product(sums, &left, &right)
                })
            })
        })
    }
}

pub(super) fn emit(product: &Product, largest_tile: usize, parallelism: usize) {
    let (k, tiling) = (product.elemental.k, Tiling::choose(product, largest_tile, parallelism));
    let threads = Threads { count: tiling.threads(), in_subgroups: false };
    k.launch(tiling.workgroups(product), threads, |workgroup, thread| {
        let place = workgroup.delinearize(&tiling.grid(product));
        let (batch, origin) = (&place[0], [0, 1].map(|side| &place[1 + side] * tiling.tile[side]));
        let sums = tiling.multiply([&product.matrix(0, batch), &product.matrix(1, batch)], &origin, &thread);
        let width = run_length(product.extents[1], tiling.block[1].min(VECTOR));
        for (row, sums) in tiling.owned(0, &thread).iter().zip(sums) {
            for (column, sums) in tiling.owned(1, &thread).iter().step_by(width).zip(sums.chunks(width)) {
                product.write(batch, &(&origin[0] + row), &(&origin[1] + column), sums);
            }
        }
    });
}

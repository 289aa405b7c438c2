//! The schedule for matrix hardware: slabs of narrow factors in shared memory, and sums in cooperative matrices.

use xlava_kernel::{Element, Index, MatrixOrder, MatrixRole, Threads, Value};
use xlava_shape::ElementType;
use xlava_target::{MatrixInput, MatrixUnit};

use super::Product;
use super::slab::{Panel, Slab};
use crate::analysis::count;
use crate::codegen::walk::Walk;
use crate::schedule::{VECTOR, run_length};

/// The subgroups of a workgroup, down and across its tile.
const TEAM: [usize; 2] = [2, 2];
/// The words in each line of a slab.
const WORDS: usize = 16;

pub(super) struct Layout {
    unit: MatrixUnit,
    lanes: usize,
    /// The factors in a word.
    each: usize,
    /// The matrices of sums that a subgroup has, along each side.
    block: usize,
}

impl Layout {
    pub(super) fn choose(product: &Product, largest_tile: usize, parallelism: usize) -> Option<Layout> {
        let (target, body) = (product.elemental.k.target(), product.elemental.body);
        let types = [0, 1].map(|side| body[product.gemm.reduction.instruction.operands[side]].array().element_type());
        let (input, each) = match (types, product.ty) {
            ([ElementType::F16, ElementType::F16], ElementType::F32) => (MatrixInput::F16, 2),
            ([ElementType::S8, ElementType::S8], ElementType::S32) => (MatrixInput::S8, 4),
            _ => return None,
        };
        let (unit, lanes) = (target.features.matrices.best(input)?, target.limits.subgroup_size? as usize);
        let suits = |layout: &Layout| {
            let [rows, columns] = layout.tile();
            let words =
                (rows + columns) * (WORDS + VECTOR) + count(&TEAM) * layout.side(0) * (columns / TEAM[1] + VECTOR);
            let is_busy = count(&layout.grid(product)) * layout.threads() >= parallelism / 8;
            let is_worth_it = layout.block == 2 || (is_busy && rows.max(columns) <= largest_tile);
            is_worth_it
                && 4 * words <= target.limits.shared_memory_bytes as usize
                && layout.threads() <= target.limits.workgroup_size as usize
        };
        [4, 2].into_iter().map(|block| Layout { unit, lanes, each, block }).find(suits)
    }

    /// The rows, columns or depth of one cooperative product.
    fn side(&self, axis: usize) -> usize {
        self.unit.size[axis] as usize
    }

    fn tile(&self) -> [usize; 2] {
        [0, 1].map(|side| TEAM[side] * self.block * self.side(side))
    }

    fn threads(&self) -> usize {
        count(&TEAM) * self.lanes
    }

    fn grid(&self, product: &Product) -> [usize; 3] {
        [product.batches, product.extents[0].div_ceil(self.tile()[0]), product.extents[1].div_ceil(self.tile()[1])]
    }

    pub(super) fn emit<'k>(&self, product: &Product<'_, 'k>) {
        let (k, tile, grid) = (product.elemental.k, self.tile(), self.grid(product));
        k.launch(count(&grid), Threads { count: self.threads(), in_subgroups: true }, |workgroup, thread| {
            let (place, member) = (workgroup.delinearize(&grid), (&thread / self.lanes).delinearize(&TEAM));
            let origin = [0, 1].map(|side| &place[1 + side] * tile[side]);
            let own = |side: usize, number: usize| (&member[side] * self.block + number) * self.side(side);
            let matrices = [0, 1].map(|side| product.matrix(side, &place[0]).packed(self.each));
            let slabs = [0, 1].map(|side| {
                Slab::new(&matrices[side], [tile[side], WORDS], origin[side].clone(), &thread, self.threads())
            });

            let add = |sums: Vec<Vec<Value<'k>>>, word: usize| {
                let [left, right] =
                    [(0, MatrixRole::Lhs, MatrixOrder::RowMajor), (1, MatrixRole::Rhs, MatrixOrder::ColumnMajor)].map(
                        |(side, role, order)| {
                            let panel = &slabs[side].panel;
                            let first = |number| panel.position(&own(side, number), &word.into());
                            Vec::from_iter((0..self.block).map(|number| {
                                panel.arrays[0].load_matrix(self.unit, role, order, &first(number), panel.strides[0])
                            }))
                        },
                    );
                let row = |(sums, left): (Vec<Value<'k>>, _)| {
                    sums.into_iter().zip(&right).map(|(sum, &right)| sum.add_product(left, right)).collect()
                };
                sums.into_iter().zip(left).map(row).collect()
            };
            let zeros = vec![vec![k.zero_matrix(self.unit); self.block]; self.block];
            let sums = Slab::sweep(&slabs, &0.into(), matrices[0].extents[1], zeros, |_, sums| {
                (0..WORDS).step_by(self.side(2) / self.each).fold(sums, add)
            });

            // Which lane has which sum is the driver's secret, so they reach the epilogue through shared memory.
            let size = [self.side(0), self.block * self.side(1)];
            let stage = Panel::new(k, Element::zero(k, product.ty), [count(&TEAM) * size[0], size[1]], 1);
            let (top, width) = (&thread / self.lanes * size[0], run_length(product.extents[1], VECTOR));
            let walk = Walk { extent: count(&size), width, lanes: self.lanes, unroll: 1, in_order: false };
            for (number, row) in sums.into_iter().enumerate() {
                for (column, sums) in (0..).step_by(self.side(1)).zip(row) {
                    stage.arrays[0].store_matrix(&stage.position(&top, &Index::from(column)), stage.strides[0], sums);
                }
                k.barrier();
                walk.fold(k, &(&thread % self.lanes), (), |(), run| {
                    let cell = run.positions[0].delinearize(&size);
                    let load = |offset: usize| stage.load(&[&top + &cell[0]], &(&cell[1] + offset));
                    let sums: Vec<Element> = (0..width).flat_map(load).collect();
                    let (row, column) = (&origin[0] + own(0, number) + &cell[0], &origin[1] + own(1, 0) + &cell[1]);
                    k.when(run.counts, || product.write(&place[0], &row, &column, &sums));
                });
                k.barrier();
            }
        });
    }
}

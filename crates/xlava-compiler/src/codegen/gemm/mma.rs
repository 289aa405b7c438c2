//! Multiplies tiles in shared memory: with fused multiply-adds, or with cooperative matrices.

use xlava_kernel::{Element, Index, Kernel, MatrixRole, Value};
use xlava_shape::ElementType;
use xlava_target::MatrixUnit;

use super::stage::SharedTile;
use crate::codegen::walk::Walk;
use crate::schedule::run_length;
use crate::schedule::tiling::{GemmConfig, Mma, Tile, unit_size};

/// The terms that are written out in the body of a loop along K.
const FMA_UNROLL: usize = 8;
/// A K tile that is no more matrices deep than this needs no loop.
const MOST_UNROLLED_MATRICES: usize = 2;

/// Accumulators, by row and column.
pub(crate) type Accumulators<T> = Vec<Vec<T>>;

/// Applies `update` to each accumulator, with its row's element of `lhs` and its column's of `rhs`.
pub(crate) fn outer_product<T: Copy>(
    mut acc: Accumulators<T>,
    lhs: &[T],
    rhs: &[T],
    update: impl Fn(T, T, T) -> T,
) -> Accumulators<T> {
    for (row, &left) in acc.iter_mut().zip(lhs) {
        for (sum, &right) in row.iter_mut().zip(rhs) {
            *sum = update(left, right, *sum);
        }
    }
    acc
}

/// One invocation's accumulators. Its rows and columns are short runs, interleaved with its neighbours'.
pub(crate) struct FmaBlock<'k> {
    k: &'k Kernel,
    accumulator: ElementType,
    depth: usize,
    /// Within the tile.
    pub rows: Vec<Index>,
    pub columns: Vec<Index>,
    column_run: usize,
}

impl<'k> FmaBlock<'k> {
    pub(crate) fn new(k: &'k Kernel, config: GemmConfig, thread: &Index) -> Self {
        let Mma::Fma { accumulator, m, n, .. } = config.mma else { unreachable!("the plan has no matrices") };
        let grid = config.grid();
        let place = thread.delinearize(&grid);
        let owned = |axis: usize, count: usize, run: usize| {
            Vec::from_iter((0..count).map(|at| (&place[axis] + at / run * grid[axis]) * run + at % run))
        };
        let column_run = config.rhs_layout().vector;
        let (rows, columns) = (owned(0, m, config.lhs_layout().vector), owned(1, n, column_run));
        FmaBlock { k, accumulator, depth: config.tile.k, rows, columns, column_run }
    }

    pub(crate) fn zeros(&self) -> Accumulators<Element<'k>> {
        vec![vec![Element::zero(self.k, self.accumulator); self.columns.len()]; self.rows.len()]
    }

    pub(crate) fn multiply(
        &self,
        acc: Accumulators<Element<'k>>,
        lhs: &SharedTile<'k>,
        rhs: &SharedTile<'k>,
    ) -> Accumulators<Element<'k>> {
        let factors = |tile: &SharedTile<'k>, owned: &[Index], step: &Index| {
            let vectors = owned.iter().step_by(tile.layout.vector).flat_map(|first| tile.load(first, step));
            Vec::from_iter(vectors.map(|factor| factor.convert(self.accumulator)))
        };
        let unroll = run_length(self.depth, FMA_UNROLL);
        self.k.fold(self.depth / unroll, acc, |round, mut acc| {
            for step in (0..unroll).map(|step| &round * unroll + step) {
                let (lhs, rhs) = (factors(lhs, &self.rows, &step), factors(rhs, &self.columns, &step));
                acc = outer_product(acc, &lhs, &rhs, Element::mul_add);
            }
            acc
        })
    }

    /// Calls `visit` with each run of results, and its row and first column within the tile.
    pub(crate) fn drain(&self, acc: Accumulators<Element<'k>>, visit: impl Fn(&Index, &Index, &[Element<'k>])) {
        for (row, results) in self.rows.iter().zip(acc) {
            for (column, run) in self.columns.iter().step_by(self.column_run).zip(results.chunks(self.column_run)) {
                visit(row, column, run);
            }
        }
    }
}

/// One subgroup's cooperative matrices, which form a rectangle of the tile.
pub(crate) struct MatrixBlock<'k> {
    k: &'k Kernel,
    config: GemmConfig,
    pub unit: MatrixUnit,
    pub size: Tile,
    lanes: usize,
    pub subgroup: Index,
    pub lane: Index,
    /// Where each row and column of matrices begins within the tile.
    pub rows: Vec<Index>,
    columns: Vec<Index>,
}

impl<'k> MatrixBlock<'k> {
    pub(crate) fn new(k: &'k Kernel, config: GemmConfig, thread: &Index) -> Self {
        let Mma::Matrix { unit, lanes, m, n } = config.mma else { unreachable!("the plan has matrices") };
        let (size, subgroup) = (unit_size(unit), thread / lanes);
        let place = subgroup.delinearize(&config.grid());
        let rows = Vec::from_iter((0..m).map(|row| (&place[0] * m + row) * size.m));
        let columns = Vec::from_iter((0..n).map(|column| (&place[1] * n + column) * size.n));
        MatrixBlock { k, config, unit, size, lanes, subgroup, lane: thread % lanes, rows, columns }
    }

    pub(crate) fn zeros(&self) -> Accumulators<Value<'k>> {
        vec![vec![self.k.zero_matrix(self.unit); self.columns.len()]; self.rows.len()]
    }

    /// The left factors of each row of matrices, from `first_k` on.
    pub(crate) fn lhs(&self, tile: &SharedTile<'k>, first_k: &Index) -> Vec<Value<'k>> {
        self.rows.iter().map(|row| tile.load_matrix(self.unit, MatrixRole::Lhs, row, first_k)).collect()
    }

    /// Adds the products of `lhs` and the matrices of `rhs` from `first_k` on.
    pub(crate) fn step(
        &self,
        mut acc: Accumulators<Value<'k>>,
        lhs: &[Value<'k>],
        rhs: &SharedTile<'k>,
        first_k: &Index,
    ) -> Accumulators<Value<'k>> {
        for (number, column) in self.columns.iter().enumerate() {
            let right = rhs.load_matrix(self.unit, MatrixRole::Rhs, column, first_k);
            for (row, &left) in acc.iter_mut().zip(lhs) {
                row[number] = row[number].add_product(left, right);
            }
        }
        acc
    }

    pub(crate) fn multiply(
        &self,
        acc: Accumulators<Value<'k>>,
        lhs: &SharedTile<'k>,
        rhs: &SharedTile<'k>,
    ) -> Accumulators<Value<'k>> {
        let steps = self.config.tile.k / self.size.k;
        let unroll = if steps <= MOST_UNROLLED_MATRICES { steps } else { 1 };
        self.k.fold(steps / unroll, acc, |round, mut acc| {
            for first_k in (0..unroll).map(|step| (&round * unroll + step) * self.size.k) {
                acc = self.step(acc, &self.lhs(lhs, &first_k), rhs, &first_k);
            }
            acc
        })
    }

    /// Calls `visit` with each run of results, and its row and first column within the tile.
    ///
    /// Which lane has which result is the driver's secret, so they pass through the array that begins with `buffer`.
    pub(super) fn drain(
        &self,
        acc: Accumulators<Value<'k>>,
        buffer: &SharedTile<'k>,
        visit: impl Fn(&Index, &Index, &[Element<'k>]),
    ) {
        let layout = self.config.staging_layout(self.unit, self.columns.len() * self.size.n);
        let staging = buffer.alias(layout, &self.subgroup * layout.length());
        let walk = Walk {
            extent: layout.free * layout.k,
            width: layout.vector,
            lanes: self.lanes,
            unroll: 1,
            in_order: false,
        };
        for (first_row, matrices) in self.rows.iter().zip(acc) {
            for (number, matrix) in matrices.into_iter().enumerate() {
                staging.store_matrix(number * self.size.n, matrix);
            }
            self.k.subgroup_barrier();
            walk.fold(self.k, &self.lane, (), |(), run| {
                let (row, column) = (&run.positions[0] / layout.k, &run.positions[0] % layout.k);
                let results = staging.load(&row, &column);
                self.k.when(run.counts, || visit(&(first_row + &row), &(&self.columns[0] + &column), &results));
            });
            self.k.subgroup_barrier();
        }
    }
}

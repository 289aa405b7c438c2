//! Attention's products on cooperative matrices.
//!
//! Each subgroup has one row of matrices, and keeps its queries in registers. Which lane has which element of a matrix
//! is the driver's secret, so scores, weights and scales pass through a part of shared memory that is the subgroup's
//! own. There each lane takes some neighbouring columns of one row.

use xlava_hlo::InstructionId;
use xlava_kernel::{Element, Index, MatrixRole, Value, math};

use super::{Engine, Task};
use crate::analysis::Axis;
use crate::codegen::gemm::loader::Loader;
use crate::codegen::gemm::mma::{Accumulators, MatrixBlock};
use crate::codegen::gemm::stage::SharedTile;
use crate::codegen::lanes::Team;
use crate::codegen::walk::Run;
use crate::schedule::attention::AttentionTiles;

pub(super) struct MatrixEngine<'a, 'k> {
    task: &'a Task<'a, 'k>,
    scores: MatrixBlock<'k>,
    sums: MatrixBlock<'k>,
    team: Team,
    /// This lane's row among the subgroup's, and its place among the lanes that share that.
    row: Index,
    member: Index,
    query: Vec<Run<'k>>,
    /// For each product, a matrix of queries for each step along the depth.
    query_matrices: Vec<Vec<Value<'k>>>,
    key_tile: SharedTile<'k>,
    value_tile: SharedTile<'k>,
    /// The subgroup's own. The other two overlap its scores.
    score_tile: SharedTile<'k>,
    weight_tile: SharedTile<'k>,
    scale_tile: SharedTile<'k>,
}

impl<'a, 'k> MatrixEngine<'a, 'k> {
    /// Loads the queries.
    pub(super) fn new(task: &'a Task<'a, 'k>, tiles: AttentionTiles) -> Self {
        let k = task.k;
        let scores = MatrixBlock::new(k, tiles.scores, &task.thread);
        let buffer = SharedTile::new(k, tiles.queries, tiles.buffer_length());
        let first_query = &task.query_tile * task.tile.m;
        let mut query_matrices = Vec::new();
        for product in &task.attention.products {
            load(task, product.queries, Axis::Free, &buffer, &first_query, &0.into());
            k.barrier();
            let steps = (0..tiles.queries.k).step_by(scores.size.k);
            query_matrices.push(steps.flat_map(|first_k| scores.lhs(&buffer, &first_k.into())).collect());
            k.barrier();
        }

        let (keys, values) = (tiles.scores.rhs_layout(), tiles.values.rhs_layout());
        let [score_layout, weight_layout, scale_layout] = tiles.subgroup_layouts(scores.unit);
        let own = &scores.subgroup * tiles.subgroup_length(scores.unit) + keys.length() + values.length();
        let lanes = task.threads / task.tile.m;
        let row = &scores.lane / lanes;
        MatrixEngine {
            task,
            team: Team { lanes, spacing: 1, threads: task.threads },
            member: &scores.lane % lanes,
            query: task.positions(&first_query, &[&scores.rows[0] + &row], task.attention.size.queries),
            row,
            query_matrices,
            key_tile: buffer.alias(keys, 0),
            value_tile: buffer.alias(values, keys.length()),
            score_tile: buffer.alias(score_layout, &own),
            weight_tile: buffer.alias(weight_layout, &own),
            scale_tile: buffer.alias(scale_layout, own + weight_layout.length()),
            sums: MatrixBlock::new(k, tiles.values, &task.thread),
            scores,
        }
    }

    /// The first of this lane's columns in one of the subgroup's tiles, and their number.
    fn columns(&self, tile: &SharedTile) -> (Index, usize) {
        let count = tile.layout.k / self.team.lanes;
        (&self.member * count, count)
    }

    /// This lane's elements of some accumulators that stand side by side, as wide as a tile of keys.
    fn elements_of(&self, matrices: &[Value<'k>]) -> Vec<Element<'k>> {
        let (k, tile) = (self.task.k, &self.score_tile);
        for (number, &matrix) in matrices.iter().enumerate() {
            tile.store_matrix(number * self.scores.size.n, matrix);
        }
        k.subgroup_barrier();
        let (first, count) = self.columns(tile);
        let vectors = (0..count).step_by(tile.layout.vector);
        let elements = vectors.flat_map(|offset| tile.load(&self.row, &(&first + offset))).collect();
        k.subgroup_barrier();
        elements
    }

    /// Stores this lane's columns of one of the subgroup's tiles.
    fn store(&self, tile: &SharedTile<'k>, value_of: impl Fn(usize) -> Value<'k>) {
        let (first, count) = self.columns(tile);
        let element = |column: usize| Element::from_value(value_of(column)).convert(tile.layout.element);
        for offset in (0..count).step_by(tile.layout.vector) {
            let vector = Vec::from_iter((offset..offset + tile.layout.vector).map(element));
            tile.store(&self.row, &(&first + offset), &vector);
        }
    }
}

/// Has the workgroup fill `tile` from an operand.
fn load<'k>(task: &Task<'_, 'k>, id: InstructionId, middle: Axis, tile: &SharedTile<'k>, free: &Index, k: &Index) {
    let operand = task.operand(id, middle, tile.layout.element);
    Loader::new(operand, tile.clone(), free, &task.thread, task.threads).load(k, &0.into());
}

impl<'k> Engine<'k> for MatrixEngine<'_, 'k> {
    type Accumulators = Accumulators<Value<'k>>;

    /// The weights are about to be rounded to 16 bits.
    fn exp(x: Value<'k>) -> Value<'k> {
        math::coarse_exp(x)
    }

    fn queries(&self) -> &[Run<'k>] {
        &self.query
    }

    fn keys(&self, tile: &Index) -> Vec<Run<'k>> {
        let (first, count) = self.columns(&self.score_tile);
        let offsets = Vec::from_iter((0..count).map(|offset| &first + offset));
        self.task.positions(&(tile * self.task.tile.k), &offsets, self.task.attention.size.keys)
    }

    fn origin(&self, tile: &Index) -> [Index; 2] {
        [&self.task.query_tile * self.task.tile.m, tile * self.task.tile.k]
    }

    fn team(&self) -> Team {
        self.team
    }

    fn products(&self, tile: &Index) -> Vec<Vec<Vec<Element<'k>>>> {
        let (task, k) = (self.task, self.task.k);
        let first_key = tile * task.tile.k;
        let mut values = task.attention.values;
        let mut results = Vec::new();
        for (product, queries) in task.attention.products.iter().zip(&self.query_matrices) {
            // The loads are under way while slower subgroups finish with the buffers. The values come with the first keys.
            k.prefetching(
                || k.barrier(),
                |()| {
                    load(task, product.keys, Axis::Free, &self.key_tile, &first_key, &0.into());
                    if let Some(values) = values.take() {
                        load(task, values, Axis::K, &self.value_tile, &task.first_feature, &first_key);
                    }
                },
            );
            k.barrier();
            let mut acc = self.scores.zeros();
            for (step, &query) in queries.iter().enumerate() {
                acc = self.scores.step(acc, &[query], &self.key_tile, &(step * self.scores.size.k).into());
            }
            results.push(vec![self.elements_of(&acc[0])]);
        }
        results
    }

    fn zeros(&self) -> Self::Accumulators {
        if self.task.attention.values.is_some() { self.sums.zeros() } else { Vec::new() }
    }

    fn accumulate(
        &self,
        mut acc: Self::Accumulators,
        scales: Option<&[Value<'k>]>,
        weights: &[Vec<Value<'k>>],
        _: &Index,
    ) -> Self::Accumulators {
        let (unit, origin) = (self.sums.unit, Index::from(0));
        self.store(&self.weight_tile, |key| weights[0][key]);
        if let Some(scales) = scales {
            self.store(&self.scale_tile, |_| scales[0]);
        }
        self.task.k.subgroup_barrier();
        if scales.is_some() {
            let scale = self.scale_tile.load_matrix(unit, MatrixRole::Accumulator, &origin, &origin);
            acc[0].iter_mut().for_each(|sums| *sums = *sums * scale);
        }
        for first_key in (0..self.task.tile.k).step_by(self.sums.size.k).map(Index::from) {
            let weights = self.weight_tile.load_matrix(unit, MatrixRole::Lhs, &origin, &first_key);
            acc = self.sums.step(acc, &[weights], &self.value_tile, &first_key);
        }
        acc
    }

    fn drain(&self, acc: Self::Accumulators, visit: impl Fn(usize, &Index, &[Element<'k>])) {
        let (width, (first, _)) = (self.task.tile.k, self.columns(&self.score_tile));
        self.task.k.subgroup_barrier();
        for (number, matrices) in acc[0].chunks(width / self.sums.size.n).enumerate() {
            visit(0, &(&first + number * width), &self.elements_of(matrices));
        }
    }
}

//! Attention's products on a GPU without cooperative matrices. The queries and a tile's weights stay in shared
//! memory, and keys and values pass through it as in a GEMM.

use xlava_kernel::{Element, Index, Value};
use xlava_shape::ElementType;

use super::{Engine, Task};
use crate::analysis::Axis;
use crate::codegen::gemm::loader::{Loader, mainloop};
use crate::codegen::gemm::mma::{Accumulators, FmaBlock};
use crate::codegen::gemm::stage::SharedTile;
use crate::codegen::lanes::Team;
use crate::codegen::walk::Run;
use crate::schedule::attention::AttentionTiles;

pub(super) struct FmaEngine<'a, 'k> {
    task: &'a Task<'a, 'k>,
    tiles: AttentionTiles,
    /// The two have the same rows.
    scores: FmaBlock<'k>,
    sums: FmaBlock<'k>,
    queries: Vec<Run<'k>>,
    /// For each product.
    query_tiles: Vec<SharedTile<'k>>,
    /// Values take turns in it with the keys.
    key_tile: SharedTile<'k>,
}

impl<'a, 'k> FmaEngine<'a, 'k> {
    /// Loads the queries. The first barrier of the first product makes them visible.
    pub(super) fn new(task: &'a Task<'a, 'k>, tiles: AttentionTiles) -> Self {
        let first_query = &task.query_tile * task.tile.m;
        let mut query_tiles = Vec::new();
        for product in &task.attention.products {
            let tile = SharedTile::new(task.k, tiles.queries, tiles.queries.length());
            let operand = task.operand(product.queries, Axis::Free, tiles.queries.element);
            Loader::new(operand, tile.clone(), &first_query, &task.thread, task.threads).load(&0.into(), &0.into());
            query_tiles.push(tile);
        }
        let scores = FmaBlock::new(task.k, tiles.scores, &task.thread);
        FmaEngine {
            task,
            tiles,
            queries: task.positions(&first_query, &scores.rows, task.attention.size.queries),
            scores,
            sums: FmaBlock::new(task.k, tiles.values, &task.thread),
            query_tiles,
            key_tile: SharedTile::new(task.k, tiles.scores.rhs_layout(), tiles.buffer_length()),
        }
    }

    /// Puts a tile's weights in shared memory, for the whole team to read after the next barrier.
    fn share(&self, weights: &[Vec<Value<'k>>]) -> SharedTile<'k> {
        let layout = self.tiles.weights();
        let tile = SharedTile::new(self.task.k, layout, layout.length());
        for (first_row, rows) in self.scores.rows.iter().step_by(layout.vector).zip(weights.chunks(layout.vector)) {
            for (number, key) in self.scores.columns.iter().enumerate() {
                tile.store(first_row, key, &Vec::from_iter(rows.iter().map(|row| Element::from_value(row[number]))));
            }
        }
        tile
    }
}

impl<'k> Engine<'k> for FmaEngine<'_, 'k> {
    type Accumulators = Accumulators<Element<'k>>;

    fn queries(&self) -> &[Run<'k>] {
        &self.queries
    }

    fn keys(&self, tile: &Index) -> Vec<Run<'k>> {
        self.task.positions(&(tile * self.task.tile.k), &self.scores.columns, self.task.attention.size.keys)
    }

    fn origin(&self, tile: &Index) -> [Index; 2] {
        [&self.task.query_tile * self.task.tile.m, tile * self.task.tile.k]
    }

    fn team(&self) -> Team {
        Team { lanes: self.tiles.scores.grid()[1], spacing: 1, threads: self.task.threads }
    }

    fn products(&self, tile: &Index) -> Vec<Self::Accumulators> {
        let task = self.task;
        let mut results = Vec::new();
        for (product, queries) in task.attention.products.iter().zip(&self.query_tiles) {
            let keys = task.operand(product.keys, Axis::Free, ElementType::F32);
            let depth = keys.matrix.k;
            let loader = Loader::new(keys, self.key_tile.clone(), &(tile * task.tile.k), &task.thread, task.threads);
            results.push(mainloop(&[loader], 1, &0.into(), depth, self.scores.zeros(), |acc, offset, keys| {
                self.scores.multiply(acc, &queries.starting_at(offset), &keys[0])
            }));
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
        tile: &Index,
    ) -> Self::Accumulators {
        let task = self.task;
        let weights = self.share(weights);
        for (sums, &scale) in acc.iter_mut().zip(scales.unwrap_or_default()) {
            sums.iter_mut().for_each(|sum| *sum = *sum * Element::from_value(scale));
        }
        let values = task.operand(task.attention.values.expect("there are values"), Axis::K, ElementType::F32);
        let value_tile = self.key_tile.alias(self.tiles.values.rhs_layout(), 0);
        let loader = Loader::new(values, value_tile, &task.first_feature, &task.thread, task.threads);
        mainloop(&[loader], 1, &(tile * task.tile.k), task.tile.k, acc, |acc, offset, values| {
            self.sums.multiply(acc, &weights.starting_at(offset), &values[0])
        })
    }

    fn drain(&self, acc: Self::Accumulators, visit: impl Fn(usize, &Index, &[Element<'k>])) {
        self.sums.drain(acc, |row, feature, sums| {
            let number = self.sums.rows.iter().position(|own| own == row).expect("it is one of the block's rows");
            visit(number, feature, sums);
        });
    }
}

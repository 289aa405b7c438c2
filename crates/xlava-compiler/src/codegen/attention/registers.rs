//! Attention's products on a software driver. Each lane has queries of its own, so the softmax needs no other lane,
//! and keys and values are the same for all.

use xlava_kernel::{Element, Index, Value};
use xlava_shape::ElementType;

use super::{Engine, Task};
use crate::analysis::{Axis, Factors};
use crate::codegen::gemm::mma::Accumulators;
use crate::codegen::gemm::registers::Multiplier;
use crate::codegen::lanes::Team;
use crate::codegen::walk::{Block, Run};
use crate::schedule::gemm::RegisterLoop;
use crate::schedule::{VECTOR, run_length};

/// The features whose sums take in a whole tile of keys together, and so stay in registers meanwhile.
const FEATURES_AT_ONCE: usize = 4;

pub(super) struct RegisterEngine<'a, 'k> {
    task: &'a Task<'a, 'k>,
    multiplier: Multiplier<'k>,
    query_block: Block,
    queries: Vec<Run<'k>>,
}

impl<'a, 'k> RegisterEngine<'a, 'k> {
    pub(super) fn new(task: &'a Task<'a, 'k>, plan: RegisterLoop) -> Self {
        let query_block = Block::new(&task.query_tile, task.tile.m, task.attention.size.queries, 1);
        let offsets = (0..task.tile.m).step_by(task.threads).map(|first| &task.thread + first);
        let queries = offsets.map(|offset| query_block.run(task.k, offset, 1)).collect();
        RegisterEngine {
            task,
            multiplier: Multiplier { k: task.k, plan, lane: task.thread.clone() },
            query_block,
            queries,
        }
    }

    fn key_block(&self, tile: &Index) -> Block {
        Block::new(tile, self.task.tile.k, self.task.attention.size.keys, 1)
    }
}

impl<'k> Engine<'k> for RegisterEngine<'_, 'k> {
    /// By feature and query.
    type Accumulators = Accumulators<Element<'k>>;

    fn queries(&self) -> &[Run<'k>] {
        &self.queries
    }

    fn keys(&self, tile: &Index) -> Vec<Run<'k>> {
        (0..self.task.tile.k).map(|key| self.key_block(tile).run(self.task.k, key, 1)).collect()
    }

    fn origin(&self, tile: &Index) -> [Index; 2] {
        [self.query_block.start.clone(), self.key_block(tile).start]
    }

    fn team(&self) -> Team {
        Team { lanes: 1, spacing: 1, threads: self.task.threads }
    }

    fn products(&self, tile: &Index) -> Vec<Vec<Vec<Element<'k>>>> {
        let product = |factors: &Factors| {
            let [keys, queries] =
                [factors.keys, factors.queries].map(|id| self.task.operand(id, Axis::Free, ElementType::F32));
            let by_key = self.multiplier.multiply(&keys, &self.keys(tile), &queries, &self.queries);
            Vec::from_iter((0..self.queries.len()).map(|query| by_key.iter().map(|results| results[query]).collect()))
        };
        self.task.attention.products.iter().map(product).collect()
    }

    fn zeros(&self) -> Self::Accumulators {
        let features = self.task.tile.n.min(self.task.attention.size.features);
        vec![vec![Element::zero(self.task.k, ElementType::F32); self.queries.len()]; features]
    }

    fn accumulate(
        &self,
        acc: Self::Accumulators,
        scales: Option<&[Value<'k>]>,
        weights: &[Vec<Value<'k>>],
        tile: &Index,
    ) -> Self::Accumulators {
        let task = self.task;
        let values = task.operand(task.attention.values.expect("there are values"), Axis::K, ElementType::F32);
        let weights_of = |key: usize| weights.iter().map(|weights| Element::from_value(weights[key])).collect();
        let mut updated = Vec::new();
        for (number, sums) in acc.chunks(FEATURES_AT_ONCE).enumerate() {
            let mut sums = sums.to_vec();
            for (sum, &scale) in sums.iter_mut().flat_map(|sums| sums.iter_mut().zip(scales.unwrap_or_default())) {
                *sum = *sum * Element::from_value(scale);
            }
            let (first, count) = (&task.first_feature + number * FEATURES_AT_ONCE, sums.len());
            // A key that does not count has no weight, but its value might be infinite.
            let values_of = |key: Index| {
                let key = self.key_block(tile).run(task.k, key, 1);
                let value = |offset| values.factor(&(&first + offset).within(values.matrix.free), &key.positions[0]);
                (0..count).map(|offset| key.counts.select(value(offset), values.zero())).collect()
            };
            updated.extend(self.multiplier.add_products(sums, task.tile.k, values_of, weights_of));
        }
        updated
    }

    fn drain(&self, acc: Self::Accumulators, visit: impl Fn(usize, &Index, &[Element<'k>])) {
        let vector = run_length(acc.len(), VECTOR);
        for query in 0..self.queries.len() {
            let runs = Vec::from_iter(acc.chunks(vector).map(|sums| Vec::from_iter(sums.iter().map(|it| it[query]))));
            self.task.k.repeat_over(&runs, |number, sums| visit(query, &(number * vector), &sums));
        }
    }
}

//! Attention that never stores its scores.
//!
//! A query goes through the keys a tile at a time. Its weights are taken against the highest score so far, and what it
//! has summed is scaled down whenever that rises. The division by the sum of the weights comes last.

use xlava_kernel::{Element, Index, Kernel, Threads, Type, Value, math};
use xlava_shape::ElementType;

use super::shared::Tiling;
use super::slab::{Panel, Slab};
use super::{Matrix, Product, Sums, registers};
use crate::analysis::{Attention, Side, count};
use crate::codegen::walk::Block;
use crate::schedule::gemm::{GemmPlan, RegisterLoop};
use crate::schedule::{VECTOR, run_length};

/// The sums that a lane of the software schedule keeps, over all its queries.
const SUMS_PER_LANE: usize = 128;
/// The features whose sums take in a whole tile of keys together, and so stay in registers meanwhile.
const FEATURES_AT_ONCE: usize = 4;

struct Emitter<'a, 'k> {
    k: &'k Kernel,
    product: &'a Product<'a, 'k>,
    attention: &'a Attention<'k>,
    /// The side of `product` that has the queries.
    side: usize,
}

/// The highest score of a query so far, and the sum of the weights that this invocation has taken for it.
type Totals<'k> = [Value<'k>; 2];

pub(super) fn emit<'k>(product: &Product<'_, 'k>, attention: &Attention<'k>) {
    let side = usize::from(product.gemm.rows_from != attention.weights);
    let emitter = Emitter { k: product.elemental.k, product, attention, side };
    match *product.plan {
        GemmPlan::Registers { mainloop, .. } => emitter.through_registers(mainloop),
        GemmPlan::Shared { parallelism, .. } => emitter.through_shared_memory(parallelism),
    }
}

/// A NaN may be passed over, because its weight spoils the sums anyway.
fn highest<'k>(scores: impl IntoIterator<Item = Value<'k>>) -> Value<'k> {
    scores.into_iter().reduce(|high, score| score.gt(high).select(score, high)).expect("there is a score")
}

/// Takes in a query's `scores`, whose tile brings its highest to `high`. Gives their weights, and the scale for its sums.
fn weigh<'k>(totals: &mut Totals<'k>, high: Value<'k>, scores: &[Value<'k>]) -> (Vec<Element<'k>>, Element<'k>) {
    // While every key is masked out, the weights must be zero rather than NaN.
    let base = high.eq(f64::NEG_INFINITY).select(high.like(0), high);
    let (scale, weights) =
        (math::exp(totals[0] - base), Vec::from_iter(scores.iter().map(|&score| math::exp(score - base))));
    *totals = [high, weights.iter().fold(totals[1] * scale, |sum, &weight| sum + weight)];
    (weights.into_iter().map(Element::from_value).collect(), Element::from_value(scale))
}

impl<'k> Emitter<'_, 'k> {
    /// The numbers of queries, keys and features.
    fn extents(&self) -> [usize; 3] {
        [self.product.extents[self.side], self.product.depth, self.product.extents[1 - self.side]]
    }

    fn start(&self, queries: usize) -> Vec<Totals<'k>> {
        vec![[f64::NEG_INFINITY, 0.0].map(|number| self.k.constant(Type::F32, number)); queries]
    }

    /// The queries and the keys of a batch.
    fn matrices<'s>(&'s self, batch: &'s Index) -> [Matrix<'s, 'k>; 2] {
        [0, 1].map(|axis| {
            let (inner, side) =
                (self.attention.inner(), [self.attention.queries, self.attention.queries.other()][axis]);
            let extents = [self.extents()[axis], count(&inner.depth)];
            let read = move |free: &Index, depth: &Index| {
                let mut at = [batch.clone(), 0.into(), 0.into()];
                at[1 + axis] = free.clone();
                let cell = self.attention.cell(&at);
                inner.read(
                    side,
                    &cell[0],
                    &cell[if side == Side::Lhs { 1 } else { 2 }],
                    &depth.delinearize(&inner.depth),
                )
            };
            Matrix {
                elemental: self.product.elemental,
                ty: ElementType::F32,
                extents,
                packing: None,
                source: crate::analysis::Matrix::new(self.product.elemental.body, extents[0], extents[1], read),
            }
        })
    }

    /// The score that follows from a `sum` of the inner product, or minus infinity if its key does not count.
    fn score(&self, at: [&Index; 3], sum: Element<'k>, counts: Value<'k>) -> Value<'k> {
        let (elemental, inner) = (self.product.elemental, self.attention.product());
        elemental.give(inner, vec![sum.convert(elemental.body[inner].array().element_type())]);
        let score = elemental.get(self.attention.scoring()[0], &self.attention.score(&at.map(Index::clone)));
        let score = score.convert(ElementType::F32).value();
        counts.select(score, score.like(f64::NEG_INFINITY))
    }

    /// Stores a query's results. Its `features` come in whole vectors.
    fn write(&self, batch: &Index, query: &Index, features: &[Index], sums: &[Element<'k>], total: Value<'k>) {
        let results = Vec::from_iter(sums.iter().map(|sum| Element::from_value(sum.value() / total)));
        let width = if self.side == 0 { run_length(self.extents()[2], features.len().min(VECTOR)) } else { 1 };
        for (feature, run) in features.iter().step_by(width).zip(results.chunks(width)) {
            let cell = [query, feature];
            self.product.write(batch, cell[self.side], cell[1 - self.side], run);
        }
    }

    /// Each lane has queries of its own, so the softmax needs no other lane, and keys and values are the same for all.
    fn through_registers(&self, mainloop: RegisterLoop) {
        let (k, [queries, keys, features], threads) = (self.k, self.extents(), mainloop.threads);
        let vectors = (SUMS_PER_LANE / features).min(queries / threads.count).clamp(1, 2);
        let grid = [self.product.batches, queries.div_ceil(vectors * threads.count)];
        k.launch(count(&grid), threads, |workgroup, lane| {
            let (place, tile) = (workgroup.delinearize(&grid), mainloop.unroll);
            let (batch, block) = (&place[0], Block::new(&place[1], vectors * threads.count, queries, 1));
            let own = Vec::from_iter((0..vectors).map(|turn| block.run(k, &lane + turn * threads.count, 1)));
            let ([of_queries, of_keys], values) = (self.matrices(batch), self.product.matrix(1 - self.side, batch));
            let features = Vec::from_iter((0..features).map(Index::from));

            let start = (self.start(vectors), vec![vec![values.zero(); vectors]; features.len()]);
            let (totals, sums) = k.fold(keys.div_ceil(tile), start, |number, (mut totals, sums): (_, Sums)| {
                let block = Block::new(&number, tile, keys, 1);
                let keys = Vec::from_iter((0..tile).map(|key| block.run(k, key, 1)));
                let products = registers::multiply(mainloop, [&of_keys, &of_queries], [&keys, &own], &lane);
                let weigh = |(turn, totals): (usize, &mut Totals<'k>)| {
                    let scores = keys.iter().zip(&products).map(|(key, sums)| {
                        self.score([batch, &own[turn].positions[0], &key.positions[0]], sums[turn], key.counts)
                    });
                    let scores: Vec<_> = scores.collect();
                    weigh(totals, highest(scores.iter().copied().chain([totals[0]])), &scores)
                };
                let (weights, scales): (Vec<_>, Vec<_>) = totals.iter_mut().enumerate().map(weigh).unzip();
                let add = |(sums, features): (&[Vec<Element<'k>>], &[Index])| {
                    let scaled =
                        sums.iter().map(|sums| sums.iter().zip(&scales).map(|(&sum, &scale)| sum * scale).collect());
                    let values = |key: Index| {
                        features.iter().map(|at| values.factor(at, &(&keys[0].positions[0] + &key))).collect()
                    };
                    let weights = |key: usize| weights.iter().map(|weights| weights[key]).collect();
                    registers::add_products(k, mainloop, scaled.collect(), &lane, tile, values, weights)
                };
                (totals, sums.chunks(FEATURES_AT_ONCE).zip(features.chunks(FEATURES_AT_ONCE)).flat_map(add).collect())
            });

            for (turn, (query, [_, total])) in own.iter().zip(totals).enumerate() {
                let sums = Vec::from_iter(sums.iter().map(|sums| sums[turn]));
                k.when(query.counts, || self.write(batch, &query.positions[0], &features, &sums, total));
            }
        });
    }

    /// Two tiled products, with a tile of weights in shared memory between them. Eight invocations share each query.
    fn through_shared_memory(&self, parallelism: usize) {
        let (k, [queries, keys, features]) = (self.k, self.extents());
        let (target, width) = (k.target(), features.next_power_of_two().max(16));
        let is_busy = self.product.batches * queries * 2 >= parallelism / 4;
        let height = if is_busy && queries > 32 && target.limits.shared_memory_bytes >= 32 << 10 { 64 } else { 32 };
        let scoring = Tiling { tile: [height, 32], block: [4, 4], depth: 16 };
        let summing = Tiling { tile: [height, width], block: [4, width / 8], depth: if width > 64 { 8 } else { 16 } };
        let (grid, team) = ([self.product.batches, queries.div_ceil(height)], scoring.team()[1]);
        k.launch(count(&grid), Threads { count: scoring.threads(), in_subgroups: false }, |workgroup, thread| {
            let place = workgroup.delinearize(&grid);
            let (batch, first, rows) = (&place[0], &place[1] * height, scoring.owned(0, &thread));
            let ([of_queries, of_keys], values) = (self.matrices(batch), self.product.matrix(1 - self.side, batch));
            let [weights, parts] =
                [scoring.tile[1], team].map(|steps| Panel::new(k, values.zero(), [height, steps], 0));
            // For each of this invocation's queries, what all who share it have.
            let exchange = |own: Vec<Value<'k>>| {
                rows.iter()
                    .zip(own)
                    .for_each(|(row, part)| parts.store(row, &(&thread % team), Element::from_value(part)));
                k.barrier();
                let all = Vec::from_iter((0..team).map(|member| parts.load(&rows, &member.into())));
                Vec::from_iter((0..rows.len()).map(|row| Vec::from_iter(all.iter().map(|parts| parts[row].value()))))
            };

            let (columns, features) = (scoring.owned(1, &thread), summing.owned(1, &thread));
            let start = (self.start(rows.len()), vec![vec![values.zero(); features.len()]; rows.len()]);
            let (totals, sums) =
                k.fold(keys.div_ceil(scoring.tile[1]), start, |number, (mut totals, mut sums): (_, Sums)| {
                    let origin = [first.clone(), number * scoring.tile[1]];
                    let score_row =
                        |(row, sums): (&Index, Vec<Element<'k>>)| {
                            let query = (&first + row).within(queries);
                            let keyed = columns.iter().map(|column| &origin[1] + column).zip(sums);
                            Vec::from_iter(keyed.map(|(key, sum)| {
                                self.score([batch, &query, &key.within(keys)], sum, k.below(&key, keys))
                            }))
                        };
                    let products = scoring.multiply([&of_queries, &of_keys], &origin, &thread);
                    let scores = Vec::from_iter(rows.iter().zip(products).map(score_row));
                    let highs = exchange(scores.iter().map(|scores| highest(scores.clone())).collect());
                    for (row, highs) in highs.into_iter().enumerate() {
                        let high = highest(highs.into_iter().chain([totals[row][0]]));
                        let (own, scale) = weigh(&mut totals[row], high, &scores[row]);
                        columns.iter().zip(own).for_each(|(column, weight)| weights.store(&rows[row], column, weight));
                        sums[row].iter_mut().for_each(|sum| *sum = *sum * scale);
                    }
                    let slab = [Slab::new(&values, [width, summing.depth], 0.into(), &thread, summing.threads())];
                    let factors =
                        |key: &Index, step: &Index| [weights.load(&rows, key), slab[0].panel.load(&features, step)];
                    (totals, summing.accumulate(&slab, &origin[1], scoring.tile[1], sums, factors))
                });

            let totals = exchange(totals.iter().map(|[_, total]| *total).collect());
            for ((row, sums), parts) in rows.iter().zip(sums).zip(totals) {
                let total = parts.into_iter().reduce(|sum, part| sum + part).expect("a team has members");
                self.write(batch, &(&first + row), &features, &sums, total);
            }
        });
    }
}

//! Flash attention: a tile of queries goes through the keys a tile at a time, and no score is ever stored.
//!
//! This file has the algorithm. How the two products are formed is up to an [`Engine`].

mod fma;
mod matrices;
mod registers;
mod softmax;

use xlava_hlo::InstructionId;
use xlava_kernel::{Bundle, Element, Index, Kernel, Threads, Type, Value, math};
use xlava_shape::ElementType;

use self::softmax::Totals;
use super::elemental::Elemental;
use super::gemm::loader::Operand;
use super::lanes::Team;
use super::walk::Run;
use crate::analysis::{Attention, AttentionOutput, Axis, Epilogue, MASK_BLOCK, Point, count};
use crate::schedule::attention::AttentionPlan;
use crate::schedule::run_length;
use crate::schedule::tiling::{Mma, Tile};

/// Forms a workgroup's products. Each invocation gets the scores of some queries and keys.
trait Engine<'k> {
    /// The weighted sums of the values.
    type Accumulators: Bundle<'k>;

    /// The exponential for weights that go on to [`Engine::accumulate`].
    fn exp(x: Value<'k>) -> Value<'k> {
        math::exp(x)
    }

    /// This invocation's queries.
    fn queries(&self) -> &[Run<'k>];

    /// This invocation's keys in a tile.
    fn keys(&self, tile: &Index) -> Vec<Run<'k>>;

    /// The first query of the workgroup, and the first key of a tile.
    fn origin(&self, tile: &Index) -> [Index; 2];

    /// The invocations that have the same queries.
    fn team(&self) -> Team;

    /// The results of each product for a tile of keys, by query and key.
    fn products(&self, tile: &Index) -> Vec<Vec<Vec<Element<'k>>>>;

    fn zeros(&self) -> Self::Accumulators;

    /// Multiplies each query's sums by its scale, if there are scales, and adds a tile's weighted values.
    fn accumulate(
        &self,
        acc: Self::Accumulators,
        scales: Option<&[Value<'k>]>,
        weights: &[Vec<Value<'k>>],
        tile: &Index,
    ) -> Self::Accumulators;

    /// Calls `visit` with each run of sums, its query's place in [`Engine::queries`], and its first feature.
    fn drain(&self, acc: Self::Accumulators, visit: impl Fn(usize, &Index, &[Element<'k>]));
}

/// One invocation, and the part of the problem that its workgroup has.
struct Task<'a, 'k> {
    k: &'k Kernel,
    elemental: &'a Elemental<'k>,
    attention: &'a Attention<'k>,
    epilogue: &'a Epilogue<'k>,
    /// Queries, features and keys.
    tile: Tile,
    threads: usize,
    thread: Index,
    batch: Index,
    query_tile: Index,
    first_feature: Index,
}

/// What an invocation carries from one tile of keys to the next: the totals of each query, and the weighted sums.
type State<'k, A> = (Vec<Totals<'k>>, A);

pub(super) fn emit(elemental: &Elemental, plan: &AttentionPlan) {
    let (hero, attention) = Attention::find(elemental.body).expect("the plan is for attention");
    let epilogue = Epilogue::of(elemental.body, hero).expect("fusion admits attention only before an epilogue");
    let (k, size) = (elemental.k, attention.size);
    let (threads, tile) = match *plan {
        AttentionPlan::Shared(tiles) => {
            let tile = Tile { m: tiles.scores.tile.m, n: tiles.values.tile.n, k: tiles.scores.tile.n };
            (Threads { count: tiles.scores.threads(), in_subgroups: true }, tile)
        }
        AttentionPlan::Registers { queries_per_lane, features, mainloop } => {
            (mainloop.threads, Tile { m: queries_per_lane * mainloop.threads.count, n: features, k: mainloop.unroll })
        }
    };
    let grid = [size.batch, size.queries.div_ceil(tile.m), size.features.div_ceil(tile.n).max(1)];
    k.launch(count(&grid), threads, |workgroup, thread| {
        let place = workgroup.delinearize(&grid);
        let task = Task {
            k,
            elemental,
            attention: &attention,
            epilogue: &epilogue,
            tile,
            threads: threads.count,
            thread,
            batch: place[0].clone(),
            query_tile: place[1].clone(),
            first_feature: &place[2] * tile.n,
        };
        match *plan {
            AttentionPlan::Shared(tiles) => match tiles.scores.mma {
                Mma::Fma { .. } => task.run(&fma::FmaEngine::new(&task, tiles)),
                Mma::Matrix { .. } => task.run(&matrices::MatrixEngine::new(&task, tiles)),
            },
            AttentionPlan::Registers { mainloop, .. } => task.run(&registers::RegisterEngine::new(&task, mainloop)),
        }
    });
}

impl<'a, 'k> Task<'a, 'k> {
    /// Queries or keys if their middle axis is free, or values if it is K.
    fn operand(&self, id: InstructionId, middle: Axis, element: ElementType) -> Operand<'a, 'k> {
        Operand { elemental: self.elemental, matrix: self.attention.matrix(id, &self.batch, middle), element }
    }

    /// The queries or keys at `offsets` from `first`, out of `extent`.
    fn positions(&self, first: &Index, offsets: &[Index], extent: usize) -> Vec<Run<'k>> {
        let run = |at: Index| Run { positions: vec![at.within(extent)], counts: self.k.below(&at, extent) };
        offsets.iter().map(|offset| run(first + offset)).collect()
    }

    fn run<E: Engine<'k>>(&self, engine: &E) {
        let k = self.k;
        let totals = vec![Totals::new(k); engine.queries().len()];
        let start = (totals, engine.zeros());
        let may_skip = self.is_live(engine, &0.into()).constant_bits().is_none();
        let state = if self.attention.output.has_softmax() && may_skip {
            // Masked scores weigh nothing, unless a query has no others that are far higher. That is rare, and it is
            // known once the live tiles are done. The workgroup then makes a second pass, over the masked tiles.
            let pass = |(state, is_first): (State<'k, E::Accumulators>, Value<'k>)| {
                let state = self.sweep(engine, state, is_first);
                let again = k.branch(is_first, || self.masked_scores_count(engine, &state.0), || k.boolean(false));
                ((state, k.boolean(false)), again)
            };
            k.repeat_while(2, (start, k.boolean(true)), pass).0
        } else {
            self.sweep(engine, start, k.boolean(true))
        };
        self.write(engine, state);
    }

    /// Takes in the tiles of keys that are live, or those that are not.
    fn sweep<E: Engine<'k>>(
        &self,
        engine: &E,
        state: State<'k, E::Accumulators>,
        live: Value<'k>,
    ) -> State<'k, E::Accumulators> {
        self.k.fold(self.attention.size.keys.div_ceil(self.tile.k), state, |tile, state| {
            let is_wanted = self.is_live(engine, &tile).eq(live);
            self.k.branch(is_wanted, || self.take_tile(engine, state.clone(), &tile), || state.clone())
        })
    }

    /// Whether any block of the mask that a tile touches is live. It is the same for the whole workgroup.
    fn is_live(&self, engine: &impl Engine<'k>, tile: &Index) -> Value<'k> {
        let size = self.attention.size;
        let blocks = |first: &Index, length: usize, extent: usize| {
            let offsets = (0..length).step_by(MASK_BLOCK).chain([length - 1]);
            Vec::from_iter(offsets.map(|offset| ((first + offset) / MASK_BLOCK).within(extent.div_ceil(MASK_BLOCK))))
        };
        let [first_query, first_key] = engine.origin(tile);
        let mut any = self.k.boolean(false);
        for queries in blocks(&first_query, self.tile.m, size.queries) {
            for keys in blocks(&first_key, self.tile.k, size.keys) {
                any =
                    any | self.elemental.get(self.attention.live, &[self.batch.clone(), queries.clone(), keys]).value();
            }
        }
        any
    }

    /// Whether a masked score has any weight, for any query of the workgroup.
    fn masked_scores_count(&self, engine: &impl Engine<'k>, totals: &[Totals<'k>]) -> Value<'k> {
        let mut any = self.k.boolean(false);
        for (query, totals) in engine.queries().iter().zip(totals) {
            let masked = self.elemental.get(self.attention.masked, &[self.batch.clone(), query.positions[0].clone()]);
            any = any | totals.would_weigh(masked.value());
        }
        let workgroup = Team { lanes: self.threads, spacing: 1, threads: self.threads };
        workgroup.all_reduce(self.k, &self.thread, any, true, |a, b| a | b)
    }

    fn take_tile<E: Engine<'k>>(
        &self,
        engine: &E,
        (mut totals, acc): State<'k, E::Accumulators>,
        tile: &Index,
    ) -> State<'k, E::Accumulators> {
        let output = self.attention.output;
        let scores = self.scores(engine, tile);
        let acc = if output.has_softmax() {
            let exp = if output.has_values() { E::exp } else { math::exp };
            let (weights, scales) = softmax::weigh(self.k, engine.team(), &self.thread, &mut totals, &scores, exp);
            if output.has_values() { engine.accumulate(acc, Some(&scales), &weights, tile) } else { acc }
        } else if output.has_values() {
            engine.accumulate(acc, None, &scores, tile)
        } else {
            for (totals, scores) in totals.iter_mut().zip(&scores) {
                totals.sum = totals.sum + softmax::sum(scores);
            }
            acc
        };
        (totals, acc)
    }

    /// This invocation's scores in a tile, by query and key. That of a key past the end has no weight.
    fn scores(&self, engine: &impl Engine<'k>, tile: &Index) -> Vec<Vec<Value<'k>>> {
        let (elemental, attention) = (self.elemental, self.attention);
        let (products, keys) = (engine.products(tile), engine.keys(tile));
        let nothing = self.k.constant(Type::F32, if attention.output.has_softmax() { f64::NEG_INFINITY } else { 0.0 });
        let score = |row: usize, column: usize| {
            let at =
                [self.batch.clone(), engine.queries()[row].positions[0].clone(), keys[column].positions[0].clone()];
            let results = products.iter().map(|product| product[row][column]);
            let side_inputs = attention.side_inputs.iter().map(|&id| elemental.get(id, &at));
            let score = elemental.call(attention.function, Vec::from_iter(results.chain(side_inputs)))[0];
            keys[column].counts.select(score.convert(ElementType::F32).value(), nothing)
        };
        (0..engine.queries().len()).map(|row| (0..keys.len()).map(|column| score(row, column)).collect()).collect()
    }

    fn write<E: Engine<'k>>(&self, engine: &E, (totals, acc): State<'k, E::Accumulators>) {
        let output = self.attention.output;
        if output.has_values() {
            engine.drain(acc, |row, feature, sums| {
                let divisor = match output {
                    AttentionOutput::Softmax => Some(totals[row].divisor()),
                    AttentionOutput::PartialSoftmax => Some(totals[row].nonzero_divisor()),
                    _ => None,
                };
                let results = sums.iter().map(|sum| divisor.map_or(sum.value(), |divisor| sum.value() / divisor));
                self.write_features(&engine.queries()[row], &(&self.first_feature + feature), &Vec::from_iter(results));
            });
        }
        if !matches!(output, AttentionOutput::Softmax | AttentionOutput::Product) {
            self.write_totals(engine, totals);
        }
    }

    fn write_totals(&self, engine: &impl Engine<'k>, totals: Vec<Totals<'k>>) {
        let (k, output, team) = (self.k, self.attention.output, engine.team());
        for (query, totals) in engine.queries().iter().zip(totals) {
            let figures = match output {
                AttentionOutput::PartialSoftmax => vec![totals.max, totals.sum],
                AttentionOutput::Statistics => totals.statistics().into(),
                _ => vec![team.all_reduce(k, &self.thread, totals.sum, true, |a, b| a + b)],
            };
            let is_first = k.same(&self.thread % team.lanes, 0) & k.same(&self.first_feature, 0);
            k.when(is_first & query.counts, || {
                for (number, figure) in figures.into_iter().enumerate() {
                    self.store(usize::from(output.has_values()) + number, &self.point(query), &[figure]);
                }
            });
        }
    }

    /// Stores those of a query's neighbouring `results` that exist. Their number must divide `first`.
    fn write_features(&self, query: &Run<'k>, first: &Index, results: &[Value<'k>]) {
        let features = self.attention.size.features;
        let vector = run_length(features, results.len());
        for (number, results) in results.chunks(vector).enumerate() {
            let feature = first + number * vector;
            self.k.when(query.counts & self.k.below(&feature, features), || {
                let first = (&feature / vector).within(features / vector) * vector;
                self.store(0, &[self.point(query), vec![first]].concat(), results);
            });
        }
    }

    fn point(&self, query: &Run) -> Point {
        vec![self.batch.clone(), query.positions[0].clone()]
    }

    /// Stores `values` in one of the call's results, from `first` on along its last axis.
    fn store(&self, result: usize, first: &[Index], values: &[Value<'k>]) {
        let shape = &self.elemental.body[self.epilogue.hero].shape;
        let array = shape.arrays().nth(result).expect("the call has that result");
        let elements = Vec::from_iter(values.iter().map(|&it| Element::from_value(it).convert(array.element_type())));
        // Several results have no epilogue.
        if shape.is_tuple() {
            return self.elemental.outputs()[result].store(&Index::linearize(first, array.dims()), &elements);
        }
        let (last, outer) = first.split_last().expect("a result has axes");
        let placed =
            elements.into_iter().enumerate().map(|(offset, it)| ([outer, &[last + offset]].concat(), vec![it]));
        self.elemental.write_through(self.epilogue, placed);
    }
}

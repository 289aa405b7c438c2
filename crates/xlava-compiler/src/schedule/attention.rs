//! Plans for flash attention. A workgroup keeps a tile of queries, and goes through the keys a tile at a time.

use std::fmt;

use xlava_hlo::InstructionId;
use xlava_shape::ElementType;
use xlava_target::{MatrixUnit, Target};

use super::gemm::RegisterLoop;
use super::threads::exchange_rounds;
use super::tiling::{GemmConfig, Mma, SharedLayout, Tile, VECTOR_BYTES, matrix_layout, matrix_unit, unit_size};
use super::{Problem, Resources, Thrift, VECTOR, floor_power_of_two, on_gpu, parallelism};
use crate::analysis::{Attention, AttentionOutput, AttentionSize, Axis, MASK_BLOCK};

/// The results of a query that stay in registers. Wider values are shared among workgroups.
const MOST_FEATURES: usize = 128;
const MOST_QUERIES: usize = 64;
/// More shared memory than this would leave room for one workgroup only.
const MOST_SHARED_BYTES: usize = 48 << 10;
/// A tile is worth its size if the workgroups have this share of the invocations that keep the device busy.
const BUSY_SHARE: usize = 8;

/// The matrices side by side in a tile of keys.
const MATRICES_OF_KEYS: usize = 2;
/// The most terms, over all its products, for which a query's factors fit in registers.
const MOST_MATRIX_DEPTH: usize = 256;
/// Room for one subgroup at that depth.
const LEAST_SHARED_BYTES_FOR_MATRICES: u32 = 32 << 10;

const FMA_THREADS: usize = 128;
const FMA_QUERIES_PER_THREAD: usize = 4;
/// With more, Apple's compiler spills the accumulators.
const MOST_FMA_FEATURES_PER_THREAD: usize = 8;
const FMA_KEYS: usize = 64;
/// The fewest and the most invocations that share a query.
const FMA_TEAM: [usize; 2] = [8, 32];
/// The depths of a tile of keys, best first. The last is for when nothing else fits.
const FMA_DEPTHS: [usize; 3] = [32, 16, 8];

/// With fewer queries, most lanes of a software schedule would be idle.
const FEWEST_SOFTWARE_QUERIES: usize = 16;
const MOST_SOFTWARE_QUERIES_PER_LANE: usize = 2;
/// A lane takes a further query only within this many sums. Beyond that it would double the code, and be no quicker.
const MOST_SOFTWARE_SUMS: usize = 64;

/// For each key, no plan takes more than one iteration for this many terms of its products, both passes included. Its
/// other loops count as some more terms.
const TERMS_PER_ITERATION: usize = 16;
const OTHER_LOOPS_AS_DEPTH: usize = 64;

/// Keys are split until the workgroups have about this many invocations each at their disposal.
const INVOCATIONS_PER_PART: usize = 128;
const FEWEST_KEYS_PER_PART: usize = 64;

/// A key with this many terms in its products and values takes a workgroup about as long as one wait for memory.
const TERMS_PER_SERIAL_STEP: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AttentionPlan {
    /// For GPUs: the scores are one tiled GEMM, and the weighted values another.
    Shared(AttentionTiles),
    /// For software drivers: each lane has queries of its own, and keys and values are the same for all.
    Registers { queries_per_lane: usize, features: usize, mainloop: RegisterLoop },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AttentionTiles {
    /// Queries × keys × depth.
    pub scores: GemmConfig,
    /// Queries × features × keys.
    pub values: GemmConfig,
    /// A whole tile of queries, for one product.
    pub queries: SharedLayout,
    products: usize,
    exchange_bytes: usize,
}

/// Whether a kernel for a problem of this size is quick, and stays within the driver's loop budget.
pub(crate) fn is_worthwhile(target: &Target, size: AttentionSize) -> bool {
    let iterations = size.keys * (size.products * size.depth + OTHER_LOOPS_AS_DEPTH) / TERMS_PER_ITERATION;
    let is_bounded = target.quirks.loop_budget.is_none_or(|budget| iterations < budget as usize);
    is_bounded && (on_gpu(target) || size.queries >= FEWEST_SOFTWARE_QUERIES)
}

/// Whether the default plan for queries, keys and values of these types has cooperative matrices.
pub(crate) fn uses_matrices(target: &Target, factors: &[ElementType], size: AttentionSize) -> bool {
    on_gpu(target) && target.tuning.uses_matrices && suitable_unit(target, factors, size).is_some()
}

/// Into how many equal parts to cut the keys, so that even a few queries fill the device.
pub(crate) fn key_parts(target: &Target, size: AttentionSize) -> usize {
    if !on_gpu(target) || size.queries > MOST_QUERIES {
        return 1;
    }
    let to_fill_the_device = parallelism(target) / INVOCATIONS_PER_PART / size.batch;
    let most = to_fill_the_device.min(size.keys / FEWEST_KEYS_PER_PART);
    (2..=most).rfind(|&parts| size.keys.is_multiple_of(parts)).unwrap_or(1)
}

/// The most keys that one workgroup may go through before a watchdog could end it, in whole blocks of the mask.
pub(crate) fn longest_walk(target: &Target, size: AttentionSize) -> usize {
    let Some(steps) = target.tuning.serial_steps else { return usize::MAX };
    let terms = size.products * size.depth + size.features.min(MOST_FEATURES);
    let keys = steps as usize / terms.div_ceil(TERMS_PER_SERIAL_STEP).max(1);
    (keys / MASK_BLOCK).max(1) * MASK_BLOCK
}

impl AttentionPlan {
    pub(super) fn new(problem: Problem, attention: &Attention) -> Self {
        let target = problem.target;
        if !on_gpu(target) {
            return in_registers(target, attention.size);
        }
        let mut tilings = if target.tuning.uses_matrices { with_matrices(problem, attention) } else { Vec::new() };
        if tilings.is_empty() {
            tilings = with_fma(problem, attention);
        }
        let fills_the_device = |tiles: &&AttentionTiles| {
            let workgroups = attention.size.batch * attention.size.queries.div_ceil(tiles.scores.tile.m);
            workgroups * tiles.scores.threads() >= parallelism(target) / BUSY_SHARE
        };
        match tilings.iter().find(fills_the_device).or(tilings.last()) {
            Some(&tiles) => Self::Shared(tiles),
            // This needs no shared memory.
            None => in_registers(target, attention.size),
        }
    }

    pub(super) fn alternatives(problem: Problem, attention: &Attention) -> Vec<Self> {
        if !on_gpu(problem.target) {
            return Vec::new();
        }
        // A kernel that subtracts another's maximum must round its scores just as that did, so only a whole softmax
        // may change its instruction.
        let is_whole = matches!(attention.output, AttentionOutput::Softmax | AttentionOutput::PartialSoftmax);
        let has_matrices = uses_matrices(problem.target, &factor_types(problem, attention), attention.size);
        let mut tilings = Vec::new();
        if is_whole || has_matrices {
            tilings.extend(with_matrices(problem, attention));
        }
        if is_whole || !has_matrices {
            tilings.extend(with_fma(problem, attention));
        }
        tilings.into_iter().map(Self::Shared).collect()
    }

    pub(super) fn with_thrift(&self, thrift: Thrift) -> Self {
        let Self::Registers { queries_per_lane, features, mainloop } = *self else { return self.clone() };
        let queries_per_lane = if thrift == Thrift::Most { 1 } else { queries_per_lane };
        // Each tile of keys rescales all the sums, so it is never less than halved.
        Self::Registers { queries_per_lane, features, mainloop: mainloop.with_thrift(Thrift::Some) }
    }

    pub(super) fn resources(&self) -> Resources {
        match self {
            Self::Shared(tiles) => tiles.resources(),
            Self::Registers { mainloop, .. } => Resources { threads: mainloop.threads.count, shared_bytes: 0 },
        }
    }
}

impl AttentionTiles {
    /// The weights of a tile of queries and keys.
    pub(crate) fn weights(&self) -> SharedLayout {
        SharedLayout { k: self.scores.tile.n, ..self.values.lhs_layout() }
    }

    /// With matrices: a subgroup's scores, its weights, and the scale for each of its rows of results.
    pub(crate) fn subgroup_layouts(&self, unit: MatrixUnit) -> [SharedLayout; 3] {
        let size = unit_size(unit);
        let scores = self.scores.staging_layout(unit, self.scores.tile.n);
        [scores, SharedLayout { free: size.m, ..self.weights() }, self.scores.staging_layout(unit, size.n)]
    }

    /// The vectors that a subgroup has to itself. Its weights and scales take the place of its scores.
    pub(crate) fn subgroup_length(&self, unit: MatrixUnit) -> usize {
        let [scores, weights, scales] = self.subgroup_layouts(unit);
        scores.length().max(weights.length() + scales.length())
    }

    /// The vectors that hold keys and values. With matrices, the queries and all else pass through them too.
    pub(crate) fn buffer_length(&self) -> usize {
        let (keys, values) = (self.scores.rhs_layout().length(), self.values.rhs_layout().length());
        match self.scores.mma {
            Mma::Fma { .. } => keys.max(values),
            Mma::Matrix { unit, .. } => {
                let subgroups = self.scores.grid()[0];
                self.queries.length().max(keys + values + subgroups * self.subgroup_length(unit))
            }
        }
    }

    fn resources(&self) -> Resources {
        let threads = self.scores.threads();
        let buffer = self.buffer_length() * self.scores.rhs_layout().vector_bytes();
        let resident = match self.scores.mma {
            Mma::Matrix { .. } => 0,
            Mma::Fma { .. } => self.products * self.queries.bytes() + self.weights().bytes(),
        };
        Resources { threads, shared_bytes: buffer + resident + self.exchange_bytes }
    }

    fn fit(&self, target: &Target) -> bool {
        self.resources().fit(target) && self.resources().shared_bytes <= MOST_SHARED_BYTES
    }
}

/// The shared memory for combining a maximum and a sum of each query among its `team`, and for one vote of them all.
fn exchange_bytes(target: &Target, scores: &GemmConfig, team: usize) -> usize {
    let threads = scores.threads();
    let queries_per_thread = scores.tile.m * team / threads;
    let for_totals = 2 * queries_per_thread * exchange_rounds(target, team, 1, threads);
    4 * threads * (for_totals + exchange_rounds(target, threads, 1, threads))
}

/// The sizes of tile that are worth having for some queries, largest first.
fn query_tiles(queries: usize, smallest: usize) -> impl Iterator<Item = usize> {
    let largest = queries.next_power_of_two().clamp(smallest, MOST_QUERIES);
    std::iter::successors(Some(largest), |tile| Some(tile / 2)).take_while(move |&tile| tile >= smallest)
}

fn factor_types(problem: Problem, attention: &Attention) -> Vec<ElementType> {
    attention.factors().map(|id| problem.body[id].array().element_type()).collect()
}

/// The matrix for such factors and the lanes of its subgroup, if attention can use them.
fn suitable_unit(target: &Target, factors: &[ElementType], size: AttentionSize) -> Option<(MatrixUnit, usize)> {
    let (unit, lanes) = matrix_unit(target, factors, ElementType::F32)?;
    let (matrix, team) = (unit_size(unit), lanes / unit_size(unit).m);
    // Each lane stores whole vectors of weights, and of scales.
    let divides = team >= 1 && matrix_keys(matrix) / team >= VECTOR_BYTES / 2 && matrix.n / team >= VECTOR;
    let has_room = target.limits.shared_memory_bytes >= LEAST_SHARED_BYTES_FOR_MATRICES;
    (divides && has_room && size.products * size.depth <= MOST_MATRIX_DEPTH).then_some((unit, lanes))
}

fn matrix_keys(matrix: Tile) -> usize {
    MATRICES_OF_KEYS * matrix.n.max(matrix.k)
}

/// Each subgroup has one row of matrices, and its lanes take a row or a part of one each for the softmax.
fn with_matrices(problem: Problem, attention: &Attention) -> Vec<AttentionTiles> {
    let (target, size) = (problem.target, attention.size);
    let Some((unit, lanes)) = suitable_unit(target, &factor_types(problem, attention), size) else { return Vec::new() };
    let Tile { m: unit_m, n: unit_n, k: unit_k } = unit_size(unit);
    let (keys, team) = (matrix_keys(unit_size(unit)), lanes / unit_m);
    let depth = size.depth.next_multiple_of(unit_k);
    let features = size.features.clamp(1, MOST_FEATURES).next_multiple_of(keys);
    let layout = |id: InstructionId, axis| {
        matrix_layout(target, unit, attention.matrix(id, &0.into(), axis).storage().contiguous)
    };
    let tiling = |queries: usize| {
        let config = |n: usize, k: usize, rhs_contiguous| GemmConfig {
            tile: Tile { m: queries, n, k },
            stages: 1,
            mma: Mma::Matrix { unit, lanes, m: 1, n: n / unit_n },
            lhs_contiguous: Axis::K,
            rhs_contiguous,
        };
        let scores = config(keys, depth, layout(attention.products[0].keys, Axis::Free));
        let values = config(features, keys, attention.values.map_or(Axis::K, |id| layout(id, Axis::K)));
        let exchange_bytes = exchange_bytes(target, &scores, team);
        AttentionTiles { scores, values, queries: scores.lhs_layout(), products: size.products, exchange_bytes }
    };
    query_tiles(size.queries, unit_m).map(tiling).filter(|tiles| tiles.fit(target)).collect()
}

/// The queries stay in shared memory, and keys and values pass through it in thin tiles.
fn with_fma(Problem { body, target, .. }: Problem, attention: &Attention) -> Vec<AttentionTiles> {
    let size = attention.size;
    let mut query_types = attention.products.iter().map(|product| body[product.queries].array().element_type());
    let first_type = query_types.next().expect("there is a product");
    let keeps_type = first_type.byte_size() == 2 && query_types.all(|ty| ty == first_type);

    let tiling = |queries: usize, depth: usize| {
        let team_for_features = size.features.next_power_of_two().min(MOST_FEATURES) / MOST_FMA_FEATURES_PER_THREAD;
        let team_for_threads = FMA_THREADS * FMA_QUERIES_PER_THREAD / queries;
        let team = team_for_threads.max(team_for_features).clamp(FMA_TEAM[0], FMA_TEAM[1]);
        let keys = FMA_KEYS.min(VECTOR * team);
        let features = size.features.next_power_of_two().clamp(2 * team, MOST_FEATURES);
        let run = VECTOR.min(keys / team).min(features / team);
        let config = |n: usize, k: usize| GemmConfig {
            tile: Tile { m: queries, n, k },
            stages: 1,
            mma: Mma::Fma { accumulator: ElementType::F32, m: FMA_QUERIES_PER_THREAD, n: n / team, run },
            lhs_contiguous: Axis::Free,
            rhs_contiguous: Axis::Free,
        };
        let scores = config(keys, depth.min(size.depth.next_power_of_two()));
        let values = config(features, floor_power_of_two(depth * keys / features).min(keys));
        let element = if keeps_type { first_type } else { ElementType::F32 };
        let queries = SharedLayout { element, k: size.depth.next_multiple_of(scores.tile.k), ..scores.lhs_layout() };
        let exchange_bytes = exchange_bytes(target, &scores, team);
        AttentionTiles { scores, values, queries, products: size.products, exchange_bytes }
    };
    let deepest = |queries: usize, depths: &[usize]| {
        depths.iter().map(|&depth| tiling(queries, depth)).find(|tiles| tiles.fit(target))
    };
    // A smaller tile than this is only for fewer queries, or for want of room.
    let smallest = size.queries.next_power_of_two().clamp(FMA_QUERIES_PER_THREAD, MOST_QUERIES / 4);
    let mut tilings =
        Vec::from_iter(query_tiles(size.queries, smallest).filter_map(|it| deepest(it, &FMA_DEPTHS[..2])));
    if tilings.is_empty() {
        tilings.extend(query_tiles(smallest, FMA_QUERIES_PER_THREAD).find_map(|it| deepest(it, &FMA_DEPTHS)));
    }
    tilings
}

fn in_registers(target: &Target, size: AttentionSize) -> AttentionPlan {
    let mainloop = RegisterLoop::new(target);
    let features = size.features.clamp(1, MOST_FEATURES);
    let available = size.queries / mainloop.threads.count;
    let queries_per_lane = (MOST_SOFTWARE_SUMS / features).min(available).clamp(1, MOST_SOFTWARE_QUERIES_PER_LANE);
    AttentionPlan::Registers { queries_per_lane, features, mainloop }
}

impl fmt::Display for AttentionPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(tiles) => write!(f, "attention scores=[{}] values=[{}]", tiles.scores, tiles.values),
            Self::Registers { queries_per_lane, features, mainloop } => {
                write!(f, "attention registers={queries_per_lane}x{features} unroll={}", mainloop.unroll)
            }
        }
    }
}

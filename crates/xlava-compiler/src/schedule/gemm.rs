//! Plans for dots and convolutions.

use std::fmt;

use xlava_kernel::Threads;
use xlava_target::Target;

use super::threads::one_subgroup;
use super::tiling::{GemmConfig, Mma, Tile, VECTOR_BYTES, matrix_layout, matrix_unit, unit_size};
use super::{Resources, Thrift, VECTOR, floor_power_of_two, on_gpu, parallelism};
use crate::analysis::cost::is_soft_float;
use crate::analysis::{Axis, Gemm};

/// The sides of tiles, largest first.
const TILE_SIDES: [usize; 3] = [128, 64, 32];
const SMALLEST_FMA_SIDE: usize = 8;
/// The invocations along each side of a full tile without matrices.
const FMA_GRID_SIDE: usize = 16;
const FMA_DEPTH: usize = 16;
/// The most bytes of accumulators in an invocation, without and with matrices.
const FMA_ACCUMULATOR_BYTES: usize = 256;
const MATRIX_ACCUMULATOR_BYTES: usize = 512;
/// The bytes along K in each line of a tile of matrices.
const MATRIX_LINE_BYTES: usize = 64;
/// A tile is worth its size if its workgroups have this share of the invocations that keep the device busy. Each has
/// many independent accumulators, so fewer are needed than usual.
const FMA_BUSY_SHARE: usize = 4;
const MATRIX_BUSY_SHARE: usize = 8;

/// The most rows and vectors in a software schedule's block of accumulators. With the factors, they fill the 16
/// registers of AVX2.
const MOST_SOFTWARE_ROWS: usize = 6;
pub(super) const MOST_SOFTWARE_VECTORS: usize = 2;
/// The products added to an accumulator in a round of the loop, for each of which the driver loads and stores it.
const SOFTWARE_K_UNROLL: usize = 8;
/// A GEMM of this depth takes twice as many, since its round has nothing else in it.
const DEEP_SOFTWARE_GEMM: usize = 128;
/// The products in a partial sum, where a long round is cut into several.
const SHORT_CHAIN: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GemmPlan {
    /// For GPUs: tiles of both operands in shared memory.
    Shared(GemmConfig),
    /// For software drivers: one subgroup along N, with `rows` × `vectors` accumulators in each lane. If it
    /// `is_transposed`, the operands are exchanged first.
    Registers { is_transposed: bool, rows: usize, vectors: usize, mainloop: RegisterLoop },
}

/// The loop along K of a software schedule, in which every lane needs the same left factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RegisterLoop {
    pub threads: Threads,
    pub unroll: usize,
    /// Whether each left factor is loaded by one lane and handed to the others.
    pub broadcasts: bool,
    /// If set, a round's products are summed in independent chains of this length, and each sum is then added.
    pub chain: Option<usize>,
}

impl RegisterLoop {
    pub(super) fn new(target: &Target) -> Self {
        let threads = one_subgroup(target);
        let has_shuffles = target.limits.subgroup_size.is_some_and(|size| size > 1);
        let broadcasts = has_shuffles && !target.tuning.cheap_uniform_loads;
        let unroll = if broadcasts { threads.count.min(SOFTWARE_K_UNROLL) } else { SOFTWARE_K_UNROLL };
        RegisterLoop { threads, unroll, broadcasts, chain: None }
    }

    pub(super) fn with_thrift(self, thrift: Thrift) -> Self {
        let divisor = match thrift {
            Thrift::Some => 2,
            Thrift::Most => 8,
        };
        RegisterLoop { unroll: self.unroll.div_ceil(divisor), ..self }
    }
}

impl GemmPlan {
    /// On a GPU, the largest tile that still gives every core work.
    pub(super) fn new(gemm: &Gemm, target: &Target) -> Self {
        if is_soft_float(target, gemm.accumulator) {
            return untiled(target);
        }
        let largest = target.tuning.largest_tile as usize;
        if !on_gpu(target) {
            return in_registers(gemm, target, MOST_SOFTWARE_VECTORS);
        }
        let mut configs = Vec::new();
        if target.tuning.uses_matrices {
            configs.extend(TILE_SIDES.into_iter().filter_map(|side| with_matrices(gemm, target, side).pop()));
        }
        if configs.is_empty() {
            let sides = TILE_SIDES.into_iter().filter(|&side| side <= largest);
            configs.extend(sides.filter_map(|side| with_fma(gemm, target, side).pop()));
        }
        match configs.iter().find(|config| fills_the_device(gemm, target, config)).or(configs.last()) {
            Some(&config) => Self::Shared(config),
            // This needs no shared memory.
            None => in_registers(gemm, target, 1),
        }
    }

    pub(super) fn alternatives(gemm: &Gemm, target: &Target) -> Vec<Self> {
        if is_soft_float(target, gemm.accumulator) {
            return Vec::new();
        }
        if !on_gpu(target) {
            return [1, 2, 4].map(|vectors| in_registers(gemm, target, vectors)).into();
        }
        let mut configs = Vec::new();
        for side in TILE_SIDES {
            configs.extend(with_matrices(gemm, target, side));
            configs.extend(with_fma(gemm, target, side));
        }
        configs.into_iter().map(Self::Shared).collect()
    }

    pub(super) fn with_thrift(&self, thrift: Thrift) -> Self {
        let mut plan = self.clone();
        if let Self::Registers { mainloop, .. } = &mut plan {
            *mainloop = mainloop.with_thrift(thrift);
        }
        plan
    }

    pub(super) fn resources(&self) -> Resources {
        match self {
            Self::Shared(config) => resources(config),
            Self::Registers { mainloop, .. } => Resources { threads: mainloop.threads.count, shared_bytes: 0 },
        }
    }
}

fn resources(config: &GemmConfig) -> Resources {
    Resources { threads: config.threads(), shared_bytes: config.shared_bytes() }
}

fn fills_the_device(gemm: &Gemm, target: &Target, config: &GemmConfig) -> bool {
    let workgroups = gemm.batch * gemm.m.div_ceil(config.tile.m) * gemm.n.div_ceil(config.tile.n);
    let share = if matches!(config.mma, Mma::Fma { .. }) { FMA_BUSY_SHARE } else { MATRIX_BUSY_SHARE };
    workgroups * config.threads() >= parallelism(target) / share
}

/// Those of `config` with one buffer and with two that fit the device, in that order.
fn buffered(gemm: &Gemm, target: &Target, config: GemmConfig) -> Vec<GemmConfig> {
    let most_stages = if gemm.k > config.tile.k { 2 } else { 1 };
    let configs = (1..=most_stages).map(|stages| GemmConfig { stages, ..config });
    configs.filter(|config| resources(config).fit(target)).collect()
}

/// The configurations without matrices whose tiles are at most `side` wide. The best comes last.
fn with_fma(gemm: &Gemm, target: &Target, side: usize) -> Vec<GemmConfig> {
    let bytes = gemm.accumulator.byte_size();
    let [tile_m, tile_n] = [gemm.m, gemm.n].map(|extent| extent.next_power_of_two().clamp(SMALLEST_FMA_SIDE, side));
    // A run of accumulators is at least a word, and two of them let each factor be used twice.
    let [mut m, mut n] = [tile_m, tile_n].map(|side| (side / FMA_GRID_SIDE).max(2).max(4 / bytes));
    while (tile_m / m) * (tile_n / n) > target.limits.workgroup_size as usize {
        if n < m { n *= 2 } else { m *= 2 }
    }
    if m * n * bytes.max(4) > FMA_ACCUMULATOR_BYTES {
        return Vec::new();
    }
    let is_shallow = bytes == VECTOR_BYTES || gemm.k <= FMA_DEPTH / 2;
    let config = GemmConfig {
        tile: Tile { m: tile_m, n: tile_n, k: if is_shallow { FMA_DEPTH / 2 } else { FMA_DEPTH } },
        stages: 1,
        mma: Mma::Fma { accumulator: gemm.accumulator, m, n, run: VECTOR },
        lhs_contiguous: Axis::Free,
        rhs_contiguous: Axis::Free,
    };
    buffered(gemm, target, config)
}

/// The same with cooperative matrices, if the device has some for these operands.
fn with_matrices(gemm: &Gemm, target: &Target, side: usize) -> Vec<GemmConfig> {
    let (lhs, rhs) = (gemm.lhs(&0.into()), gemm.rhs(&0.into()));
    let factors = [lhs.element_type(), rhs.element_type()];
    let Some((unit, lanes)) = matrix_unit(target, &factors, gemm.accumulator) else { return Vec::new() };
    let size = unit_size(unit);
    let factor_bytes = if gemm.accumulator.is_float() { 2 } else { 1 };
    let tile = Tile {
        m: gemm.m.next_power_of_two().clamp(size.m, side),
        n: gemm.n.next_power_of_two().clamp(size.n, side),
        k: (MATRIX_LINE_BYTES / factor_bytes).min(gemm.k.next_power_of_two()).max(size.k),
    };
    // Four subgroups share the tile, or more if their accumulators would not fit in registers.
    let (mut m, mut n) = ((tile.m / size.m).div_ceil(2), (tile.n / size.n).div_ceil(2));
    while 4 * m * size.m * n * size.n / lanes > MATRIX_ACCUMULATOR_BYTES && m * n > 1 {
        if n > m { n /= 2 } else { m /= 2 }
    }
    let config = GemmConfig {
        tile,
        stages: 1,
        mma: Mma::Matrix { unit, lanes, m, n },
        lhs_contiguous: matrix_layout(target, unit, lhs.storage().contiguous),
        rhs_contiguous: matrix_layout(target, unit, rhs.storage().contiguous),
    };
    buffered(gemm, target, config)
}

fn in_registers(gemm: &Gemm, target: &Target, most_vectors: usize) -> GemmPlan {
    let mut mainloop = RegisterLoop::new(target);
    if !mainloop.broadcasts && gemm.k >= DEEP_SOFTWARE_GEMM {
        mainloop.unroll *= 2;
        mainloop.chain = target.tuning.serializes_sums.then_some(SHORT_CHAIN);
    }
    // Lanes should load neighbours. Where they store makes little difference, since each stores on its own.
    let [lhs, rhs] = [gemm.lhs(&0.into()), gemm.rhs(&0.into())].map(|matrix| matrix.storage().contiguous);
    let is_transposed = lhs == Axis::Free && rhs == Axis::K && gemm.m >= mainloop.threads.count;
    let (m, n) = if is_transposed { (gemm.n, gemm.m) } else { (gemm.m, gemm.n) };
    let rows = m.div_ceil(m.div_ceil(MOST_SOFTWARE_ROWS));
    let vectors = floor_power_of_two((n / mainloop.threads.count).min(most_vectors));
    GemmPlan::Registers { is_transposed, rows, vectors, mainloop }
}

/// One result for each invocation, and one term at a time. In soft-float a term takes far longer than its loads, and the
/// code for a tile would take a driver minutes to compile.
fn untiled(target: &Target) -> GemmPlan {
    let mainloop = RegisterLoop { threads: one_subgroup(target), unroll: 1, broadcasts: false, chain: None };
    GemmPlan::Registers { is_transposed: false, rows: 1, vectors: 1, mainloop }
}

impl fmt::Display for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(config) => write!(f, "gemm {config}"),
            Self::Registers { is_transposed, rows, vectors, mainloop } => {
                let transposed = if *is_transposed { " transposed" } else { "" };
                write!(f, "gemm registers={rows}x{vectors} unroll={}{transposed}", mainloop.unroll)?;
                mainloop.chain.map_or(Ok(()), |chain| write!(f, " chain={chain}"))
            }
        }
    }
}

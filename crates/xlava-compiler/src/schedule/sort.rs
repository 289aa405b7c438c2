//! Plans for the steps of a merge sort.

use std::fmt;

use xlava_kernel::Threads;
use xlava_shape::ElementType;
use xlava_target::Target;

use super::scatter::most_steps;
use super::{Distribution, Problem, Resources, floor_power_of_two, on_gpu};
use crate::analysis::{Intrinsic, IntrinsicKind, dims};

/// The elements that one invocation sorts in its registers.
pub(crate) const NETWORK: usize = 8;

/// The results that an invocation merges on its own: enough to outweigh the search for where they begin.
const GPU_RESULTS_PER_MERGE: usize = 16;
const SOFTWARE_RESULTS_PER_MERGE: usize = 256;

/// Counting is quicker than merging with up to this many possible keys for each record.
const KEYS_PER_RECORD: usize = 16;

const LARGEST_WORKGROUP: usize = 256;
/// A smaller tile is no better than merging in memory.
const SMALLEST_TILE: usize = 64;
const FEWEST_SLOTS_PER_THREAD: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SortPlan {
    pub step: Intrinsic,
    pub method: SortMethod,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SortMethod {
    /// A workgroup works together in shared memory.
    Shared(Tile),
    /// Each invocation produces `results` records alone.
    Alone { results: usize, distribution: Distribution },
    /// Each invocation counts the keys of a whole row.
    Counting(Distribution),
}

/// The records that a workgroup sorts or merges in shared memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tile {
    pub threads: usize,
    /// The records for each invocation.
    pub each: usize,
    record_bytes: usize,
}

impl Tile {
    /// Shared memory skips a slot after this many, so that invocations whose elements are neighbours use different banks.
    pub(crate) const BANKS: usize = 32;

    /// The largest that suits `records` records of `types`, if the schedule has tiles and shared memory has room.
    pub(crate) fn of(target: &Target, types: impl Iterator<Item = ElementType>, records: usize) -> Option<Tile> {
        let record_bytes = 4 * words(types);
        let slots = target.limits.shared_memory_bytes as usize / record_bytes * Tile::BANKS / (Tile::BANKS + 1);
        let threads = floor_power_of_two(LARGEST_WORKGROUP.min(target.limits.workgroup_size as usize));
        let needed = records.next_power_of_two().max(2 * SMALLEST_TILE);
        let size = floor_power_of_two(slots).min(threads * NETWORK).min(needed);
        let each = (size / threads).max(FEWEST_SLOTS_PER_THREAD);
        (on_gpu(target) && size >= SMALLEST_TILE).then_some(Tile { threads: size / each, each, record_bytes })
    }

    pub(crate) fn size(self) -> usize {
        self.threads * self.each
    }

    /// The slots in shared memory, with those that are skipped.
    pub(crate) fn padded_size(self) -> usize {
        self.size() + self.size() / Tile::BANKS
    }
}

/// The 32-bit words in a record of these types.
pub(crate) fn words(types: impl Iterator<Item = ElementType>) -> usize {
    types.map(|ty| ty.byte_size().div_ceil(4)).sum()
}

/// Whether rows of `records` integers below `limit` get a counting sort. It is serial, so only a CPU is good at it.
pub(crate) fn counts_keys(target: &Target, records: usize, limit: usize) -> bool {
    !on_gpu(target) && limit <= KEYS_PER_RECORD * records && 2 * (records + limit) <= most_steps(target)
}

impl SortPlan {
    pub(super) fn new(Problem { body, target, .. }: Problem, step: Intrinsic) -> Self {
        let &[rows, extent] = dims(body.result_shape()) else { unreachable!("a sort's steps work on matrices") };
        if step.kind == IntrinsicKind::CountingSort {
            let alone = Threads { count: 1, in_subgroups: false };
            return SortPlan { step, method: SortMethod::Counting(Distribution::over(rows, alone, 1)) };
        }
        let types = body.result_shape().arrays().map(|array| array.element_type());
        if let Some(tile) = Tile::of(target, types, rows * extent).filter(|_| step.length > NETWORK) {
            return SortPlan { step, method: SortMethod::Shared(tile) };
        }
        let results = match step.kind {
            IntrinsicKind::SortBlocks => step.length,
            _ if on_gpu(target) => step.length.min(GPU_RESULTS_PER_MERGE),
            _ => step.length.min(SOFTWARE_RESULTS_PER_MERGE),
        };
        let distribution = Distribution::new(target, rows * extent.div_ceil(results), results);
        SortPlan { step, method: SortMethod::Alone { results, distribution } }
    }

    pub(super) fn resources(&self) -> Resources {
        match self.method {
            SortMethod::Shared(tile) => {
                Resources { threads: tile.threads, shared_bytes: tile.padded_size() * tile.record_bytes }
            }
            SortMethod::Alone { distribution, .. } | SortMethod::Counting(distribution) => distribution.resources(),
        }
    }
}

impl fmt::Display for SortPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.step.kind {
            IntrinsicKind::SortBlocks => "sort block",
            IntrinsicKind::CountingSort => "counting-sort keys",
            _ => "merge block",
        };
        write!(f, "{name}={} ", self.step.length)?;
        match self.method {
            SortMethod::Shared(tile) => write!(f, "shared={}", tile.size()),
            SortMethod::Alone { distribution, .. } | SortMethod::Counting(distribution) => distribution.fmt(f),
        }
    }
}

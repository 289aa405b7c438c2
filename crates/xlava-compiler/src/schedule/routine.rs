//! Plans for the routines of dense linear algebra.

use std::fmt;

use xlava_kernel::Threads;
use xlava_target::Target;

use super::threads::{SMALLEST_WORKGROUP, one_subgroup};
use super::{Resources, floor_power_of_two, on_gpu};
use crate::analysis::{Blocking, Routine, RoutineKind};

/// A matrix with no longer side than this is one invocation's work, if there are enough of them.
const SMALL_SIDE: usize = 16;
/// A GPU gives a workgroup to each of fewer small matrices than this.
const LARGE_GPU_BATCH: usize = 1024;
const LARGEST_TEAM: usize = 512;
/// On a GPU, a longer line is better spread over the whole device, although each column then takes several dispatches.
const LONGEST_GPU_LINE: usize = 8192;
/// The invocations of a GPU's workgroup that has no barrier.
const TILED_WORKGROUP: usize = 64;
/// No tile of a product is longer, and divide and conquer treats smaller blocks as if they had this size.
pub(crate) const LONGEST_TILE: usize = 32;

/// The terms in a round of a sum, and the vectors that each is loaded for. A lone workgroup hides the latency of memory
/// only by having many loads in flight.
const UNROLL: usize = 8;
const VECTORS: usize = 2;
const GPU_TILE_LINES: usize = 4;
const GPU_DOT_LINES: usize = 2;
/// A software driver takes some fifty cycles for a trip of any loop, so each must do much. More would cost a panel as
/// much again to compile, and gain little.
const SOFTWARE_TEAM_UNROLL: usize = 4;
const SOFTWARE_TEAM_VECTORS: usize = 2;
const SOFTWARE_TILE_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RoutinePlan {
    pub routine: Routine,
    pub threads: Threads,
    /// The neighbouring invocations that share a line.
    pub lanes: usize,
    /// Those of them that share a dot product, when there are several to find.
    pub dot_lanes: usize,
    /// The elements of a line that an invocation takes at once, `lanes` apart.
    pub vectors: usize,
    /// The lines in a tile of a product, or whose dot products are found together.
    pub tile_lines: usize,
    /// The terms of a sum in one round of its loop.
    pub unroll: usize,
}

/// Whether the routine is a chain of dependent phases, which one workgroup at most can do for each matrix.
fn has_phases(kind: RoutineKind) -> bool {
    use RoutineKind::*;
    matches!(kind, CholeskyPanel | LuPanel | QrPanel | ReflectPanel | TridiagonalPanel | BidiagonalPanel)
        || matches!(kind, Merge | EigenSweeps | SingularSweeps)
}

impl RoutinePlan {
    pub(crate) fn new(routine: Routine, target: &Target) -> Self {
        if has_phases(routine.kind) { Self::for_teams(routine, target) } else { Self::for_tiles(routine, target) }
    }

    fn for_teams(routine: Routine, target: &Target) -> Self {
        let Blocking { batch, lines, length, .. } = routine.blocking;
        let threads = independent_threads(target);
        let alone = RoutinePlan { routine, threads, lanes: 1, dot_lanes: 1, vectors: 1, tile_lines: 1, unroll: 1 };
        if lines.max(length) <= SMALL_SIDE && (batch >= LARGE_GPU_BATCH || !on_gpu(target)) {
            return alone;
        }
        if !on_gpu(target) {
            let (lanes, unroll) = (threads.count, for_element(SOFTWARE_TEAM_UNROLL, routine));
            let vectors = SOFTWARE_TEAM_VECTORS;
            return RoutinePlan { lanes, dot_lanes: lanes, vectors, tile_lines: unroll, unroll, ..alone };
        }
        let most = floor_power_of_two(LARGEST_TEAM.min(target.limits.workgroup_size as usize));
        let lanes = length.next_power_of_two().max(SMALLEST_WORKGROUP).min(most);
        let (threads, unroll) = (Threads { count: lanes, in_subgroups: true }, for_element(UNROLL, routine));
        let dot_lanes = SMALLEST_WORKGROUP.min(lanes);
        RoutinePlan { routine, threads, lanes, dot_lanes, vectors: VECTORS, tile_lines: GPU_DOT_LINES, unroll }
    }

    fn for_tiles(routine: Routine, target: &Target) -> Self {
        let Blocking { lines, length, width, .. } = routine.blocking;
        let threads = independent_threads(target);
        let (extent, vectors) = match routine.kind {
            RoutineKind::Substitute => (length, 1),
            RoutineKind::LuRows => (lines, 1),
            // Its chain of divisions leaves a CPU idle unless there is another beside it.
            RoutineKind::Bisect => (lines, if on_gpu(target) { 1 } else { VECTORS }),
            RoutineKind::QrOverlaps | RoutineKind::ReflectOverlaps => (width, VECTORS),
            _ => (length, VECTORS),
        };
        let lanes = floor_power_of_two(extent).min(threads.count).min(LONGEST_TILE / vectors);
        let (tile_lines, unroll) = match on_gpu(target) {
            true => (GPU_TILE_LINES, for_element(UNROLL, routine)),
            false if lanes == threads.count => (for_element(SOFTWARE_TILE_LINES, routine), UNROLL),
            // Lanes have different lines, so each load is a gather and much code.
            false => (1, SOFTWARE_TEAM_UNROLL),
        };
        let tile_lines = floor_power_of_two(tile_lines.min(lines));
        RoutinePlan { routine, threads, lanes, dot_lanes: 1, vectors, tile_lines, unroll }
    }

    /// The elements in a chunk of a line of `length`.
    pub(crate) fn chunk(&self, length: usize) -> usize {
        chunk(self.lanes, self.vectors, length)
    }

    pub(super) fn resources(&self) -> Resources {
        /// The most numbers that a routine combines across its team, over all its phases.
        const EXCHANGED: usize = 16;
        let is_team = has_phases(self.routine.kind) && self.lanes > 1;
        let each = if is_team { EXCHANGED * self.routine.blocking.ty.real_type().byte_size() } else { 0 };
        Resources { threads: self.threads.count, shared_bytes: self.threads.count * each }
    }

    /// Whether the kernel, in which an invocation takes up to `iterations` trips of loops, is worth having and is sure
    /// to end before a watchdog notices it.
    pub(crate) fn suits(&self, target: &Target, iterations: u64) -> bool {
        // Lavapipe enters their nested loops with no lane active, and there loads through an address that was never set.
        let has_sweeps = matches!(self.routine.kind, RoutineKind::EigenSweeps | RoutineKind::SingularSweeps);
        if has_sweeps && !on_gpu(target) {
            return false;
        }
        let is_too_long = has_phases(self.routine.kind) && self.routine.blocking.length > LONGEST_GPU_LINE;
        let is_brief = target.tuning.serial_steps.is_none_or(|steps| iterations <= steps.into());
        is_brief && !(is_too_long && on_gpu(target))
    }
}

/// How many elements `lanes` take at once of a line of `length`: `vectors` each, if it has so many.
pub(crate) fn chunk(lanes: usize, vectors: usize, length: usize) -> usize {
    lanes * floor_power_of_two(vectors.min(length / lanes))
}

/// A `count` that suits f32, halved for elements that take more registers.
fn for_element(count: usize, routine: Routine) -> usize {
    if routine.blocking.ty.byte_size() > 4 { count / 2 } else { count }
}

fn independent_threads(target: &Target) -> Threads {
    if on_gpu(target) { Threads { count: TILED_WORKGROUP, in_subgroups: false } } else { one_subgroup(target) }
}

/// Whether updates should look left: stores are what costs a software driver most.
pub(crate) fn looks_left(target: &Target) -> bool {
    !on_gpu(target)
}

impl fmt::Display for RoutinePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RoutinePlan { routine, lanes, vectors, tile_lines, unroll, .. } = self;
        let (name, width) = (routine.name(), routine.blocking.width);
        write!(f, "{name} width={width} lanes={lanes} tile={tile_lines}x{vectors} unroll={unroll}")
    }
}

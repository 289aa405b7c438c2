//! Plans for scatters. Either each destination belongs to one invocation, or the order of its updates cannot matter.

use std::fmt;

use xlava_hlo::{BinaryOp, Computation, Scatter};
use xlava_kernel::{Atomic, Threads};
use xlava_shape::ElementType;
use xlava_target::Target;

use super::sort::counts_keys;
use super::split::LONGEST_UNCOMPENSATED_SUM;
use super::threads::{one_subgroup, software_run};
use super::{Distribution, Problem, Resources, SERIAL_UNROLL, UNROLLED_OPERATIONS, VECTOR};
use super::{floor_power_of_two, on_gpu, parallelism, run_length};
use crate::analysis::{ScatterWindows, Trace, Unknowns, adds_floats, cost, count, operator};

/// The indices that a GPU walks in the time that it takes to sort a few.
const FEW_INDICES: usize = 32;

/// With fewer indices than this, folding a run one update at a time is quicker than the dispatches of a tree.
pub(crate) const MANY_INDICES: usize = 1024;

/// A float sum of up to this many updates is rounded after each, exactly as the interpreter's. A longer one is compensated.
pub(crate) const LONGEST_PLAIN_RUN: usize = 256;

/// Stores are what a software driver pays for. A sort saves enough of them if a place has this many updates on average.
const UPDATES_WORTH_SORTING: usize = 4;
/// The windows that a software invocation looks at, to see whether they begin a run.
const LONGEST_STRETCH: usize = 256;
/// The elements of a window that it takes, or stores in one trip. More would take longer to compile than they save.
const MOST_ELEMENTS: usize = 8;

/// The copies of a result among which a software schedule shares narrow updates: a few subgroups' worth.
const MOST_LANE_COPIES: usize = 32;

/// A workgroup has its own copy of a result of up to this many bytes, which spares global atomics their contention.
const LARGEST_PRIVATE_COPY: usize = 16 << 10;
const PRIVATE_WORKGROUP: usize = 256;
/// It takes at least this many updates for each element of the copy, and for each invocation.
const UPDATES_PER_PRIVATE_ELEMENT: usize = 4;
const UPDATES_PER_PRIVATE_THREAD: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScatterPlan {
    pub collisions: Collisions,
    /// The neighbouring elements of a window that an invocation takes together.
    pub vector: usize,
    /// How many such vectors it takes. Between one and the next lie those of the rest of the workgroup.
    pub pieces: usize,
    /// The windows that are written out in the body of a loop over them.
    pub unroll: usize,
    /// The sorted windows among which an invocation looks for the starts of runs.
    pub stretch: usize,
    pub distribution: Distribution,
    /// The most updates that an invocation applies to one element.
    pub longest_run: usize,
    /// The size of each workgroup's copy of the result, or zero if atomics go straight to the result.
    pub private_bytes: usize,
}

/// How updates with the same destination are kept in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Collisions {
    /// There are none.
    None,
    /// They are neighbours, and the invocation at the start of each run takes all of it.
    Sorted,
    /// Each invocation goes through all the indices.
    Walked,
    /// They are integers, and any order gives the same result.
    Atomic(Atomic),
}

impl Collisions {
    /// The best way, for indices in any order.
    pub(crate) fn choose(target: &Target, windows: &ScatterWindows, combiner: &Computation) -> Collisions {
        let would_drift = adds_floats(combiner) && is_crowded(windows);
        let can_walk = windows.steps() <= most_steps(target) && !would_drift;
        if can_walk && prefers_walking(target, windows) {
            return Collisions::Walked;
        }
        let atomic = operator(combiner).and_then(|op| atomic(op, combiner[combiner.root()].array().element_type()));
        // A software driver's atomics go lane by lane.
        atomic.filter(|_| on_gpu(target) || !can_walk).map_or(Collisions::Sorted, Collisions::Atomic)
    }
}

/// The atomic that applies `op` to each word of an element, if there is one. Narrow elements must be widened first.
fn atomic(op: BinaryOp, ty: ElementType) -> Option<Atomic> {
    if !ty.is_integer() && ty != ElementType::Pred {
        return None;
    }
    match op {
        BinaryOp::Add if ty.is_integer() => Some(Atomic::Add),
        BinaryOp::And => Some(Atomic::And),
        BinaryOp::Or => Some(Atomic::Or),
        BinaryOp::Xor => Some(Atomic::Xor),
        _ if ty.bit_width() > 32 => None,
        BinaryOp::Minimum => Some(if ty.is_signed() { Atomic::SignedMin } else { Atomic::UnsignedMin }),
        BinaryOp::Maximum => Some(if ty.is_signed() { Atomic::SignedMax } else { Atomic::UnsignedMax }),
        _ => None,
    }
}

/// The most updates that one invocation may apply, one after another.
pub(crate) fn most_steps(target: &Target) -> usize {
    // Half the budget is left for the loops of whatever is fused in.
    let within_budget = target.quirks.loop_budget.map_or(usize::MAX, |budget| budget as usize / 2);
    let within_watchdog = target.tuning.serial_steps.map_or(usize::MAX, |steps| steps as usize);
    within_budget.min(within_watchdog)
}

/// Whether a float sum over this many sorted indices leaves its long runs to a tree. No run is then longer than twice
/// [`LONGEST_PLAIN_RUN`].
pub(crate) fn sums_long_runs_apart(target: &Target, indices: usize) -> bool {
    indices > if on_gpu(target) { MANY_INDICES } else { most_steps(target) }
}

/// How many copies of the result should each take a share of the updates, if their order does not matter. A software
/// driver walks narrow windows with one lane, and its atomics are no quicker.
pub(crate) fn lane_copies(target: &Target, windows: &ScatterWindows) -> Option<usize> {
    let (steps, lanes) = (windows.steps(), one_subgroup(target).count);
    let copies = floor_power_of_two(count(windows.space) / count(windows.whole)).min(MOST_LANE_COPIES);
    let is_narrow = count(windows.space) / steps < lanes;
    // Windows that could overlap are first cut into their elements.
    let fits = count(windows.space).div_ceil(copies) <= most_steps(target);
    (!on_gpu(target) && is_narrow && steps >= MANY_INDICES && copies >= lanes && fits).then_some(copies)
}

/// Whether it is quicker for each invocation to go through all the indices than to sort them first.
fn prefers_walking(target: &Target, windows: &ScatterWindows) -> bool {
    let (steps, places) = (windows.steps(), windows.places());
    if on_gpu(target) {
        return steps <= FEW_INDICES || count(windows.space) / steps >= parallelism(target) / 2;
    }
    let saves_stores = windows.size() >= one_subgroup(target).count && steps >= UPDATES_WORTH_SORTING * places;
    !(steps >= MANY_INDICES && saves_stores && counts_keys(target, steps, places + 1))
}

/// Whether a float sum needs its indices sorted for accuracy, since only a sorted run can be compensated: it is sure to
/// have a long run, or could have a very long one.
fn is_crowded(windows: &ScatterWindows) -> bool {
    windows.steps() > (windows.places() * LONGEST_PLAIN_RUN).min(LONGEST_UNCOMPENSATED_SUM)
}

impl ScatterPlan {
    pub(super) fn new(Problem { module, body, target, .. }: Problem, scatter: &Scatter) -> Self {
        let root = &body[body.root()];
        let combiner = &module[root.op.called()[0]];
        let windows = ScatterWindows::of(body, root, scatter);
        let (space, steps) = (windows.space, windows.steps());

        let is_whole_words = root.shape.arrays().all(|array| array.element_type().bit_width() >= 32);
        let (collisions, longest_run) = match Collisions::choose(target, &windows, combiner) {
            _ if scatter.unique_indices => (Collisions::None, 1),
            _ if scatter.indices_are_sorted => {
                let is_cut = adds_floats(combiner) && sums_long_runs_apart(target, steps);
                (Collisions::Sorted, if is_cut { 2 * LONGEST_PLAIN_RUN } else { steps })
            }
            atomic @ Collisions::Atomic(_) if is_whole_words => (atomic, 1),
            _ => (Collisions::Walked, steps),
        };

        let updates = &root.operands[root.operands.len() / 2 + 1..];
        let trace = Trace::new(body, updates.iter().map(|&update| (update, Unknowns::any_point(space))));
        let weight = cost::weight(module, target, body, &trace) + cost::called(module, target, root);
        let copies = floor_power_of_two(UNROLLED_OPERATIONS / weight.max(1));
        let has_vectors = windows.rows_are_contiguous() && !matches!(collisions, Collisions::Atomic(_));
        let row = if has_vectors { space[space.len() - 1] } else { 1 };
        let vector = run_length(row, if copies >= VECTOR { VECTOR } else { 1 });
        let elements = if collisions == Collisions::Walked { count(space) / steps } else { count(space) };
        let distribution = Distribution::new(target, elements / vector, longest_run);
        let plan = ScatterPlan {
            collisions,
            vector,
            pieces: 1,
            unroll: 1,
            stretch: 1,
            distribution,
            longest_run,
            private_bytes: 0,
        };
        match collisions {
            Collisions::Atomic(_) => plan.with_private_copies(target, count(windows.whole), root.shape.byte_size()),
            Collisions::Sorted | Collisions::Walked if !on_gpu(target) && steps > FEW_INDICES => {
                plan.for_software(target, &windows, software_run(target, &root.shape), row, copies)
            }
            _ => plan,
        }
    }

    /// A software driver takes long over each trip of a loop, so a trip does much. `row` is the length of the windows'
    /// contiguous rows, `store` how many elements are best stored at once, and `copies` how often an update's code may
    /// be written out.
    fn for_software(self, target: &Target, windows: &ScatterWindows, store: usize, row: usize, copies: usize) -> Self {
        let (steps, mut threads) = (windows.steps(), one_subgroup(target));
        let is_sorted = self.collisions == Collisions::Sorted;
        let within_budget = most_steps(target) / (self.longest_run + 2);
        let stretch = if is_sorted { within_budget.clamp(1, LONGEST_STRETCH) } else { steps };
        let (mut vector, mut pieces) = (self.vector, 1);
        // A subgroup that stays within a row has the same index in every lane, and plain vector loads.
        if row.is_multiple_of(threads.count) {
            // A run is stored only once, and loads are quickest if neighbouring lanes take neighbouring elements.
            vector = if is_sorted { 1 } else { run_length(row / threads.count, store.min(copies)) };
            pieces = run_length(row / threads.count, MOST_ELEMENTS.min(copies)) / vector;
        }
        let side_by_side = if is_sorted { windows.size() } else { count(windows.space) / steps };
        // A workgroup of one invocation runs as scalar code, which beats a vector with few useful lanes.
        if 4 * side_by_side / (vector * pieces) <= threads.count {
            threads = Threads { count: 1, in_subgroups: false };
        }
        let room = if is_sorted { copies } else { copies.min(MOST_ELEMENTS) } / (vector * pieces);
        let unroll = if steps >= MANY_INDICES { room.clamp(1, SERIAL_UNROLL) } else { 1 };
        let tasks = count(windows.space) / steps * steps.div_ceil(stretch) / (vector * pieces);
        ScatterPlan { vector, pieces, unroll, stretch, distribution: Distribution::over(tasks, threads, 1), ..self }
    }

    /// Gives each workgroup a copy of a result of so many `elements` and `bytes`, if it is small and crowded.
    fn with_private_copies(self, target: &Target, elements: usize, bytes: usize) -> Self {
        let tasks = self.distribution.tasks;
        let fits = bytes <= LARGEST_PRIVATE_COPY.min(target.limits.shared_memory_bytes as usize);
        if !on_gpu(target) || !fits || tasks < UPDATES_PER_PRIVATE_ELEMENT * elements {
            return self;
        }
        let count = floor_power_of_two(PRIVATE_WORKGROUP.min(target.limits.workgroup_size as usize));
        let per_thread = (UPDATES_PER_PRIVATE_ELEMENT * elements / count).max(UPDATES_PER_PRIVATE_THREAD);
        let distribution = Distribution::over(tasks, Threads { count, in_subgroups: false }, per_thread);
        ScatterPlan { distribution, private_bytes: bytes, ..self }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { shared_bytes: self.private_bytes, ..self.distribution.resources() }
    }
}

impl fmt::Display for ScatterPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indices = match self.collisions {
            Collisions::None => "unique",
            Collisions::Sorted => "sorted",
            Collisions::Walked => "walked",
            Collisions::Atomic(_) if self.private_bytes > 0 => "private-atomic",
            Collisions::Atomic(_) => "atomic",
        };
        write!(f, "scatter indices={indices} vector={} pieces={} {}", self.vector, self.pieces, self.distribution)
    }
}

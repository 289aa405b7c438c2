//! Plans for row and column reductions, and for normalisations.
//!
//! The result's axes split into those that pick a *row* and the rest. A *team* of lanes shares each row.

use std::fmt;

use xlava_hlo::{Computation, InstructionId};
use xlava_kernel::{Index, Threads};

use super::threads::{SMALLEST_WORKGROUP, full_vector, one_subgroup, software_run};
use super::{
    Problem, Resources, Thrift, UNROLLED_OPERATIONS, VECTOR, floor_power_of_two, on_gpu, parallelism, run_length,
};
use crate::analysis::{Method, Reduction, Trace, Unknowns, axes_of, cost, count, dims, pick};

pub(super) const LARGEST_WORKGROUP: usize = 256;
/// Short rows share a workgroup until it has this many invocations.
const USUAL_WORKGROUP: usize = 128;
/// The terms that each lane should take, at least, in a long row and in a column.
const TERMS_PER_ROW_LANE: usize = 8;
const TERMS_PER_COLUMN_LANE: usize = 4;
/// Joining lanes takes many copies of the reducer. With a heavy one, a row of up to this many terms gets a single lane.
const MOST_TERMS_OF_ONE_LANE: usize = 256;
/// The neighbouring columns that a workgroup takes, which is enough to use whole cache lines.
pub(super) const COLUMN_TEAMS: usize = 32;
/// Vectors of columns must leave this many invocations side by side.
const FEWEST_COLUMN_VECTORS: usize = 64;
/// The most elements of a row that a lane keeps in its registers, and about the most operations to write out for them.
const MOST_ELEMENTS_IN_REGISTERS: usize = 64;
const MOST_OPERATIONS_IN_REGISTERS: usize = 8192;
/// Software teams take several runs of columns at once only while that leaves this many workgroups.
const FEWEST_SOFTWARE_WORKGROUPS: usize = 4;
/// A shorter row goes to a single lane, since joining the lanes' sums would take longer than forming them.
const FEWEST_SOFTWARE_TERMS_PER_LANE: usize = 4;
/// About how many vectors of terms a software workgroup takes, to spread the driver's cost of starting one.
const SOFTWARE_STEPS_PER_WORKGROUP: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReducePlan {
    /// The reductions that are computed once for each row, in order.
    pub reductions: Vec<InstructionId>,
    /// The result's axes that pick a row.
    pub row_axes: Vec<usize>,
    pub direction: Direction,
    /// The invocations that share a row.
    pub lanes: usize,
    /// The sets of such lanes in a workgroup.
    pub teams: usize,
    /// A team has `turns` runs of `row_vector` neighbouring rows.
    pub turns: usize,
    pub row_vector: usize,
    /// How many such sets of rows a workgroup takes, one after another.
    pub rounds: usize,
    /// The neighbouring terms that a lane takes at once, at most.
    pub term_vector: usize,
    /// The neighbouring results of a row that a lane stores at once, at most.
    pub store_vector: usize,
    /// About how many operations the body of a loop may hold.
    pub unrolled_operations: usize,
    pub in_subgroups: bool,
    /// Whether every pass over a row is written out whole, so that each finds what earlier ones loaded and computed
    /// still in registers. A softmax then computes each exponential once.
    pub in_registers: bool,
    /// The shared memory for each invocation and row, at most.
    exchange_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    /// Neighbouring terms are neighbours in memory, and so go to neighbouring invocations.
    Row,
    /// Neighbouring results are.
    Column,
}

impl ReducePlan {
    /// The plan for the last reduction that is needed once for each row, and for all others with the same rows.
    pub(super) fn new(problem: Problem) -> Option<Self> {
        let body = problem.body;
        let (trace, rank) = (Trace::of_root(body), dims(body.result_shape()).len());
        let row_axes_of = |id: InstructionId| {
            Reduction::of(body, &body[id]).filter(|reduction| reduction.method() != Method::Inline)?;
            let [at] = trace.points(id) else { return None };
            axes_of(at, rank)
        };
        let row_axes = body.ids().rev().find_map(row_axes_of)?;
        let reductions = Vec::from_iter(body.ids().filter(|&id| row_axes_of(id).as_ref() == Some(&row_axes)));

        let longest = *reductions.iter().max_by_key(|&&id| count(&reduction(body, id).terms))?;
        let direction = direction(body, &reduction(body, longest), &trace.points(longest)[0], &row_axes);
        // Each invocation may pass its accumulators through shared memory twice.
        let accumulators = reductions.iter().flat_map(|&id| body[id].shape.arrays());
        let exchange_bytes = accumulators.map(|array| 2 * array.element_type().byte_size().max(8)).sum();
        let serial = ReducePlan {
            reductions,
            row_axes,
            direction,
            lanes: 1,
            teams: 1,
            turns: 1,
            row_vector: 1,
            rounds: 1,
            term_vector: 1,
            store_vector: 1,
            unrolled_operations: UNROLLED_OPERATIONS,
            in_subgroups: true,
            in_registers: false,
            exchange_bytes,
        };
        Some(if on_gpu(problem.target) { serial.for_gpu(problem) } else { serial.for_software(problem) })
    }

    pub(super) fn alternatives(&self, problem: Problem) -> Vec<Self> {
        if !on_gpu(problem.target) {
            return Vec::new();
        }
        let teams = if self.direction == Direction::Row { 1 } else { self.teams };
        let lanes = [self.lanes / 4, self.lanes * 4].into_iter();
        let useful = lanes.filter(|lanes| (1..=self.terms(problem.body)).contains(lanes));
        useful.map(|lanes| ReducePlan { lanes, teams, ..self.clone() }.within_limits(problem)).collect()
    }

    pub(super) fn with_thrift(&self, thrift: Thrift) -> Self {
        match thrift {
            Thrift::Some => ReducePlan { unrolled_operations: self.unrolled_operations / 2, ..self.clone() },
            Thrift::Most => {
                let turns = self.turns.min(if self.direction == Direction::Row { 1 } else { 2 });
                ReducePlan { unrolled_operations: 0, turns, rounds: self.rounds * self.turns / turns, ..self.clone() }
            }
        }
    }

    fn for_software(self, problem: Problem) -> Self {
        let Problem { body, target, .. } = problem;
        let threads = one_subgroup(target).count;
        let terms = self.terms(body);
        let can_share_rows = target.limits.subgroup_size.is_some() && terms >= FEWEST_SOFTWARE_TERMS_PER_LANE * threads;
        // Each lane loads whole words.
        let per_word = self.widest_vector(problem, full_vector(body) / VECTOR);
        let plan = match self.direction {
            Direction::Row if can_share_rows => {
                let term_vector = per_word.min(floor_power_of_two(terms / threads));
                let store_vector = software_run(target, body.result_shape());
                // Several rows at once hide the latency of each one's sum, and share what they all read.
                let is_plain =
                    self.results_per_row(body) == 1 && self.rows(body) >= VECTOR * FEWEST_SOFTWARE_WORKGROUPS;
                let turns = if is_plain { self.widest_vector(problem, VECTOR) } else { 1 };
                ReducePlan { lanes: threads, term_vector, store_vector, turns, ..self }
            }
            Direction::Row => ReducePlan { teams: threads, ..self },
            // Several vectors of rows at once, so that each cache line is used whole.
            Direction::Column => {
                let available = floor_power_of_two(self.rows(body) / threads / FEWEST_SOFTWARE_WORKGROUPS);
                let row_vector = run_length(self.rows(body), per_word.min(available));
                let sums = available.min(2 * self.widest_vector(problem, VECTOR));
                ReducePlan { teams: threads, row_vector, turns: (sums / row_vector).max(1), ..self }
            }
        };
        let sets = plan.rows(body).div_ceil(plan.teams * plan.turns * plan.row_vector);
        let steps = terms.max(plan.results_per_row(body)).div_ceil(plan.lanes);
        let to_spread_the_start = SOFTWARE_STEPS_PER_WORKGROUP / (plan.turns * steps);
        ReducePlan { rounds: to_spread_the_start.min(sets / FEWEST_SOFTWARE_WORKGROUPS).max(1), ..plan }
    }

    fn for_gpu(self, problem: Problem) -> Self {
        let (rows, terms) = (self.rows(problem.body), self.terms(problem.body));
        if terms <= MOST_TERMS_OF_ONE_LANE && self.has_heavy_reducer(problem) {
            return self.within_limits(problem);
        }
        let vector = self.widest_vector(problem, full_vector(problem.body));
        let plan = match self.direction {
            Direction::Row => {
                let for_long_rows = floor_power_of_two(terms / TERMS_PER_ROW_LANE.max(vector));
                let for_short_rows = floor_power_of_two(terms / run_length(terms, vector)).min(SMALLEST_WORKGROUP);
                let lanes = for_long_rows.max(for_short_rows);
                ReducePlan { lanes, term_vector: vector, store_vector: vector, ..self }
            }
            Direction::Column => {
                let widest = vector.min(floor_power_of_two(rows / FEWEST_COLUMN_VECTORS));
                let row_vector = run_length(rows, if widest >= VECTOR { widest } else { 1 });
                let runs = rows / row_vector;
                let to_fill_the_device = parallelism(problem.target) / runs.max(1);
                let lanes = floor_power_of_two(to_fill_the_device.min(terms / TERMS_PER_COLUMN_LANE));
                ReducePlan { lanes, teams: runs.next_power_of_two().min(COLUMN_TEAMS), row_vector, ..self }
            }
        };
        plan.within_limits(problem)
    }

    /// Shrinks the workgroup to what the device allows, or fills it up with more teams.
    fn within_limits(self, problem: Problem) -> Self {
        let limits = &problem.target.limits;
        let by_shared_memory = limits.shared_memory_bytes as usize / (self.row_vector * self.exchange_bytes);
        let most = floor_power_of_two(by_shared_memory.min(limits.workgroup_size as usize).min(LARGEST_WORKGROUP));
        let teams = self.teams.min(most);
        let lanes = self.lanes.min(most / teams);
        let teams = teams.max(most.min(USUAL_WORKGROUP) / lanes);
        let plan = ReducePlan { lanes, teams, in_subgroups: lanes > 1, ..self };
        ReducePlan { in_registers: plan.fits_in_registers(problem), ..plan }
    }

    /// Whether a row is gone through more than once, and a lane's share of it is small enough to keep meanwhile.
    fn fits_in_registers(&self, Problem { module, body, target, .. }: Problem) -> bool {
        let results_per_row = self.results_per_row(body);
        let passes = self.reductions.len() + usize::from(results_per_row > 1);
        let elements = self.terms(body).max(results_per_row).div_ceil(self.lanes) * self.row_vector;
        let operations = elements * cost::weight(module, target, body, &Trace::of_root(body));
        let is_small = elements <= MOST_ELEMENTS_IN_REGISTERS && operations <= MOST_OPERATIONS_IN_REGISTERS;
        passes > 1 && self.lanes > 1 && is_small
    }

    pub(crate) fn rows(&self, body: &Computation) -> usize {
        count(&pick(dims(body.result_shape()), &self.row_axes))
    }

    fn results_per_row(&self, body: &Computation) -> usize {
        count(dims(body.result_shape())) / self.rows(body).max(1)
    }

    /// The terms of the longest reduction.
    fn terms(&self, body: &Computation) -> usize {
        self.reductions.iter().map(|&id| count(&reduction(body, id).terms)).fold(1, usize::max)
    }

    fn has_heavy_reducer(&self, Problem { module, body, target, .. }: Problem) -> bool {
        self.reductions.iter().any(|&id| cost::called(module, target, &body[id]) > UNROLLED_OPERATIONS)
    }

    /// The widest vector, up to `most` elements, whose terms are light enough to write out.
    fn widest_vector(&self, Problem { module, body, target, .. }: Problem, most: usize) -> usize {
        let weight: usize =
            self.reductions.iter().map(|&id| cost::term_weight(module, target, body, &reduction(body, id))).sum();
        if weight * VECTOR <= UNROLLED_OPERATIONS { most } else { 1 }
    }

    pub(crate) fn threads(&self) -> Threads {
        Threads { count: self.lanes * self.teams, in_subgroups: self.in_subgroups }
    }

    pub(super) fn resources(&self) -> Resources {
        let threads = self.threads().count;
        let shared_bytes = if self.lanes > 1 { threads * self.row_vector * self.exchange_bytes } else { 0 };
        Resources { threads, shared_bytes }
    }
}

fn reduction(body: &Computation, id: InstructionId) -> Reduction<'_> {
    Reduction::of(body, &body[id]).expect("a plan lists only reductions")
}

/// Which way the largest input of `reduction` is contiguous, when its result at `at` is computed.
fn direction(body: &Computation, reduction: &Reduction, at: &[Index], row_axes: &[usize]) -> Direction {
    let whole = dims(body.result_shape());
    let Some(&row_axis) = row_axes.last() else { return Direction::Row };
    let Some(term_axis) = reduction.terms.iter().rposition(|&extent| extent > 1) else { return Direction::Row };
    let term = Unknowns::any_point(&[whole, &reduction.terms].concat()).split_off(whole.len());
    let trace = Trace::within_rows(body, reduction.reads(at, &term).into_iter().map(|read| (read.operand, read.at)));
    let Some((_, position)) = trace.largest_load(body) else { return Direction::Row };

    let along_rows = Trace::stride(&position, row_axis, whole[row_axis]);
    let along_terms = Trace::stride(&position, whole.len() + term_axis, reduction.terms[term_axis]);
    if along_rows == 0 || along_terms <= along_rows { Direction::Row } else { Direction::Column }
}

impl fmt::Display for ReducePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, vector) = match self.direction {
            Direction::Row => ("row-reduce", self.term_vector),
            Direction::Column => ("column-reduce", self.row_vector * self.turns),
        };
        write!(f, "{name} reductions={} lanes={} vector={vector}", self.reductions.len(), self.lanes)?;
        if self.direction == Direction::Row && self.turns > 1 {
            write!(f, " rows={}", self.turns)?;
        }
        if self.in_registers { f.write_str(" in-registers") } else { Ok(()) }
    }
}

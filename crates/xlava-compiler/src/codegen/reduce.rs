//! Row and column reductions, and normalisations.
//!
//! The lanes that share a row compute each of its reductions once, in order, and then write the row's results: one
//! for a plain reduction, and many for a softmax.

use xlava_hlo::other_dims;
use xlava_kernel::{Index, Kernel};

use super::accumulate;
use super::elemental::{Elemental, Parts};
use super::lanes::Team;
use super::summation::PLAIN_CHAIN;
use super::walk::{Block, Run, Walk};
use crate::analysis::{Point, Reduction, Trace, Unknowns, cost, count, pick, place};
use crate::schedule::reduce::{Direction, ReducePlan};
use crate::schedule::run_length;

/// A walk of up to this many steps is written out whole.
const MOST_UNROLLED_STEPS: usize = 8;
/// The steps in the body of a longer walk's loop.
const LOOP_UNROLL: usize = 4;

/// One invocation's share of the work.
struct Emitter<'a, 'k> {
    k: &'k Kernel,
    elemental: &'a Elemental<'k>,
    plan: &'a ReducePlan,
    thread: Index,
    /// Its place among the lanes that share its rows.
    lane: Index,
    /// The result's axes that run along a row.
    other_axes: Vec<usize>,
}

pub(super) fn emit(elemental: &Elemental, plan: &ReducePlan) {
    let (k, whole) = (elemental.k, elemental.dims());
    let row_dims = pick(whole, &plan.row_axes);
    let (extent, block_size) = (count(&row_dims), plan.teams * plan.row_vector);
    k.launch(extent.div_ceil(plan.rounds * plan.turns * block_size), plan.threads(), |workgroup, thread| {
        let (lane, team) = match plan.direction {
            Direction::Row => (&thread % plan.lanes, &thread / plan.lanes),
            Direction::Column => (&thread / plan.teams, &thread % plan.teams),
        };
        let other_axes = other_dims(whole.len(), &[&plan.row_axes]);
        let emitter = Emitter { k, elemental, plan, thread, lane, other_axes };
        k.repeat(plan.rounds, |round| {
            let first = (workgroup * plan.rounds + round) * plan.turns;
            let blocks = (0..plan.turns).map(|turn| Block::new(&(&first + turn), block_size, extent, plan.row_vector));
            let runs = Vec::from_iter(blocks.map(|block| block.run(k, &team * plan.row_vector, plan.row_vector)));
            let rows = Vec::from_iter(runs.iter().flat_map(|run| &run.positions).map(|row| row.delinearize(&row_dims)));
            emitter.reduce(&rows);
            emitter.write(&runs, &rows);
        });
    });
}

impl<'k> Emitter<'_, 'k> {
    /// The point of the result at a place along a row.
    fn point(&self, row: &[Index], along: &[Index]) -> Point {
        place(self.elemental.dims().len(), &[(&self.plan.row_axes, row), (&self.other_axes, along)])
    }

    /// Computes each reduction of `rows`, and leaves its results where the rest of the fusion will find them.
    fn reduce(&self, rows: &[Point]) {
        let body = self.elemental.body;
        let anywhere = pick(&Unknowns::any_point(self.elemental.dims()), &self.other_axes);
        let traces =
            Vec::from_iter(rows.iter().map(|row| Trace::new(body, [(body.root(), self.point(row, &anywhere))])));
        for &id in &self.plan.reductions {
            let reduction = Reduction::of(body, &body[id]).expect("a plan lists only reductions");
            let points = Vec::from_iter(traces.iter().map(|trace| trace.points(id)[0].clone()));
            let results = match self.plan.lanes {
                1 => accumulate::serial(self.elemental, &reduction, &points, self.plan.unrolled_operations),
                _ => self.across_lanes(&reduction, &points),
            };
            for (at, parts) in points.iter().zip(results) {
                self.elemental.remember(id, at, parts);
            }
        }
    }

    /// The results of `reduction` at `points`, in every lane.
    fn across_lanes(&self, reduction: &Reduction, points: &[Point]) -> Vec<Parts<'k>> {
        let (elemental, plan) = (self.elemental, self.plan);
        let terms = count(&reduction.terms);
        let commutes = reduction.commutes(elemental.module);
        let weight =
            cost::term_weight(elemental.module, elemental.k.target(), elemental.body, reduction) * points.len();
        let walk = Walk { in_order: !commutes, ..self.walk(terms, run_length(terms, plan.term_vector), weight) };

        let take_run = |before: Vec<Parts<'k>>, run: &Run<'k>| {
            let mut totals = before.clone();
            for position in &run.positions {
                let term = position.delinearize(&reduction.terms);
                totals = accumulate::step_all(elemental, reduction, totals, points, &term);
            }
            run.counts.select(totals, before)
        };
        let start = accumulate::start_all(elemental, reduction, points.len(), walk.steps() * walk.width);
        let accumulators = walk.fold_rounds(self.k, &self.lane, start, |mut accumulators, runs| {
            for block in runs.chunks(PLAIN_CHAIN / walk.width) {
                accumulators = accumulators.add_block(|totals| block.iter().fold(totals, take_run));
            }
            accumulators
        });
        let partial = accumulators.totals();

        let spacing = if plan.direction == Direction::Row { 1 } else { plan.teams };
        let team = Team { lanes: plan.lanes, spacing, threads: plan.threads().count };
        let totals = team.all_reduce(self.k, &self.thread, partial, commutes, |earlier, later| {
            let pairs = earlier.into_iter().zip(later);
            pairs.map(|(earlier, later)| accumulate::combine(elemental, reduction, earlier, later)).collect()
        });
        totals.into_iter().map(|total| accumulate::finish(reduction, total)).collect()
    }

    /// Stores the results of `rows`, in vectors along whichever axis is the result's last.
    fn write(&self, runs: &[Run<'k>], rows: &[Point]) {
        let Elemental { module, body, .. } = *self.elemental;
        let (plan, whole) = (self.plan, self.elemental.dims());
        let along = pick(whole, &self.other_axes);
        let trace = Trace::within_rows(body, [(body.root(), Unknowns::any_point(whole))]);
        let weight = cost::weight(module, self.k.target(), body, &trace) * rows.len();
        let along_vector = run_length(contiguous(whole, &self.other_axes), plan.store_vector);
        let across_vector = run_length(contiguous(whole, &plan.row_axes), plan.row_vector);

        self.walk(count(&along), along_vector, weight).fold(self.k, &self.lane, (), |(), run| {
            let places = Vec::from_iter(run.positions.iter().map(|position| position.delinearize(&along)));
            for (row_run, rows) in runs.iter().zip(rows.chunks(plan.row_vector)) {
                let points = Vec::from_iter(rows.iter().flat_map(|row| places.iter().map(|at| self.point(row, at))));
                self.k.when(run.counts & row_run.counts, || {
                    points.chunks(along_vector.max(across_vector)).for_each(|vector| self.elemental.write(vector));
                });
            }
        });
    }

    /// Shares `extent` positions among the lanes. Each position takes about `weight` operations.
    fn walk(&self, extent: usize, width: usize, weight: usize) -> Walk {
        let walk = Walk { extent, width, lanes: self.plan.lanes, unroll: 1, in_order: false };
        let room = (self.plan.unrolled_operations / (weight * width).max(1)).max(1);
        let is_short = self.plan.in_registers || walk.steps() <= room.min(MOST_UNROLLED_STEPS);
        Walk { unroll: if is_short { walk.steps().max(1) } else { room.min(LOOP_UNROLL) }, ..walk }
    }
}

/// How many neighbouring elements of an array of `dims` differ only along `axes`.
fn contiguous(dims: &[usize], axes: &[usize]) -> usize {
    let trailing = (0..dims.len()).rev().take_while(|axis| dims[*axis] == 1 || axes.contains(axis));
    trailing.map(|axis| dims[axis]).product()
}

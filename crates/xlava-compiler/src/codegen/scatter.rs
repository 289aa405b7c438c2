//! The scatter emitter. It updates in place, and each destination belongs to one invocation, which applies its updates
//! in the order of their indices. So no value needs an atomic, and every run gives the same bits.

use xlava_hlo::{ComputationId, InstructionId, Op};
use xlava_kernel::{Bundle, Element, Index, Value};

use super::elemental::{Elemental, Parts};
use super::summation::{nothing, two_sum};
use super::walk::distribute;
use crate::analysis::{Point, ScatterWindows, adds_floats, pick};
use crate::schedule::scatter::{Collisions, LONGEST_PLAIN_RUN, ScatterPlan};

/// A float total, and what rounding has lost of it.
type Sum<'k> = (Element<'k>, Element<'k>);

struct Emitter<'a, 'k> {
    elemental: &'a Elemental<'k>,
    windows: ScatterWindows<'k>,
    combiner: ComputationId,
    indices: InstructionId,
    updates: &'k [InstructionId],
    plan: &'a ScatterPlan,
}

pub(super) fn emit(elemental: &Elemental, plan: &ScatterPlan) {
    let root = elemental.root();
    let Op::Scatter { dims, combiner } = &root.op else { unreachable!("the plan is for a scatter") };
    let windows = ScatterWindows::of(elemental.body, root, dims);
    let rest = &root.operands[root.operands.len() / 2..];
    let emitter = Emitter { elemental, windows, combiner: *combiner, indices: rest[0], updates: &rest[1..], plan };
    match plan.collisions {
        Collisions::None => {
            emitter.for_each_point(emitter.windows.space, |at| emitter.apply(&at, &emitter.starts(&at)))
        }
        Collisions::Sorted => emitter.reduce_runs(),
        Collisions::Walked => emitter.walk(),
    }
}

impl<'k> Emitter<'_, 'k> {
    fn for_each_point(&self, space: &[usize], visit: impl FnOnce(Point)) {
        let ScatterPlan { vector, distribution, .. } = *self.plan;
        distribute(self.elemental.k, distribution, |task| visit((task * vector).delinearize(space)));
    }

    /// Each invocation goes through all the indices, and takes from each window the element whose destination is
    /// congruent to its own offset. So even windows that overlap never share a destination between invocations.
    fn walk(&self) {
        let ScatterWindows { space, serial_axes, scatter, .. } = &self.windows;
        let mut offsets = space.to_vec();
        serial_axes.iter().for_each(|&axis| offsets[axis] = 1);
        self.for_each_point(&offsets, |own| {
            self.elemental.k.repeat(self.windows.steps(), |step| {
                let mut at = self.at_step(&own, &step);
                let starts = self.starts(&at);
                for (&axis, start) in scatter.scatter_dims_to_operand_dims.iter().zip(&starts) {
                    if let Some(along) = self.windows.update_axis(axis) {
                        at[along] = (&at[along] - start) % space[along];
                    }
                }
                self.apply(&at, &starts);
            });
        });
    }

    /// The invocation at the start of each run of equal indices reduces the whole run in its registers.
    fn reduce_runs(&self) {
        let (k, steps, ScatterWindows { space, serial_axes, .. }) =
            (self.elemental.k, self.windows.steps(), &self.windows);
        self.for_each_point(space, |own| {
            let (first, starts) =
                (Index::linearize(&pick(&own, serial_axes), &pick(space, serial_axes)), self.starts(&own));
            let belongs = |step: Index| {
                let others = self.starts(&self.at_step(&own, &step.within(steps)));
                others.iter().zip(&starts).fold(k.is_within(&step, steps), |all, (a, b)| all & k.same(a, b))
            };
            k.when(!belongs(&first - 1), || {
                self.modify(&own, &starts, |totals| {
                    if steps <= LONGEST_PLAIN_RUN || !adds_floats(&self.elemental.module[self.combiner]) {
                        return self.fold_run(&own, &first, belongs, totals, |totals, at| self.combine(totals, at));
                    }
                    let is_long = belongs(&first + LONGEST_PLAIN_RUN);
                    let wide = Element::accumulator_type(totals[0][0].ty());
                    let sums = Vec::from_iter(totals.iter().map(|total| (total[0], nothing(&total[0].convert(wide)))));
                    let sums = self.fold_run(&own, &first, belongs, sums, |sums, at| self.add(sums, at, is_long));
                    sums.into_iter().map(|(total, _)| vec![total]).collect()
                });
            });
        });
    }

    /// Passes `state` through `take` at the point like `own` in each window from `first` on that `belongs` to its run.
    fn fold_run<T: Bundle<'k>>(
        &self,
        own: &[Index],
        first: &Index,
        belongs: impl Fn(Index) -> Value<'k>,
        state: T,
        take: impl FnOnce(T, &[Index]) -> T,
    ) -> T {
        let (k, steps) = (self.elemental.k, self.windows.steps());
        // Each window is in one run, and there is an invocation for each window.
        let (_, state) = k.amortized(steps as u64, || {
            k.repeat_while(steps as u64, (k.index_value(first), state), |(step, state)| {
                let index = step.to_index(0, steps as i64 - 1);
                ((step + 1, take(state, &self.at_step(own, &index))), belongs(index + 1))
            })
        });
        state
    }

    /// Adds the updates from `at` on to `sums`. In a long run each sum passes its rounding error on to the next update.
    fn add(&self, sums: Vec<Sum<'k>>, at: &[Index], is_long: Value<'k>) -> Vec<Sum<'k>> {
        let add = |(offset, (total, error)): (usize, Sum<'k>)| {
            let update = self.updates_at(at, offset)[0].convert(error.ty());
            let (total, error) = two_sum(total, update + error);
            (total, is_long.select(error, nothing(&error)))
        };
        sums.into_iter().enumerate().map(add).collect()
    }

    /// The point like `at` in window number `step` of its batch.
    fn at_step(&self, at: &[Index], step: &Index) -> Point {
        let (mut at, axes) = (at.to_vec(), &self.windows.serial_axes);
        axes.iter().zip(step.delinearize(&pick(self.windows.space, axes))).for_each(|(&axis, index)| at[axis] = index);
        at
    }

    /// The start of the window that holds `at`. One that is out of range stays so, but only just.
    fn starts(&self, at: &[Index]) -> Vec<Index> {
        let start = |(component, &axis)| {
            let start = self.elemental.get(self.indices, &self.windows.start_point(at, component));
            start.value().to_index(-1, self.windows.room(axis) as i64 + 1)
        };
        self.windows.scatter.scatter_dims_to_operand_dims.iter().enumerate().map(start).collect()
    }

    fn apply(&self, at: &[Index], starts: &[Index]) {
        self.modify(at, starts, |values| self.combine(values, at));
    }

    /// Replaces the destinations of the updates from `at` on, if their window fits.
    fn modify(&self, at: &[Index], starts: &[Index], change: impl FnOnce(Vec<Parts<'k>>) -> Vec<Parts<'k>>) {
        let k = self.elemental.k;
        let places = self.windows.scatter.scatter_dims_to_operand_dims.iter().map(|&axis| self.windows.room(axis) + 1);
        let fits =
            starts.iter().zip(places.clone()).fold(k.boolean(true), |all, (i, places)| all & k.is_within(i, places));
        k.when(fits, || {
            let starts: Vec<_> = starts.iter().zip(places).map(|(start, places)| start.within(places)).collect();
            let (first, outputs) = (self.windows.destination(at, &starts), self.elemental.outputs());
            let load = |offset| outputs.iter().map(|output| output.load(&(&first + offset))).collect();
            self.elemental.store(&first, &change((0..self.plan.vector).map(load).collect()));
        });
    }

    /// Combines `values` with the updates from `at` on.
    fn combine(&self, values: Vec<Parts<'k>>, at: &[Index]) -> Vec<Parts<'k>> {
        let combine = |(offset, values): (usize, Parts<'k>)| {
            self.elemental.call(self.combiner, values.into_iter().chain(self.updates_at(at, offset)))
        };
        values.into_iter().enumerate().map(combine).collect()
    }

    /// The updates that lie `offset` after `at`.
    fn updates_at(&self, at: &[Index], offset: usize) -> Parts<'k> {
        let mut at = at.to_vec();
        if let Some(last) = at.last_mut() {
            *last = &*last + offset;
        }
        self.updates.iter().map(|&update| self.elemental.get(update, &at)).collect()
    }
}

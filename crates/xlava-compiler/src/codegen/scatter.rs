//! The scatter emitter. It updates in place, and each destination belongs to one invocation, which applies its updates
//! in the order of their indices. So no float needs an atomic, and every run gives the same bits. Only integers, whose
//! order cannot matter, are left to [`atomics`].

mod atomics;
mod runs;

use xlava_hlo::{ComputationId, InstructionId, Op};
use xlava_kernel::{Index, Value};

use super::elemental::{Elemental, Parts};
use super::walk::{distribute, repeat_unrolled};
use crate::analysis::{Point, ScatterWindows, pick};
use crate::schedule::scatter::{Collisions, ScatterPlan};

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
        Collisions::Atomic(op) => atomics::emit(&emitter, op),
    }
}

impl<'k> Emitter<'_, 'k> {
    fn for_each_point(&self, space: &[usize], visit: impl FnOnce(Point)) {
        let ScatterPlan { vector, pieces, distribution, .. } = *self.plan;
        let lanes = if pieces > 1 { distribution.threads.count } else { 1 };
        distribute(self.elemental.k, distribution, |task| {
            visit(((&task / lanes * (lanes * pieces) + &task % lanes) * vector).delinearize(space));
        });
    }

    /// Where an invocation's elements of a window lie, from its first.
    fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let ScatterPlan { vector, pieces, distribution, .. } = *self.plan;
        (0..pieces * vector).map(move |at| at / vector * distribution.threads.count * vector + at % vector)
    }

    /// Each invocation goes through all the indices, and takes from each window the element whose destination is
    /// congruent to its own offset. So even windows that overlap never share a destination between invocations.
    fn walk(&self) {
        let ScatterWindows { space, serial_axes, scatter, .. } = &self.windows;
        let mut offsets = space.to_vec();
        serial_axes.iter().for_each(|&axis| offsets[axis] = 1);
        self.for_each_point(&offsets, |own| {
            repeat_unrolled(self.elemental.k, self.windows.steps(), self.plan.unroll, |step| {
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

    /// Applies the updates from `at` on, if their window fits.
    fn apply(&self, at: &[Index], starts: &[Index]) {
        self.elemental.k.when(self.fits(starts), || {
            let first = self.destination(at, starts);
            self.store(&first, &self.combine(self.load(&first), at));
        });
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.windows.scatter.scatter_dims_to_operand_dims.iter().map(|&axis| self.windows.room(axis) + 1)
    }

    fn fits(&self, starts: &[Index]) -> Value<'k> {
        let k = self.elemental.k;
        starts.iter().zip(self.places()).fold(k.boolean(true), |all, (start, places)| all & k.is_within(start, places))
    }

    /// The position that the update at `at` goes to, if its window fits.
    fn destination(&self, at: &[Index], starts: &[Index]) -> Index {
        let starts = Vec::from_iter(starts.iter().zip(self.places()).map(|(start, places)| start.within(places)));
        self.windows.destination(at, &starts)
    }

    /// This invocation's elements of the window whose first is at `first`.
    fn load(&self, first: &Index) -> Vec<Parts<'k>> {
        let outputs = self.elemental.outputs();
        self.offsets().map(|offset| outputs.iter().map(|output| output.load(&(first + offset))).collect()).collect()
    }

    fn store(&self, first: &Index, values: &[Parts<'k>]) {
        for (offset, vector) in self.offsets().step_by(self.plan.vector).zip(values.chunks(self.plan.vector)) {
            self.elemental.store(&(first + offset), vector);
        }
    }

    /// Combines `values` with the updates from `at` on.
    fn combine(&self, values: Vec<Parts<'k>>, at: &[Index]) -> Vec<Parts<'k>> {
        let combine = |(offset, values): (usize, Parts<'k>)| {
            self.elemental.call(self.combiner, values.into_iter().chain(self.updates_at(at, offset)))
        };
        self.offsets().zip(values).map(combine).collect()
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

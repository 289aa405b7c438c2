//! Scatters whose equal indices are neighbours. One invocation reduces each such run in its registers.

use xlava_kernel::{Bundle, Element, Index, Value};

use super::Emitter;
use crate::analysis::adds_floats;
use crate::codegen::summation::{nothing, two_sum};
use crate::schedule::scatter::LONGEST_PLAIN_RUN;

/// A float total, and what rounding has lost of it.
type Sum<'k> = (Element<'k>, Element<'k>);

/// The run that a window is in.
struct Run<'a, 'k> {
    emitter: &'a Emitter<'a, 'k>,
    /// An invocation's point in any window of the batch.
    own: &'a [Index],
    starts: Vec<Index>,
}

impl<'k> Emitter<'_, 'k> {
    /// Each invocation has a stretch of windows, and takes the runs that begin there.
    pub(super) fn reduce_runs(&self) {
        let (k, steps, stretch) = (self.elemental.k, self.windows.steps(), self.plan.stretch);
        let &[axis] = &self.windows.serial_axes[..] else { unreachable!("sorted windows form one line") };
        let mut space = self.windows.space.to_vec();
        space[axis] = steps.div_ceil(stretch);
        self.for_each_point(&space, |own| {
            let first = &own[axis] * stretch;
            if stretch == 1 {
                self.reduce_if_first(&own, &first);
                return;
            }
            let (start, end) = (k.index_value(&first), (&first + stretch).clamp(1, steps as i64));
            let last = Run::of(self, &own, &(&end - 1));
            let is_within_one_run = last.has(&first - 1) & self.fits(&last.starts);
            k.when(!is_within_one_run, || {
                k.repeat_while(stretch as u64, start, |step| {
                    step.assume_as_uniform_as(start);
                    let next = self.reduce_if_first(&own, &step.to_index(0, steps as i64 - 1)).cast(step.ty());
                    (next, next.lt(k.index_value(&end).cast(step.ty())))
                });
            });
        });
    }

    /// Applies the run that begins with window `step`, if one does. Gives the next window that may begin one.
    fn reduce_if_first(&self, own: &[Index], step: &Index) -> Value<'k> {
        let (k, run) = (self.elemental.k, Run::of(self, own, step));
        let reduce = || {
            let destination = self.destination(own, &run.starts);
            let totals = self.load(&destination);
            let plain = || run.fold(step, totals.clone(), |totals, at| self.combine(totals, at));
            let compensated = || {
                let wide = Element::accumulator_type(totals[0][0].ty());
                let sums = Vec::from_iter(totals.iter().map(|total| (total[0], nothing(&total[0].convert(wide)))));
                let (next, sums) = run.fold(step, sums, |sums, at| self.add(sums, at));
                (next, sums.into_iter().map(|(total, _)| vec![total]).collect())
            };
            let can_drift = adds_floats(&self.elemental.module[self.combiner]);
            let is_long = k.boolean(can_drift) & run.has(step + LONGEST_PLAIN_RUN);
            let (next, totals) = k.branch(is_long, compensated, plain);
            self.store(&destination, &totals);
            next
        };
        k.branch(!run.has(step - 1) & self.fits(&run.starts), reduce, || k.index_value(step) + 1)
    }

    /// Adds the updates from `at` on to `sums`. Each passes its rounding error on to the next update.
    fn add(&self, sums: Vec<Sum<'k>>, at: &[Index]) -> Vec<Sum<'k>> {
        let add = |(offset, (total, error)): (usize, Sum<'k>)| {
            let update = self.updates_at(at, offset)[0].convert(error.ty());
            two_sum(total, update + error)
        };
        self.offsets().zip(sums).map(add).collect()
    }
}

impl<'a, 'k> Run<'a, 'k> {
    fn of(emitter: &'a Emitter<'a, 'k>, own: &'a [Index], step: &Index) -> Self {
        Run { emitter, own, starts: emitter.starts(&emitter.at_step(own, step)) }
    }

    /// Whether window number `step` exists and has the run's indices.
    fn has(&self, step: Index) -> Value<'k> {
        let (k, steps) = (self.emitter.elemental.k, self.emitter.windows.steps());
        let others = Run::of(self.emitter, self.own, &step.within(steps)).starts;
        others.iter().zip(&self.starts).fold(k.is_within(&step, steps), |all, (a, b)| all & k.same(a, b))
    }

    /// Passes `state` through `take` at the invocation's point in each window from `first` on. Gives the window after
    /// the run, and the state.
    fn fold<T: Bundle<'k>>(&self, first: &Index, state: T, take: impl Fn(T, &[Index]) -> T) -> (Value<'k>, T) {
        let Emitter { elemental, windows, plan, .. } = self.emitter;
        let (k, steps, start) = (elemental.k, windows.steps(), elemental.k.index_value(first));
        let trips = plan.longest_run.div_ceil(plan.unroll) as u64;
        // Each window is in one run, and is counted once as one that may begin a run.
        k.amortized(trips, || {
            k.repeat_while(trips, (start, state), |(mut next, mut state)| {
                next.assume_as_uniform_as(start);
                let (step, mut goes_on) = (next.to_index(0, steps as i64 - 1), k.boolean(true));
                for offset in 0..plan.unroll {
                    let at = self.emitter.at_step(self.own, &(&step + offset).within(steps));
                    state = goes_on.select(take(state.clone(), &at), state);
                    next = next + goes_on.cast(next.ty());
                    goes_on = goes_on & self.has(&step + offset + 1);
                }
                ((next, state), goes_on)
            })
        })
    }
}

//! Shares a range of positions among lanes.

use xlava_kernel::{Bundle, Index, Kernel, Value};

use crate::schedule::Distribution;

/// Launches independent tasks, and calls `task` with the number of each.
pub(super) fn distribute(k: &Kernel, distribution: Distribution, task: impl FnOnce(Index)) {
    let Distribution { tasks, threads, workgroups, tasks_per_thread } = distribution;
    k.launch(workgroups, threads, |workgroup, thread| {
        k.repeat(tasks_per_thread, |step| {
            let turn = workgroup * tasks_per_thread + step;
            let number = &turn * threads.count + &thread;
            // With whole turns, a task's number stays linear in the invocation's.
            let is_whole = tasks.is_multiple_of(threads.count);
            let in_range = if is_whole {
                turn.within(tasks / threads.count) * threads.count + thread
            } else {
                number.within(tasks)
            };
            k.when(k.below(&number, tasks), || task(in_range));
        });
    });
}

/// Runs `body` for each of `0..count` in order, with `unroll` steps written out in the loop.
pub(super) fn repeat_unrolled(k: &Kernel, count: usize, unroll: usize, body: impl Fn(Index)) {
    k.repeat(count.div_ceil(unroll), |round| {
        for offset in 0..unroll {
            let step = &round * unroll + offset;
            k.when(k.below(&step, count), || body(step.within(count)));
        }
    });
}

/// One of the blocks of `size` positions that cover `0..extent`.
///
/// The last block steps back to end at the edge, over positions that are another's. Every block is then whole, so
/// its addresses are one base plus constants.
pub(crate) struct Block {
    pub start: Index,
    /// Where the block would start if it did not step back.
    own: Index,
    extent: usize,
}

impl Block {
    /// Block number `number`. It starts at a multiple of `alignment`, which must divide `size` and `extent`.
    pub(super) fn new(number: &Index, size: usize, extent: usize, alignment: usize) -> Block {
        let own = number * size;
        Block {
            start: (&own / alignment).clamp(0, (extent.saturating_sub(size) / alignment) as i64) * alignment,
            own,
            extent,
        }
    }

    /// The `width` positions from `offset` on, which must be a multiple of it.
    pub(super) fn run<'k>(&self, k: &'k Kernel, offset: impl Into<Index>, width: usize) -> Run<'k> {
        let first = &self.start + offset;
        let counts = k.below(&first, self.extent) & !k.below(&first, &self.own);
        let first = (first / width).within(self.extent / width) * width;
        Run { positions: (0..width).map(|offset| &first + offset).collect(), counts }
    }
}

/// The positions that one lane takes in one step.
pub(crate) struct Run<'k> {
    /// Consecutive, and always in range.
    pub positions: Vec<Index>,
    /// False past the end, where the positions repeat some that another lane has.
    pub counts: Value<'k>,
}

/// Lanes take `0..extent` in runs of `width` positions, which must divide it.
#[derive(Clone, Copy)]
pub(crate) struct Walk {
    pub extent: usize,
    pub width: usize,
    pub lanes: usize,
    /// The steps that are written out in the loop's body.
    pub unroll: usize,
    /// Whether each lane takes one stretch, to keep the order. Otherwise they take turns, which memory prefers.
    pub in_order: bool,
}

impl Walk {
    pub(super) fn steps(&self) -> usize {
        (self.extent / self.width).div_ceil(self.lanes)
    }

    /// What `lane` takes in `step`.
    pub(super) fn run<'k>(&self, k: &'k Kernel, step: &Index, lane: &Index) -> Run<'k> {
        let runs = self.extent / self.width;
        let run = if self.in_order { lane * self.steps() + step } else { step * self.lanes + lane };
        let first = run.within(runs) * self.width;
        Run { positions: (0..self.width).map(|offset| &first + offset).collect(), counts: k.below(run, runs) }
    }

    /// Passes `state` through `body` for each run of `lane`.
    pub(super) fn fold<'k, T: Bundle<'k>>(
        &self,
        k: &'k Kernel,
        lane: &Index,
        state: T,
        body: impl Fn(T, Run<'k>) -> T,
    ) -> T {
        self.fold_rounds(k, lane, state, |state, runs| runs.into_iter().fold(state, &body))
    }

    /// Like [`Walk::fold`], but gives `body` all the runs that are written out together.
    pub(super) fn fold_rounds<'k, T: Bundle<'k>>(
        &self,
        k: &'k Kernel,
        lane: &Index,
        state: T,
        body: impl Fn(T, Vec<Run<'k>>) -> T,
    ) -> T {
        let runs = |first: Index, steps: usize| (0..steps).map(|step| self.run(k, &(&first + step), lane)).collect();
        // The loop has only steps in which every lane has work, so it needs no bounds check.
        let full = if self.in_order { self.steps() } else { self.extent / self.width / self.lanes };
        let rounds = full / self.unroll;
        let state = k.fold(rounds, state, |round, state| body(state, runs(round * self.unroll, self.unroll)));
        match self.steps() - rounds * self.unroll {
            0 => state,
            rest => body(state, runs((rounds * self.unroll).into(), rest)),
        }
    }
}

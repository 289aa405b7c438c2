//! Brings operands into shared memory, a slab at a time.

use xlava_kernel::{Bundle, Element, Index, Kernel, Shared};

use super::Matrix;
use crate::schedule::{VECTOR, run_length};

/// A matrix in shared memory, by row or column and by step.
pub(super) struct Panel<'k> {
    form: Element<'k>,
    pub arrays: Vec<Shared<'k>>,
    pub strides: [usize; 2],
}

impl<'k> Panel<'k> {
    /// It is contiguous `along` one of its axes.
    pub(super) fn new(k: &'k Kernel, form: Element<'k>, size: [usize; 2], along: usize) -> Self {
        // Spare cells spread a run along the other axis over the banks, and keep vectors aligned.
        let pitch = size[along] + VECTOR;
        let arrays = form.values().iter().map(|value| k.shared(value.ty(), pitch * size[1 - along])).collect();
        Panel { form, arrays, strides: [0, 1].map(|axis| if axis == along { 1 } else { pitch }) }
    }

    pub(super) fn position(&self, free: &Index, step: &Index) -> Index {
        free * self.strides[0] + step * self.strides[1]
    }

    pub(super) fn store(&self, free: &Index, step: &Index, element: Element<'k>) {
        self.arrays
            .iter()
            .zip(element.values())
            .for_each(|(array, value)| array.store(&self.position(free, step), value));
    }

    pub(super) fn load(&self, free: &[Index], step: &Index) -> Vec<Element<'k>> {
        let load = |free| self.form.with_values(self.arrays.iter().map(|array| array.load(&self.position(free, step))));
        free.iter().map(load).collect()
    }
}

/// The part of an operand that a tile needs for some steps.
pub(super) struct Slab<'a, 'k> {
    pub matrix: &'a Matrix<'a, 'k>,
    pub panel: Panel<'k>,
    origin: Index,
    size: [usize; 2],
    /// The extents of the runs that this invocation fetches. One of the two is 1.
    widths: [usize; 2],
    /// Where each of those runs begins. One may be past the slab's end.
    runs: Vec<[Index; 2]>,
}

impl<'a, 'k> Slab<'a, 'k> {
    pub(super) fn new(
        matrix: &'a Matrix<'a, 'k>,
        size: [usize; 2],
        origin: Index,
        thread: &Index,
        threads: usize,
    ) -> Self {
        let along = usize::from(matrix.runs_along_depth());
        let each = (size[0] * size[1] / threads).max(1);
        let width = run_length(matrix.extents[along], each.min(VECTOR));
        let begin = |turn: usize| {
            let at = ((thread + turn * threads) * width).delinearize(&[size[1 - along], size[along]]);
            [at[1 - along].clone(), at[along].clone()]
        };
        let (panel, runs) = (
            Panel::new(matrix.elemental.k, matrix.zero(), size, usize::from(matrix.packing.is_some())),
            (0..each / width).map(begin).collect(),
        );
        Slab { matrix, panel, origin, size, widths: [0, 1].map(|axis| if axis == along { width } else { 1 }), runs }
    }

    /// Takes `slabs` over `length` of their depth from `first` on, and passes `state` through `body` at each stop. That
    /// also gets the depth that is behind it.
    pub(super) fn sweep<T: Bundle<'k>>(
        slabs: &[Self],
        first: &Index,
        length: usize,
        state: T,
        body: impl FnOnce(Index, T) -> T,
    ) -> T {
        let (k, depth) = (slabs[0].matrix.elemental.k, slabs[0].size[1]);
        let rounds = length.div_ceil(depth);
        // The next slabs are fetched before these are used, which hides the wait for memory.
        let fetch = |round: Index| Vec::from_iter(slabs.iter().map(|slab| slab.fetch(&(&round * depth + first))));
        let round = |round: Index, (state, fetched): (T, Vec<Vec<_>>)| {
            slabs.iter().zip(fetched).for_each(|(slab, fetched)| slab.publish(&fetched));
            k.barrier();
            let next = fetch((&round + 1).within(rounds));
            let state = body(round * depth, state);
            k.barrier();
            (state, next)
        };
        k.fold(rounds, (state, fetch(0.into())), round).0
    }

    /// The cells of the run that begins at `first`.
    fn cells(&self, first: [Index; 2]) -> impl Iterator<Item = [Index; 2]> {
        (0..self.widths[0] * self.widths[1])
            .map(move |offset| [0, 1].map(|axis| &first[axis] + offset % self.widths[axis]))
    }

    /// Reads this invocation's share of the slab that begins at `depth`. Beyond the last product come zeros.
    fn fetch(&self, depth: &Index) -> Vec<Element<'k>> {
        let (matrix, widths) = (self.matrix, self.widths);
        let run = |[free, step]: &[Index; 2]| {
            let first = [&self.origin + free, depth + step];
            let exists = matrix.elemental.k.below(&first[1], matrix.extents[1]);
            let first = [0, 1]
                .map(|axis| (&first[axis] / widths[axis]).within(matrix.extents[axis] / widths[axis]) * widths[axis]);
            self.cells(first).map(move |[free, step]| exists.select(matrix.factor(&free, &step), matrix.zero()))
        };
        self.runs.iter().flat_map(run).collect()
    }

    fn publish(&self, fetched: &[Element<'k>]) {
        let k = self.matrix.elemental.k;
        for (first, run) in self.runs.iter().zip(fetched.chunks(self.widths[0] * self.widths[1])) {
            k.when(k.below(&first[0], self.size[0]) & k.below(&first[1], self.size[1]), || {
                self.cells(first.clone())
                    .zip(run)
                    .for_each(|([free, step], &factor)| self.panel.store(&free, &step, factor));
            });
        }
    }
}

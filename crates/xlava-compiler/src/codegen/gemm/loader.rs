//! Brings operands into shared memory, one K tile ahead of the arithmetic.

use xlava_kernel::{Bundle, Element, Index};
use xlava_shape::ElementType;

use super::stage::SharedTile;
use crate::analysis::{Axis, Matrix};
use crate::codegen::accumulate;
use crate::codegen::elemental::Elemental;
use crate::schedule::tiling::VECTOR_BYTES;
use crate::schedule::{floor_power_of_two, run_length};

/// One operand of a product, with all that the fusion computes on the way to it.
pub(crate) struct Operand<'a, 'k> {
    pub elemental: &'a Elemental<'k>,
    pub matrix: Matrix<'a>,
    /// The type that its factors are converted to.
    pub element: ElementType,
}

impl<'k> Operand<'_, 'k> {
    pub(crate) fn zero(&self) -> Element<'k> {
        Element::zero(self.elemental.k, self.element)
    }

    pub(crate) fn factor(&self, free: &Index, k: &Index) -> Element<'k> {
        accumulate::factor(self.elemental, &self.matrix.read(free, k), self.element)
    }
}

/// Copies tiles of an operand into shared memory.
///
/// An invocation takes one *chunk* at a time. That is a vector of the shared tile or, if the operand is stored the
/// other way round, a few side by side, which it transposes in its registers.
pub(crate) struct Loader<'a, 'k> {
    operand: Operand<'a, 'k>,
    tile: SharedTile<'k>,
    /// Where the tile begins along the operand's free axis.
    first_free: Index,
    chunk: Place<usize>,
    /// Where each of this invocation's chunks begins in the tile. The last may be past its end.
    chunks: Vec<Place<Index>>,
}

struct Place<T> {
    free: T,
    k: T,
}

impl<T> Place<T> {
    /// With `along` on that `axis`, and `across` on the other.
    fn new(axis: Axis, along: T, across: T) -> Self {
        if axis == Axis::Free { Place { free: along, k: across } } else { Place { free: across, k: along } }
    }

    fn on(&self, axis: Axis) -> &T {
        if axis == Axis::Free { &self.free } else { &self.k }
    }
}

impl<'a, 'k> Loader<'a, 'k> {
    pub(crate) fn new(
        operand: Operand<'a, 'k>,
        tile: SharedTile<'k>,
        first_free: &Index,
        thread: &Index,
        threads: usize,
    ) -> Self {
        let (layout, storage) = (tile.layout, operand.matrix.storage());
        let stored = storage.contiguous;
        let vectors_per_thread = floor_power_of_two(layout.free * layout.k / layout.vector / threads);
        let widest_load = if stored == layout.contiguous { 1 } else { VECTOR_BYTES / storage.element_bytes };
        let side_by_side = run_length(layout.extent(layout.contiguous.other()), widest_load.min(vectors_per_thread));
        let chunk = Place::new(layout.contiguous, layout.vector, side_by_side);

        // Neighbouring invocations take chunks that are neighbours in the operand's memory.
        let [lines, per_line] = [stored.other(), stored].map(|axis| layout.extent(axis) / chunk.on(axis));
        let place = |turn: usize| {
            let number = thread + turn * threads;
            Place::new(stored, &number % per_line * *chunk.on(stored), &number / per_line * *chunk.on(stored.other()))
        };
        let chunks = (0..(lines * per_line).div_ceil(threads)).map(place).collect();
        Loader { operand, tile, first_free: first_free.clone(), chunk, chunks }
    }

    /// Stores this invocation's share of the tile that begins at `first_k`, in the buffer of that number.
    pub(crate) fn load(&self, first_k: &Index, stage: &Index) {
        let (k, tile, layout) = (self.operand.elemental.k, self.tile.stage(stage), self.tile.layout);
        for start in &self.chunks {
            let first = Place { free: &self.first_free + &start.free, k: first_k + &start.k };
            let mut vectors = Vec::new();
            for across in 0..*self.chunk.on(layout.contiguous.other()) {
                let offset = |along: usize| Place::new(layout.contiguous, along, across);
                let factors = Vec::from_iter((0..layout.vector).map(|along| self.factor(&first, offset(along))));
                vectors.push((offset(0), Element::pack(&factors)));
            }
            k.when(k.below(&start.free, layout.free) & k.below(&start.k, layout.k), || {
                for (offset, words) in &vectors {
                    tile.store_words(&(&start.free + offset.free), &(&start.k + offset.k), words);
                }
            });
        }
    }

    /// A factor of the chunk at `first`. Past the end of K it is zero. Past the end of the free axis it is any other
    /// factor, since the results that it goes into are never stored.
    fn factor(&self, first: &Place<Index>, offset: Place<usize>) -> Element<'k> {
        let (k, matrix) = (self.operand.elemental.k, &self.operand.matrix);
        // Positions are clamped in the longest runs that lie wholly inside or outside, which keeps loads wide.
        let clamp = |axis: Axis, extent: usize| {
            let run = run_length(extent, *self.chunk.on(axis));
            let number = first.on(axis) / run + offset.on(axis) / run;
            (number.within(extent / run) * run + offset.on(axis) % run, k.below(&number, extent / run))
        };
        let (free, _) = clamp(Axis::Free, matrix.free);
        let (depth, exists) = clamp(Axis::K, matrix.k);
        let factor = self.operand.factor(&free, &depth);
        if exists.constant_bits() == Some(1) { factor } else { Element::select(exists, factor, self.operand.zero()) }
    }
}

/// Takes `loaders` over `length` of K from `first_k` on, and passes `acc` through `multiply` for each K tile. That
/// also gets the tile's offset, and each loader's buffer. A barrier comes before the first call and after the last.
pub(crate) fn mainloop<'k, T: Bundle<'k>>(
    loaders: &[Loader<'_, 'k>],
    stages: usize,
    first_k: &Index,
    length: usize,
    acc: T,
    multiply: impl FnOnce(T, &Index, &[SharedTile<'k>]) -> T,
) -> T {
    let (k, depth) = (loaders[0].operand.elemental.k, loaders[0].tile.layout.k);
    let rounds = length.div_ceil(depth);
    let load = |round: &Index, stage: &Index| loaders.iter().for_each(|it| it.load(&(round * depth + first_k), stage));

    load(&0.into(), &0.into());
    k.barrier();
    k.fold(rounds, acc, |round, acc| {
        let tiles = Vec::from_iter(loaders.iter().map(|loader| loader.tile.stage(&(&round % stages))));
        let compute = || {
            let acc = multiply(acc, &(&round * depth), &tiles);
            if stages == 1 {
                k.barrier();
            }
            acc
        };
        if rounds == 1 && stages == 1 {
            return compute();
        }
        // The next tile's raw words wait in registers during the arithmetic, and are converted and stored after it.
        let acc = k.prefetching(compute, |acc| {
            let next = &round + 1;
            load(&next.within(rounds), &(&next % stages));
            acc
        });
        k.barrier();
        acc
    })
}

//! Matrices as contiguous lines, and loops along and across those whose bounds are known only at run time.

use xlava_kernel::{Array, Bundle, Element, Index, Kernel, Value};
use xlava_shape::{ArrayShape, ElementType};

use super::counted::fold;
use super::number::conjugate;
use crate::schedule::{VECTOR, routine, run_length};

/// One member of a batch.
pub(super) struct Matrix<'k> {
    source: Array<'k>,
    destination: Option<Array<'k>>,
    origin: Index,
    pub ty: ElementType,
    pub lines: usize,
    pub length: usize,
}

impl<'k> Matrix<'k> {
    pub(super) fn operand(k: &'k Kernel, position: usize, shape: &ArrayShape, batch: &Index) -> Self {
        let (source, lines, length) = (Array::input(k, position, shape), shape.dims()[1], shape.dims()[2]);
        Matrix { source, destination: None, origin: batch * (lines * length), ty: shape.element_type(), lines, length }
    }

    pub(super) fn result(k: &'k Kernel, position: usize, shape: &ArrayShape, batch: &Index, ordered: bool) -> Self {
        let (matrix, output) = (Self::operand(k, position, shape, batch), Array::output(k, position, shape));
        Matrix { source: if ordered { output } else { matrix.source }, destination: Some(output), ..matrix }
    }

    fn position(&self, line: Index, at: Index) -> Index {
        &self.origin + line.within(self.lines) * self.length + at.within(self.length)
    }

    pub(super) fn get(&self, line: impl Into<Index>, at: impl Into<Index>) -> Element<'k> {
        self.source.load(&self.position(line.into(), at.into()))
    }

    pub(super) fn set(&self, line: impl Into<Index>, at: impl Into<Index>, element: Element<'k>) {
        self.destination.expect("only results are set").store(&self.position(line.into(), at.into()), &[element]);
    }

    /// Swaps two elements, each given by its line and its place in that.
    pub(super) fn exchange(&self, a: [&Index; 2], b: [&Index; 2]) {
        let (first, second) = (self.get(a[0], a[1]), self.get(b[0], b[1]));
        self.set(a[0], a[1], second);
        self.set(b[0], b[1], first);
    }
}

/// Consecutive lines, or consecutive elements of a line.
#[derive(Clone)]
pub(super) struct Span {
    pub first: Index,
    pub count: Index,
    /// It never reaches beyond this.
    pub limit: usize,
}

impl Span {
    /// Empty if `first` is beyond `end`.
    pub(super) fn between(first: impl Into<Index>, end: usize) -> Span {
        let first = first.into();
        Span { count: (Index::from(end) - &first).clamp(0, end as i64), first, limit: end }
    }

    /// The first `count`, which are no more than it has.
    pub(super) fn prefix(&self, count: &Index) -> Span {
        Span { count: count.clone(), ..self.clone() }
    }

    /// The first `count` of `limit`.
    pub(super) fn leading(count: impl Into<Index>, limit: usize) -> Span {
        Span { first: 0.into(), count: count.into().clamp(0, limit as i64), limit }
    }

    pub(super) fn end(&self) -> Index {
        &self.first + &self.count
    }
}

/// Where a run of `size` begins if it should begin at `first` but must end by `limit`. Whatever alignment both have stays
/// in sight, so that loads can be wide and need no clamp of their own.
pub(super) fn fitted(first: &Index, size: usize, limit: usize) -> Index {
    let last = limit.saturating_sub(size);
    let mut alignment = run_length(last, VECTOR);
    while (first % alignment).as_constant() != Some(0) {
        alignment /= 2;
    }
    (first / alignment).clamp(0, (last / alignment) as i64) * alignment
}

/// An element of a line. One that does not count is there to be read, but is another's or nobody's to write.
pub(super) struct Place<'k> {
    pub at: Index,
    pub counts: Value<'k>,
}

/// The invocations that share a line, and take it a chunk at a time.
#[derive(Clone)]
pub(super) struct Lanes<'k> {
    pub k: &'k Kernel,
    pub lane: Index,
    pub count: usize,
    pub vectors: usize,
    pub unroll: usize,
}

impl<'k> Lanes<'k> {
    /// The elements in a chunk of a line of `length`.
    pub(super) fn chunk(&self, length: usize) -> usize {
        routine::chunk(self.count, self.vectors, length)
    }

    /// The same lanes with one element each at a time, which is less code.
    pub(super) fn one_at_a_time(&self) -> Self {
        Lanes { vectors: 1, ..self.clone() }
    }

    /// This lane's places in the chunk that begins at `first`. The last chunk of a line overlaps the one before.
    pub(super) fn places(&self, first: &Index, length: usize) -> Vec<Place<'k>> {
        let (k, chunk) = (self.k, self.chunk(length));
        let start = fitted(first, chunk, length) + &self.lane;
        let place = |at: Index| Place { counts: !k.below(&at, first) & k.below(&at, length), at: at.within(length) };
        (0..chunk).step_by(self.count).map(|offset| place(&start + offset)).collect()
    }

    /// Goes through a line of `length` from `first` on. `body` also gets where each chunk begins.
    pub(super) fn fold<T: Bundle<'k>>(
        &self,
        first: &Index,
        length: usize,
        start: T,
        body: impl FnOnce(&Index, &[Place<'k>], T) -> T,
    ) -> T {
        let (k, chunk) = (self.k, self.chunk(length));
        let alignment = run_length(length, VECTOR.min(chunk));
        let aligned = first / alignment * alignment;
        let turns = (Span::between(&aligned, length).count + (chunk - 1)) / chunk;
        fold(k, turns, start, |turn, state| {
            let chunk_start = &aligned + turn * chunk;
            let mut places = self.places(&chunk_start, length);
            places.iter_mut().for_each(|place| place.counts = place.counts & !k.below(&place.at, first));
            body(&chunk_start, &places, state)
        })
    }

    /// Calls `visit` for each element of a line of `length`, from `first` on.
    pub(super) fn for_each(&self, first: &Index, length: usize, visit: impl Fn(&Index)) {
        self.one_at_a_time()
            .fold(first, length, (), |_, places, ()| self.k.when(places[0].counts, || visit(&places[0].at)));
    }

    /// Goes through `span` in order, within this invocation. `add` may be called for a few more, to no effect.
    pub(super) fn accumulate<T: Bundle<'k>>(&self, span: &Span, start: T, add: impl Fn(&Index, T) -> T) -> T {
        let unroll = self.unroll.min(span.count.max().max(1) as usize);
        let is_whole = (&span.count % unroll).as_constant() == Some(0);
        fold(self.k, (&span.count + (unroll - 1)) / unroll, start, |round, state| {
            (0..unroll).fold(state, |state, term| {
                let number = &round * unroll + term;
                let counts =
                    if is_whole || term == 0 { self.k.boolean(true) } else { self.k.below(&number, &span.count) };
                counts.select(add(&(&span.first + number), state.clone()), state)
            })
        })
    }

    /// The same with a second loop for the last few, which is better when there is much to add.
    pub(super) fn accumulate_exactly<T: Bundle<'k>>(&self, span: &Span, start: T, add: impl Fn(&Index, T) -> T) -> T {
        let unroll = if span.count.max() < self.unroll as i64 { 1 } else { self.unroll };
        let rounds = &span.count / unroll;
        let state = fold(self.k, &rounds, start, |round, state| {
            let first = fitted(&(&span.first + round * unroll), unroll, span.limit);
            (0..unroll).fold(state, |state, term| add(&(&first + term), state))
        });
        fold(self.k, &span.count % unroll, state, |term, state| add(&(&span.first + rounds * unroll + term), state))
    }

    /// At each of `places`, the sum of the `lines` of `matrix`, each times its `weight`.
    pub(super) fn combine(
        &self,
        matrix: &Matrix<'k>,
        lines: &Span,
        places: &[Place<'k>],
        weight: impl Fn(&Index) -> Element<'k>,
    ) -> Vec<Element<'k>> {
        self.accumulate(lines, vec![Element::zero(self.k, matrix.ty); places.len()], |line, sums| {
            let weight = weight(line);
            places.iter().zip(sums).map(|(place, sum)| matrix.get(line, &place.at).mul_add(weight, sum)).collect()
        })
    }

    /// This lane's share of the inner product of `vector` and each of the `lines` of `matrix`, from element `first` on.
    pub(super) fn partial_products(
        &self,
        matrix: &Matrix<'k>,
        lines: &[Index],
        first: &Index,
        vector: impl Fn(&Index) -> Element<'k>,
    ) -> Vec<Element<'k>> {
        self.fold(first, matrix.length, vec![Element::zero(self.k, matrix.ty); lines.len()], |_, places, mut sums| {
            for Place { at, counts } in places {
                let factor = vector(at);
                for (line, sum) in lines.iter().zip(&mut sums) {
                    *sum = counts.select(conjugate(matrix.get(line, at)).mul_add(factor, *sum), *sum);
                }
            }
            sums
        })
    }

    /// Calls `store` with each of `values` whose place counts.
    pub(super) fn store<T>(
        &self,
        places: &[Place<'k>],
        values: impl IntoIterator<Item = T>,
        store: impl Fn(&Index, T),
    ) {
        for (place, value) in places.iter().zip(values) {
            self.k.when(place.counts, || store(&place.at, value));
        }
    }
}

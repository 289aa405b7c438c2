//! The invocations that work on one matrix together: a workgroup, or a single invocation if the matrix is small.

use xlava_kernel::{Bundle, Element, Index};

use super::Step;
use super::counted::repeat;
use super::lines::{Lanes, Matrix, Span};
use crate::codegen::lanes;

pub(super) struct Team<'k> {
    pub step: Step<'k>,
    pub lanes: Lanes<'k>,
}

impl<'k> Team<'k> {
    /// Runs `body`, and waits until the whole team can see what it stored. Results are loaded only within phases, and no
    /// phase may load an element after anyone has stored it there.
    pub(super) fn phase<T: Bundle<'k>>(&self, body: impl FnOnce() -> T) -> T {
        if self.lanes.count == 1 {
            return body();
        }
        let result = self.step.k.scope(body);
        self.step.k.synchronize();
        result
    }

    /// Runs `body` on one invocation.
    pub(super) fn once(&self, body: impl FnOnce()) {
        self.step.k.when(self.step.k.same(&self.lanes.lane, 0), body);
    }

    /// The combination of all the team's `values`, in each of its invocations. A phase must end between two calls.
    pub(super) fn all_reduce<T: Bundle<'k>>(&self, values: T, combine: impl Fn(T, T) -> T) -> T {
        self.reduce_among(self.lanes.count, values, combine)
    }

    fn reduce_among<T: Bundle<'k>>(&self, lanes: usize, values: T, combine: impl Fn(T, T) -> T) -> T {
        let team = lanes::Team { lanes, spacing: 1, threads: self.lanes.count };
        team.all_reduce(self.step.k, &self.lanes.lane, values, true, combine)
    }

    /// Calls `store` with the inner product of each of the `lines` of `matrix` and `vector`, from element `first` on.
    pub(super) fn inner_products(
        &self,
        matrix: &Matrix<'k>,
        lines: &Span,
        first: &Index,
        vector: impl Fn(&Index) -> Element<'k>,
        store: impl FnOnce(&Index, Element<'k>),
    ) {
        let (k, count, together) = (self.step.k, self.step.plan.dot_lanes, self.step.plan.tile_lines);
        let (per_turn, vectors) = (self.lanes.count / count * together, self.lanes.vectors.max(self.lanes.unroll));
        let group = Lanes { lane: &self.lanes.lane % count, count, vectors, ..self.lanes.clone() };
        repeat(k, (&lines.count + (per_turn - 1)) / per_turn, |turn| {
            let number = turn * per_turn + &self.lanes.lane / count * together;
            let own = Vec::from_iter((0..together).map(|offset| &lines.first + &number + offset));
            let shares = group.partial_products(matrix, &own, first, vector);
            let add = |a: Vec<Element<'k>>, b: Vec<_>| a.into_iter().zip(b).map(|(a, b)| a + b).collect();
            let products = self.reduce_among(count, shares, add);

            // The first lanes store one each.
            let product =
                (1..together).fold(products[0], |other, lane| k.same(&group.lane, lane).select(products[lane], other));
            let has_one = k.below(&group.lane, together) & k.below(&number + &group.lane, &lines.count);
            k.when(has_one, || store(&(&own[0] + &group.lane), product));
            if count > k.subgroup_size() {
                k.barrier();
            }
        });
    }

    /// Subtracts the `lines` of `matrix`, each times its `weight`, from a line of `target`, from element `first` on.
    pub(super) fn subtract(
        &self,
        (target, line): (&Matrix<'k>, &Index),
        first: &Index,
        (matrix, lines): (&Matrix<'k>, &Span),
        weight: impl Fn(&Index) -> Element<'k>,
    ) {
        self.lanes.fold(first, target.length, (), |_, places, ()| {
            let sums = self.lanes.combine(matrix, lines, places, weight);
            self.lanes.store(places, sums, |at, sum| target.set(line, at, target.get(line, at) - sum));
        });
    }
}

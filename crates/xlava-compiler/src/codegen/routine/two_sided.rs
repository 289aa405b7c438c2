//! Reductions to tridiagonal and bidiagonal form, blocked as Dongarra, Hammarling and Sorensen do.
//!
//! Within a panel, what follows it is left as it was. The true matrix is that less `left right'`, and each column adds
//! two lines to both of those.

use xlava_kernel::{Element, Index};

use super::Step;
use super::counted::repeat;
use super::householder::Reflector;
use super::lines::{Matrix, Span};
use super::number::{conjugate, scaled};
use super::product::{self, Product, Tile};
use super::team::Team;

/// The lines of `bands`.
pub(super) const DIAGONAL: usize = 0;
pub(super) const COUPLINGS: usize = 1;

/// A matrix with updates pending.
struct Deferred<'a, 'k> {
    team: &'a Team<'k>,
    a: &'a Matrix<'k>,
    left: &'a Matrix<'k>,
    right: &'a Matrix<'k>,
    weights: &'a Matrix<'k>,
}

impl<'k> Deferred<'_, 'k> {
    /// Applies the `pending` updates to column `j`, from the diagonal down.
    fn settle_column(&self, j: &Index, pending: &Span) {
        let Deferred { team, a, left, right, .. } = *self;
        team.phase(|| team.subtract((a, j), j, (left, pending), |line| conjugate(right.get(line, j))));
    }

    /// Sets line `slot` of `left` to `tau` times the product of the true matrix, from row and column `first` on, and
    /// line `slot` of `right`.
    fn multiply(&self, slot: &Index, first: &Index, pending: &Span, tau: Element<'k>) {
        let Deferred { team, a, left, right, weights } = *self;
        let (lanes, vector) = (&team.lanes, |at: &Index| right.get(slot, at));
        team.phase(|| team.inner_products(right, pending, first, vector, |line, it| weights.set(0, line, it)));
        team.phase(|| {
            lanes.fold(first, a.length, (), |_, places, ()| {
                let stale = lanes.combine(a, &Span::between(first, a.lines), places, vector);
                let missed = lanes.combine(left, pending, places, |line| weights.get(0, line));
                let products = stale.into_iter().zip(missed).map(|(stale, missed)| tau * (stale - missed));
                lanes.store(places, products, |at, product| left.set(slot, at, product));
            });
        });
    }
}

/// Each line of `a` keeps its reflector, whose pivot is just after the diagonal.
pub(super) fn tridiagonal_panel<'k>(team: &Team<'k>, [a, taus, bands, left, right, weights]: [Matrix<'k>; 6]) {
    let (k, lanes, panel) = (team.step.k, &team.lanes, team.step.panel());
    let matrix = Deferred { team, a: &a, left: &left, right: &right, weights: &weights };
    repeat(k, &panel.count, |column| {
        let (j, pending) = (&panel.first + &column, Span::leading(&column * 2, left.lines));
        let (next, even, odd) = (&j + 1, &column * 2, &column * 2 + 1);
        matrix.settle_column(&j, &pending);

        // The last column has no reflector. What is found for it is never stored.
        let reflector = Reflector::new(team, &a, &j, &next);
        team.phase(|| {
            lanes.for_each(&next, a.length, |at| {
                let v = reflector.element(at, a.get(&j, at));
                a.set(&j, at, v);
                left.set(&even, at, v);
                right.set(&odd, at, v);
            });
            team.once(|| {
                bands.set(DIAGONAL, &j, a.get(&j, &j).real());
                k.when(k.below(&next, a.length), || {
                    bands.set(COUPLINGS, &next, Element::from_value(reflector.beta));
                    taus.set(0, &j, reflector.tau);
                });
            });
        });

        // With `p = tau A v` and `w = p - tau (p' v) v / 2`, the reflection subtracts `v w' + w v'`.
        matrix.multiply(&odd, &next, &pending, reflector.tau);
        let v = |at: &Index| left.get(&even, at);
        let share =
            team.phase(|| lanes.one_at_a_time().partial_products(&left, std::slice::from_ref(&odd), &next, v)[0]);
        let excess = scaled(reflector.tau * team.all_reduce(share, |a, b| a + b), reflector.beta.like(0.5));
        team.phase(|| {
            lanes.for_each(&next, a.length, |at| {
                let w = left.get(&odd, at) - excess * left.get(&even, at);
                left.set(&odd, at, w);
                right.set(&even, at, w);
            });
        });
    });
}

/// The matrix has no more columns than rows.
pub(super) fn bidiagonal_panel<'k>(
    team: &Team<'k>,
    [a, taus, bands, reflectors, left, right, weights]: [Matrix<'k>; 7],
) {
    let (k, lanes, panel) = (team.step.k, &team.lanes, team.step.panel());
    let matrix = Deferred { team, a: &a, left: &left, right: &right, weights: &weights };
    repeat(k, &panel.count, |column| {
        let (j, pending) = (&panel.first + &column, Span::leading(&column * 2, left.lines));
        let (next, even, odd) = (&j + 1, &column * 2, &column * 2 + 1);
        matrix.settle_column(&j, &pending);

        let of_column = Reflector::new(team, &a, &j, &j);
        team.phase(|| {
            lanes.for_each(&j, a.length, |at| left.set(&even, at, of_column.element(at, a.get(&j, at))));
            team.once(|| bands.set(COUPLINGS, &j * 2 + 1, Element::from_value(of_column.beta)));
        });

        // That reflection subtracts `u y'`, with `y = tau A' u`. The conjugate of what it leaves of row `j` comes next.
        team.phase(|| {
            let u = |at: &Index| left.get(&even, at);
            team.inner_products(&left, &pending, &j, u, |line, it| weights.set(0, line, it));
            team.inner_products(&a, &Span::between(&next, a.lines), &j, u, |line, it| right.set(&even, line, it));
        });
        team.phase(|| {
            lanes.for_each(&next, a.lines, |at| {
                let start = [right.get(&even, at), conjugate(a.get(at, &j))];
                let [product, row] = lanes.accumulate(&pending, start, |line, [product, row]| {
                    let factor = -right.get(line, at);
                    [factor.mul_add(weights.get(0, line), product), factor.mul_add(conjugate(left.get(line, &j)), row)]
                });
                let y = of_column.tau * product;
                right.set(&even, at, y);
                right.set(&odd, at, row - y);
            });
        });

        // The last row has no reflector. What is found for it is never stored.
        let of_row = Reflector::new(team, &right, &odd, &next);
        team.phase(|| {
            lanes.for_each(&next, a.lines, |at| {
                let v = of_row.element(at, right.get(&odd, at));
                right.set(&odd, at, v);
                reflectors.set(&j, at, v);
            });
            team.once(|| {
                k.when(k.below(&next, a.lines), || {
                    bands.set(COUPLINGS, &next * 2, Element::from_value(of_row.beta));
                    taus.set(0, &j, of_row.tau);
                });
            });
        });
        matrix.multiply(&odd, &next, &Span::leading(&odd, left.lines), of_row.tau);
    });
}

pub(super) fn update(step: Step) {
    product::emit(step, &Update(step));
}

struct Update<'k>(Step<'k>);

impl<'k> Product<'k, 3> for Update<'k> {
    fn lines(&self) -> Span {
        self.0.after_panel(self.0.plan.routine.blocking.lines)
    }

    fn along(&self) -> Span {
        Span::between(self.lines().first, self.0.plan.routine.blocking.length)
    }

    /// Only a whole panel has anything after it.
    fn terms(&self, _: &Tile) -> Span {
        Span::between(0, 2 * self.0.plan.routine.blocking.width)
    }

    fn weight(&self, [.., right]: &[Matrix<'k>; 3], line: &Index, term: &Index) -> Element<'k> {
        conjugate(right.get(term, line))
    }

    fn factor(&self, [_, left, _]: &[Matrix<'k>; 3], term: &Index, at: &Index) -> Element<'k> {
        left.get(term, at)
    }
}

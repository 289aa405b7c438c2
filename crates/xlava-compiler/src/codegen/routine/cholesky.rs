//! Cholesky factorisation. Only the elements from the diagonal on have a meaning, in each line.

use xlava_kernel::{Bundle, Element, Index, Value};

use super::Step;
use super::counted::repeat;
use super::lines::{Matrix, Span};
use super::number::{conjugate, quotient, squared_size, widened};
use super::product::{self, Product, Tile};
use super::team::Team;

/// A pivot that is not positive becomes NaN, and so do all later ones.
pub(super) fn panel<'k>(team: &Team<'k>, [a]: [Matrix<'k>; 1]) {
    let (lanes, panel) = (&team.lanes, team.step.panel());
    repeat(lanes.k, &panel.count, |column| {
        let (j, finished) = (&panel.first + &column, panel.prefix(&column));
        let root = team.phase(|| {
            let diagonal = a.get(&j, &j);
            let known =
                lanes.accumulate(&finished, diagonal.value().like(0), |k, sum| sum + squared_size(a.get(k, &j)));
            let pivot = diagonal.value() - known;
            let root = pivot.gt(0).select(pivot.sqrt(), pivot.like(f64::NAN));
            lanes.fold(&(&j + 1), a.length, (), |_, places, ()| {
                let sums = lanes.combine(&a, &finished, places, |k| conjugate(a.get(k, &j)));
                lanes.store(places, sums, |at, sum| {
                    a.set(&j, at, (a.get(&j, at) - sum).map_values(&mut |part| quotient(part, root)));
                });
            });
            widened(root, diagonal)
        });
        // No later column needs it.
        team.once(|| a.set(&j, &j, root));
    });
}

pub(super) fn update(step: Step) {
    product::emit(step, &Update(step));
}

struct Update<'k>(Step<'k>);

impl<'k> Product<'k, 1> for Update<'k> {
    fn lines(&self) -> Span {
        self.0.updated_lines()
    }

    fn along(&self) -> Span {
        Span::between(self.lines().first, self.0.plan.routine.blocking.length)
    }

    fn terms(&self, _: &Tile) -> Span {
        self.0.finished_lines()
    }

    fn weight(&self, [a]: &[Matrix<'k>; 1], line: &Index, term: &Index) -> Element<'k> {
        conjugate(a.get(term, line))
    }

    fn factor(&self, [a]: &[Matrix<'k>; 1], term: &Index, at: &Index) -> Element<'k> {
        a.get(term, at)
    }

    fn is_needed(&self, tile: &Tile) -> Option<Value<'k>> {
        Some(self.0.k.below(&tile.line, &tile.at + tile.length))
    }
}

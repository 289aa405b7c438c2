//! LU factorisation with partial pivoting. Within a panel it is Crout's: a column of `L`, and then a row of `U`.

use xlava_kernel::{Element, Index, Value};

use super::Step;
use super::counted::repeat;
use super::lines::{Lanes, Matrix, Span};
use super::number::rough_size;
use super::product::{self, Product, Tile};
use super::solve::substitute_in_registers;
use super::team::Team;

/// A size, and the row that has it.
type Candidate<'k> = [Value<'k>; 2];

/// The larger, or the earlier of two alike.
fn better<'k>(a: Candidate<'k>, b: Candidate<'k>) -> Candidate<'k> {
    (a[0].gt(b[0]) | (a[0].eq(b[0]) & a[1].lt(b[1]))).select(a, b)
}

/// Finishes the element of `U` in `row` of `line`, given those in the `earlier` rows of the panel.
fn eliminate<'k>(lanes: &Lanes<'k>, a: &Matrix<'k>, line: &Index, row: &Index, earlier: &Span) {
    let rest = lanes.accumulate(earlier, a.get(line, row), |k, rest| (-a.get(k, row)).mul_add(a.get(line, k), rest));
    a.set(line, row, rest);
}

pub(super) fn panel<'k>(team: &Team<'k>, [a, pivots, order]: [Matrix<'k>; 3]) {
    let (k, lanes, panel) = (team.step.k, &team.lanes, team.step.panel());
    let each_line = |first: &Index, visit: &dyn Fn(&Index)| {
        lanes.for_each(first, team.step.plan.routine.blocking.width, |column| {
            k.when(k.below(column, &panel.count), || visit(&(&panel.first + column)));
        });
    };
    repeat(k, &panel.count, |column| {
        let (j, finished) = (&panel.first + &column, panel.prefix(&column));
        let candidate = team.phase(|| {
            let none = [Element::zero(k, a.ty).value().like(-1), k.index_value(&j)];
            lanes.fold(&j, a.length, none, |_, places, mut best| {
                let sums = lanes.combine(&a, &finished, places, |k| a.get(&j, k));
                let rests = Vec::from_iter(places.iter().zip(sums).map(|(place, sum)| a.get(&j, &place.at) - sum));
                for (place, &rest) in places.iter().zip(&rests) {
                    let size = rough_size(rest);
                    let size = size.is_nan().select(size.like(f64::INFINITY), size);
                    best = (place.counts & size.gt(best[0])).select([size, k.index_value(&place.at)], best);
                }
                lanes.store(places, rests, |at, rest| a.set(&j, at, rest));
                best
            })
        });
        let pivot = team.all_reduce(candidate, better)[1];
        team.phase(|| {
            let row = pivot.to_index(0, a.length as i64 - 1);
            each_line(&0.into(), &|line| a.exchange([line, &j], [line, &row]));
            team.once(|| {
                pivots.set(0, &j, Element::from_value(pivot));
                order.exchange([&0.into(), &j], [&0.into(), &row]);
            });
        });
        team.phase(|| {
            let divisor = a.get(&j, &j);
            k.when(rough_size(divisor).ne(0), || {
                lanes.for_each(&(&j + 1), a.length, |at| a.set(&j, at, a.get(&j, at) / divisor));
            });
            each_line(&(&column + 1), &|line| eliminate(lanes, &a, line, &j, &finished));
        });
    });
}

/// An invocation has each column outside the panel.
pub(super) fn rows(step: Step) {
    let (k, blocking) = (step.k, step.plan.routine.blocking);
    step.launch(&[blocking.batch, blocking.lines.div_ceil(step.plan.lanes)], |task, lanes| {
        let ([a, pivots], panel) = (step.matrices(&task[0], true), step.panel());
        let line = &task[1] * lanes.count + &lanes.lane;
        let follows = !k.below(&line, panel.end()) & k.below(&line, blocking.lines);
        k.when(follows | k.below(&line, &panel.first), || {
            repeat(k, &panel.count, |row| {
                let j = &panel.first + &row;
                let pivot = pivots.get(0, &j).value().to_index(0, a.length as i64 - 1);
                k.when(!k.same(&j, &pivot), || a.exchange([&line, &j], [&line, &pivot]));
            });
        });
        k.when(follows, || {
            let finish = |row: &Index, solved| {
                a.set(&line, row, solved);
                solved
            };
            substitute_in_registers(step, |row| a.get(&line, row), |row, column| a.get(column, row), finish);
        });
    });
}

pub(super) fn update(step: Step) {
    product::emit(step, &Update(step));
}

struct Update<'k>(Step<'k>);

impl<'k> Product<'k, 1> for Update<'k> {
    fn lines(&self) -> Span {
        self.0.after_panel(self.0.plan.routine.blocking.lines)
    }

    fn along(&self) -> Span {
        self.0.after_panel(self.0.plan.routine.blocking.length)
    }

    fn terms(&self, _: &Tile) -> Span {
        self.0.panel()
    }

    fn weight(&self, [a]: &[Matrix<'k>; 1], line: &Index, term: &Index) -> Element<'k> {
        a.get(line, term)
    }

    fn factor(&self, [a]: &[Matrix<'k>; 1], term: &Index, at: &Index) -> Element<'k> {
        a.get(term, at)
    }
}

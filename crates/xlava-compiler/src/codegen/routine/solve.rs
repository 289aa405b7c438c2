//! Triangular solves. A line holds one unknown for all the right-hand sides, which are independent.

use xlava_kernel::{Element, Index};

use super::Step;
use super::counted::fold;
use super::lines::{Matrix, Span};
use super::number::conjugate;
use super::product::{self, Product, Tile};

/// The system as a lower triangular one.
struct System<'k>(Step<'k>);

impl<'k> System<'k> {
    /// The line of an equation or an unknown.
    fn line(&self, number: &Index) -> Index {
        let blocking = self.0.plan.routine.blocking;
        if blocking.triangle.reversed { Index::from(blocking.lines - 1) - number } else { number.clone() }
    }

    fn coefficient(&self, a: &Matrix<'k>, equation: &Index, unknown: &Index) -> Element<'k> {
        let (triangle, row, column) = (self.0.plan.routine.blocking.triangle, self.line(equation), self.line(unknown));
        let stored = if triangle.transposed { a.get(column, row) } else { a.get(row, column) };
        if triangle.conjugated { conjugate(stored) } else { stored }
    }
}

/// Forward substitution, with an invocation for each right-hand side.
pub(super) fn substitute(step: Step) {
    let (k, blocking, system) = (step.k, step.plan.routine.blocking, System(step));
    step.launch(&[blocking.batch, blocking.length.div_ceil(step.plan.lanes)], |task, lanes| {
        let side = &task[1] * lanes.count + &lanes.lane;
        k.when(k.below(&side, blocking.length), || {
            let [x, a] = step.matrices(&task[0], true);
            let load = |i: &Index| x.get(system.line(i), &side);
            substitute_in_registers(
                step,
                load,
                |i, j| system.coefficient(&a, i, j),
                |i, rest| {
                    let solved =
                        if blocking.triangle.unit_diagonal { rest } else { rest / system.coefficient(&a, i, i) };
                    x.set(system.line(i), &side, solved);
                    solved
                },
            );
        });
    });
}

/// Solves the panel's equations for one right-hand side. That is held in a queue of registers, so the loops stay
/// rolled and no step waits for a store. `finish` makes an unknown of what is left of its equation, and stores it.
pub(super) fn substitute_in_registers<'k>(
    step: Step<'k>,
    load: impl Fn(&Index) -> Element<'k>,
    coefficient: impl Fn(&Index, &Index) -> Element<'k>,
    finish: impl FnOnce(&Index, Element<'k>) -> Element<'k>,
) {
    let (k, panel, blocking) = (step.k, step.panel(), step.plan.routine.blocking);
    let zero = Element::zero(k, blocking.ty);
    let queue = fold(k, blocking.width, vec![zero; blocking.width], |row, queue| {
        [&queue[1..], &[load(&(&panel.first + row))]].concat()
    });
    fold(k, &panel.count, queue, |row, queue| {
        let j = &panel.first + row;
        let solved = -finish(&j, queue[0]);
        let later = (1..queue.len()).map(|offset| coefficient(&(&j + offset), &j).mul_add(solved, queue[offset]));
        later.chain([zero]).collect()
    });
}

pub(super) fn update(step: Step) {
    product::emit(step, &System(step));
}

impl<'k> Product<'k, 2> for System<'k> {
    fn lines(&self) -> Span {
        self.0.updated_lines()
    }

    fn along(&self) -> Span {
        Span::between(0, self.0.plan.routine.blocking.length)
    }

    fn terms(&self, _: &Tile) -> Span {
        self.0.finished_lines()
    }

    fn weight(&self, [_, a]: &[Matrix<'k>; 2], line: &Index, term: &Index) -> Element<'k> {
        self.coefficient(a, line, term)
    }

    fn factor(&self, [x, _]: &[Matrix<'k>; 2], term: &Index, at: &Index) -> Element<'k> {
        x.get(self.line(term), at)
    }

    fn store(&self, [x, _]: &[Matrix<'k>; 2], line: &Index, at: &Index, sum: Element<'k>) {
        x.set(self.line(line), at, x.get(self.line(line), at) - sum);
    }
}

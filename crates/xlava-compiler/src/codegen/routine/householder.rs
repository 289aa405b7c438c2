//! Householder reflectors, and QR factorisation in the WY form of Bischof and Van Loan.

use xlava_kernel::{Bundle, Element, Index, Value};

use super::Step;
use super::counted::repeat;
use super::lines::{Matrix, Span};
use super::number::{conjugate, exponent_range, quotient, scaled, squared_size, widened};
use super::product::{self, Product, Tile};
use super::team::Team;

/// `I - tau v v'`, whose adjoint leaves of a line only `beta` at the pivot, and what comes before it.
pub(super) struct Reflector<'k> {
    pub tau: Element<'k>,
    pub beta: Value<'k>,
    pivot: Index,
    /// The line times these two is `v`.
    scale: Value<'k>,
    inverse_gap: Element<'k>,
}

impl<'k> Reflector<'k> {
    /// For a line whose elements are not much larger than one. This is a phase.
    pub(super) fn new(team: &Team<'k>, matrix: &Matrix<'k>, line: &Index, pivot: &Index) -> Self {
        /// This much of the exponents' range brings the square of the least subnormal number into it.
        const BOOST_SHARE: f64 = 0.7;
        let zero = Element::zero(team.step.k, matrix.ty);
        let (nothing, one) = (zero.value(), zero.value().like(1));

        // What is left of a graded line may be too small to square, so it is also summed at a larger scale, as in
        // Blue's norm. The sums leave out only the real part of the pivot.
        let boost = (f64::from(exponent_range(one.ty())) * BOOST_SHARE).round().exp2();
        let squares = |x: Element<'k>| [squared_size(x), squared_size(scaled(x, one.like(boost)))];
        let add = |a: [Value<'k>; 2], b: [Value<'k>; 2]| [a[0] + b[0], a[1] + b[1]];
        let (alpha, shares) = team.phase(|| {
            let shares =
                team.lanes.one_at_a_time().fold(&(pivot + 1), matrix.length, [nothing; 2], |_, places, sums| {
                    add(sums, squares(places[0].counts.select(matrix.get(line, &places[0].at), zero)))
                });
            (matrix.get(line, pivot), shares)
        });
        let sums = team.all_reduce(shares, add);
        let [plain, boosted] = if matrix.ty.is_complex() { add(sums, squares(alpha.imaginary())) } else { sums };

        let is_done = boosted.eq(0);
        let is_tiny = (plain + alpha.value() * alpha.value()).lt(boost.recip());
        let [scale, unit] = is_tiny.select([one.like(boost), one.like(boost.recip())], [one; 2]);
        let (first, rest) = (scaled(alpha, scale), is_tiny.select(boosted, plain));
        let length = (first.value() * first.value() + rest).sqrt();
        let beta = first.value().lt(0).select(length, -length);
        let gap = first - widened(beta, zero);
        Reflector {
            tau: is_done.select(zero, gap.map_values(&mut |part| quotient(-part, beta))),
            beta: is_done.select(alpha.value(), beta * unit),
            pivot: pivot.clone(),
            scale,
            inverse_gap: is_done.select(zero, widened(one, zero) / gap),
        }
    }

    /// The element of `v` at a place where the line has `x`.
    pub(super) fn element(&self, at: &Index, x: Element<'k>) -> Element<'k> {
        below_pivot(at, &self.pivot, scaled(x, self.scale) * self.inverse_gap)
    }
}

/// An element of a reflector's vector, which is zero before its pivot, one there, and `x` after it.
fn below_pivot<'k>(at: &Index, pivot: &Index, x: Element<'k>) -> Element<'k> {
    let k = x.value().kernel();
    k.below(pivot, at).select(x, widened(k.same(at, pivot).cast(x.value().ty()), x))
}

pub(super) fn panel<'k>(team: &Team<'k>, [a, taus, v, y, y_adjoint, weights]: [Matrix<'k>; 6]) {
    let (k, lanes, panel) = (team.step.k, &team.lanes, team.step.panel());
    let is_needed_later = a.lines > v.lines;
    repeat(k, &panel.count, |column| {
        let (j, earlier) = (&panel.first + &column, Span::leading(&column, v.lines));
        let keep = |line: &Index, product| weights.set(0, line, product);
        team.phase(|| team.inner_products(&y, &earlier, &panel.first, |at| a.get(&j, at), keep));
        team.phase(|| team.subtract((&a, &j), &panel.first, (&v, &earlier), |line| weights.get(0, line)));

        let reflector = Reflector::new(team, &a, &j, &j);
        team.phase(|| {
            lanes.for_each(&panel.first, a.length, |at| {
                let x = a.get(&j, at);
                let element = reflector.element(at, x);
                v.set(&column, at, element);
                a.set(&j, at, k.below(&j, at).select(element, k.same(at, &j).select(widened(reflector.beta, x), x)));
            });
            team.once(|| taus.set(0, &j, reflector.tau));
        });

        extend_block(team, [&v, &y, &weights], &column, reflector.tau, |at, element| {
            if is_needed_later {
                y_adjoint.set(at, &column, conjugate(element));
            }
        });
    });
}

/// The WY form of reflectors that were found before.
pub(super) fn finished_panel<'k>(team: &Team<'k>, [factors, taus, v, y, v_adjoint, weights]: [Matrix<'k>; 6]) {
    let (k, panel) = (team.step.k, team.step.panel());
    repeat(k, &panel.count, |column| {
        let j = &panel.first + &column;
        team.phase(|| {
            team.lanes.for_each(&panel.first, v.length, |at| {
                let element = below_pivot(at, &j, factors.get(&j, at));
                v.set(&column, at, element);
                v_adjoint.set(at, &column, conjugate(element));
            });
        });
        extend_block(team, [&v, &y, &weights], &column, taus.get(0, &j), |_, _| ());
    });
}

/// Finds line `column` of `Y` from that of `V`, and shows each element to `also`.
fn extend_block<'k>(
    team: &Team<'k>,
    [v, y, weights]: [&Matrix<'k>; 3],
    column: &Index,
    tau: Element<'k>,
    also: impl Fn(&Index, Element<'k>),
) {
    let (lanes, first, earlier) = (&team.lanes, team.step.panel().first, Span::leading(column, v.lines));
    let keep = |line: &Index, product| weights.set(0, line, product);
    team.phase(|| team.inner_products(v, &earlier, &(&first + column), |at| v.get(column, at), keep));
    team.phase(|| {
        lanes.fold(&first, v.length, (), |_, places, ()| {
            let sums = lanes.combine(y, &earlier, places, |line| weights.get(0, line));
            lanes.store(places, sums, |at, sum| {
                let element = tau * (v.get(column, at) - sum);
                y.set(column, at, element);
                also(at, element);
            });
        });
    });
}

pub(super) fn overlaps(step: Step) {
    product::emit(step, &Overlaps(step));
}

pub(super) fn update(step: Step) {
    product::emit(step, &Update(step));
}

struct Overlaps<'k>(Step<'k>);

impl<'k> Product<'k, 3> for Overlaps<'k> {
    fn lines(&self) -> Span {
        Update(self.0).lines()
    }

    fn along(&self) -> Span {
        Span::between(0, self.0.plan.routine.blocking.width)
    }

    fn terms(&self, _: &Tile) -> Span {
        Update(self.0).along()
    }

    fn weight(&self, [a, ..]: &[Matrix<'k>; 3], line: &Index, term: &Index) -> Element<'k> {
        a.get(line, term)
    }

    fn factor(&self, [_, y_adjoint, _]: &[Matrix<'k>; 3], term: &Index, at: &Index) -> Element<'k> {
        y_adjoint.get(term, at)
    }

    fn store(&self, [.., overlaps]: &[Matrix<'k>; 3], line: &Index, at: &Index, sum: Element<'k>) {
        overlaps.set(line, at, sum);
    }
}

struct Update<'k>(Step<'k>);

impl<'k> Product<'k, 3> for Update<'k> {
    fn lines(&self) -> Span {
        let routine = self.0.plan.routine;
        if routine.reflects() {
            Span::between(0, routine.blocking.lines)
        } else {
            self.0.after_panel(routine.blocking.lines)
        }
    }

    fn along(&self) -> Span {
        Span::between(self.0.panel().first, self.0.plan.routine.blocking.length)
    }

    fn terms(&self, _: &Tile) -> Span {
        Span::leading(self.0.panel().count, self.0.plan.routine.blocking.width)
    }

    fn weight(&self, [.., overlaps]: &[Matrix<'k>; 3], line: &Index, term: &Index) -> Element<'k> {
        overlaps.get(line, term)
    }

    fn factor(&self, [_, v, _]: &[Matrix<'k>; 3], term: &Index, at: &Index) -> Element<'k> {
        v.get(term, at)
    }
}

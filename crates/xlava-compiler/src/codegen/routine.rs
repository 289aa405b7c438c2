//! The emitters for the routines of dense linear algebra.
//!
//! A panel is a chain of phases, done by a [`team`] on the matrix where it lies in memory. Each column is brought up to
//! date only when its turn comes, so a panel stores each element a few times at most. The rest is independent tiles.

mod bisection;
mod cholesky;
mod counted;
mod householder;
mod jacobi;
mod lines;
mod lu;
mod merge;
mod number;
mod product;
mod solve;
mod team;
mod two_sided;

use xlava_kernel::{Array, Index, Kernel};
use xlava_shape::{ArrayShape, ElementType};
use xlava_target::Target;

use self::lines::{Lanes, Matrix, Span};
use self::team::Team;
use crate::analysis::{Blocking, Routine, RoutineKind, Signature};
use crate::schedule::routine::RoutinePlan;

/// Whether `routine` can and should be a kernel on `target`. Building it shows what its loops and its team take.
pub(crate) fn suits(routine: Routine, target: &Target) -> bool {
    let (k, plan) = (Kernel::new(target), RoutinePlan::new(routine, target));
    emit(&k, &plan);
    k.finish().is_ok_and(|shader| plan.suits(target, shader.iterations))
}

pub(super) fn emit(k: &Kernel, plan: &RoutinePlan) {
    use RoutineKind::*;
    let step = Step { k, plan };
    // The plan says how far each loop is unrolled.
    k.compactly(|| match plan.routine.kind {
        CholeskyPanel => step.in_teams(cholesky::panel),
        CholeskyUpdate => cholesky::update(step),
        Substitute => solve::substitute(step),
        SolveUpdate => solve::update(step),
        LuPanel => step.in_teams(lu::panel),
        LuRows => lu::rows(step),
        LuUpdate => lu::update(step),
        QrPanel => step.in_teams(householder::panel),
        ReflectPanel => step.in_teams(householder::finished_panel),
        QrOverlaps | ReflectOverlaps => householder::overlaps(step),
        QrUpdate | ReflectUpdate => householder::update(step),
        TridiagonalPanel => step.in_teams(two_sided::tridiagonal_panel),
        BidiagonalPanel => step.in_teams(two_sided::bidiagonal_panel),
        TwoSidedUpdate => two_sided::update(step),
        Bisect => bisection::eigenvalues(step),
        Merge => step.in_teams(merge::spectra),
        EigenSweeps => step.in_teams(jacobi::eigen),
        SingularSweeps => step.in_teams(jacobi::singular),
        MergeVectors => merge::vectors(step),
    });
}

/// One dispatch of a routine.
#[derive(Clone, Copy)]
struct Step<'k> {
    k: &'k Kernel,
    plan: &'k RoutinePlan,
}

impl<'k> Step<'k> {
    /// Which step of the algorithm this is.
    fn number(self) -> Index {
        let (Signature { updated, read, .. }, steps) = (self.plan.routine.signature(), self.plan.routine.steps());
        if steps <= 1 {
            return 0.into();
        }
        let number = Array::input(self.k, updated.len() + read.len(), &ArrayShape::scalar(ElementType::S32));
        let number = number.load(&0.into()).value().to_index(0, steps as i64 - 1);
        if self.plan.routine.reflects() { Index::from(steps - 1) - number } else { number }
    }

    /// The lines of this step's panel.
    fn panel(self) -> Span {
        let Blocking { diagonal, width, .. } = self.plan.routine.blocking;
        let rest = Span::between(self.number() * width, diagonal);
        Span {
            count: if diagonal.is_multiple_of(width) { width.into() } else { rest.count.clamp(0, width as i64) },
            ..rest
        }
    }

    /// What follows the panel, up to `end`.
    fn after_panel(self, end: usize) -> Span {
        let (panel, Blocking { diagonal, width, .. }) = (self.panel(), self.plan.routine.blocking);
        // The first way keeps the alignment in sight, but would skip what follows a short panel.
        Span::between(if end <= diagonal { panel.first + width } else { panel.end() }, end)
    }

    /// The lines that an update changes, in an algorithm that may look left or right.
    fn updated_lines(self) -> Span {
        let Blocking { lines, looks_left, .. } = self.plan.routine.blocking;
        if looks_left { self.panel() } else { self.after_panel(lines) }
    }

    /// The lines that it takes out of those.
    fn finished_lines(self) -> Span {
        let Blocking { lines, looks_left, .. } = self.plan.routine.blocking;
        if looks_left { Span::leading(self.panel().first, lines) } else { self.panel() }
    }

    /// The updated, the read and the written matrices of one member of the batch. Unless loads are `ordered`, they may
    /// be shared and moved up within their phase.
    fn matrices<const N: usize>(self, batch: &Index, ordered: bool) -> [Matrix<'k>; N] {
        let Signature { updated, read, written } = self.plan.routine.signature();
        let operands = updated.len() + read.len() + 1;
        let result = |(position, shape)| Matrix::result(self.k, position, shape, batch, ordered);
        let mut matrices = Vec::from_iter((operands..).zip(&updated).map(result));
        let operand = |(position, shape)| Matrix::operand(self.k, position, shape, batch);
        matrices.extend((updated.len()..).zip(&read).map(operand));
        matrices.extend((operands + updated.len()..).zip(&written).map(result));
        matrices.try_into().unwrap_or_else(|_| unreachable!("an emitter names each array of its routine"))
    }

    /// Runs `body` for each point of `grid`, on the lanes that share a line.
    fn launch(self, grid: &[usize], body: impl FnOnce(&[Index], Lanes<'k>)) {
        let (k, RoutinePlan { threads, lanes, vectors, unroll, .. }) = (self.k, *self.plan);
        let (tasks, per_workgroup) = (grid.iter().product::<usize>(), threads.count / lanes);
        k.launch(tasks.div_ceil(per_workgroup), threads, |workgroup, thread| {
            let task = workgroup * per_workgroup + &thread / lanes;
            let lanes = Lanes { k, lane: thread % lanes, count: lanes, vectors, unroll };
            k.when(k.below(&task, tasks), || body(&task.within(tasks).delinearize(grid), lanes));
        });
    }

    /// Gives each member of the batch to a team.
    fn in_teams<const N: usize>(self, body: impl FnOnce(&Team<'k>, [Matrix<'k>; N])) {
        self.launch(&[self.plan.routine.blocking.batch], |task, lanes| {
            let matrices = self.matrices(&task[0], lanes.count == 1);
            body(&Team { step: self, lanes }, matrices);
        });
    }
}

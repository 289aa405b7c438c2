//! The blocked algorithms as loops over [`Routine`]s, so that a panel is one dispatch.
//!
//! Each gives `None` if the target has no kernel for a matrix of its size, and is then said in plain HLO.

use xlava_hlo::{TriangularSolve, Value};
use xlava_shape::ElementType::S32;

use super::matrix::{identity, pad_to};
use crate::analysis::RoutineKind::{self, *};
use crate::analysis::{Blocking, Routine, Triangle};

/// The widths of panels, best first. A narrower one takes fewer steps in a kernel.
const WIDTHS: [usize; 3] = [32, 16, 8];

/// Lines that are a multiple of this many bytes apart compete for a few sets of a CPU's cache, which ruins a sum over
/// many of them. They are made a cache line longer.
const COLLIDING_STRIDE: usize = 1024;
const CACHE_LINE: usize = 64;

/// Up to this size, Jacobi's method in one kernel is quicker than the many kernels of a reduction.
const SMALL_COLUMNS: usize = 16;
const SMALL_ROWS: usize = 64;

/// What the target makes of routines.
#[derive(Clone, Copy)]
pub(crate) struct Routines<'a> {
    pub suits: &'a dyn Fn(Routine) -> bool,
    pub looks_left: bool,
}

impl Blocking {
    /// For the lines of `a`, of which panels cover `diagonal`.
    fn of(a: Value<'_>, diagonal: usize) -> Blocking {
        let (ty, batch, lines, length) = (a.element_type(), a.dims()[0], a.dims()[1], a.dims()[2]);
        Blocking { ty, batch, lines, length, diagonal, width: 1, looks_left: false, triangle: Triangle::default() }
    }

    fn call<'b>(self, kind: RoutineKind, arrays: &[Value<'b>], step: Value<'b>) -> Vec<Value<'b>> {
        Routine { kind, blocking: self }.apply(arrays, step)
    }

    /// Whether there is more to the matrix than one panel.
    fn has_updates(self) -> bool {
        self.lines > self.width
    }

    fn for_each_panel<'b>(
        self,
        state: &[Value<'b>],
        body: impl for<'c> FnOnce(Value<'c>, &[Value<'c>]) -> Vec<Value<'c>>,
    ) -> Vec<Value<'b>> {
        state[0].builder().repeat(self.diagonal.div_ceil(self.width), state, |_, step, state| body(step, state))
    }

    /// Takes the first of `state` through a `panel` and an `update` at each step, in the order that the updates need.
    fn alternate<'b>(self, state: &[Value<'b>], panel: RoutineKind, update: RoutineKind) -> Value<'b> {
        let kinds = match (self.has_updates(), self.looks_left) {
            (false, _) => vec![panel],
            (true, false) => vec![panel, update],
            (true, true) => vec![update, panel],
        };
        self.for_each_panel(state, |step, state| {
            let mut state = state.to_vec();
            for kind in kinds {
                state[0] = self.call(kind, &state, step)[0];
            }
            state
        })[0]
    }
}

impl Routines<'_> {
    /// Leaves everything to plain HLO, which the interpreter can run.
    #[cfg(test)]
    pub(crate) const NONE: Routines<'static> = Routines { suits: &|_| false, looks_left: false };

    /// The widest panels with which all of `kinds` suit the target.
    fn widest(self, blocking: Blocking, kinds: &[RoutineKind]) -> Option<Blocking> {
        let with_width = |width: usize| Blocking { width: width.min(blocking.diagonal), ..blocking };
        let suits = |&blocking: &Blocking| kinds.iter().all(|&kind| (self.suits)(Routine { kind, blocking }));
        WIDTHS.into_iter().map(with_width).find(suits)
    }

    /// The factor of the Hermitian matrices whose columns are the lines of `a`, likewise. Elements before the diagonal
    /// are not read, and hold anything afterwards.
    pub(super) fn cholesky(self, a: Value<'_>) -> Option<Value<'_>> {
        let (n, element_bytes) = (a.dims()[1], a.element_type().byte_size());
        let collides = self.looks_left && (n * element_bytes).is_multiple_of(COLLIDING_STRIDE);
        let a = pad_to(a, n, if collides { n + CACHE_LINE / element_bytes } else { n });
        let blocking = Blocking { looks_left: self.looks_left, ..Blocking::of(a, n) };
        let blocking = self.widest(blocking, &[CholeskyPanel, CholeskyUpdate])?;
        Some(blocking.alternate(&[a], CholeskyPanel, CholeskyUpdate).slice_in(2, 0..n))
    }

    /// The solution of the system with `a` on the left, which is `transposed` first.
    pub(super) fn solve<'b>(
        self,
        options: TriangularSolve,
        transposed: bool,
        a: Value<'b>,
        rhs: Value<'b>,
    ) -> Option<Value<'b>> {
        let triangle = Triangle {
            transposed,
            conjugated: options.transpose_a == xlava_hlo::Transposition::Adjoint,
            reversed: options.lower == transposed,
            unit_diagonal: options.unit_diagonal,
        };
        let blocking = Blocking { looks_left: self.looks_left, triangle, ..Blocking::of(rhs, a.dims()[1]) };
        Some(self.widest(blocking, &[Substitute, SolveUpdate])?.alternate(&[rhs, a], Substitute, SolveUpdate))
    }

    /// The factors, the pivots and the order of the rows.
    pub(super) fn lu(self, a: Value<'_>) -> Option<[Value<'_>; 3]> {
        let (b, columns, batch, m, n) = (a.builder(), a.transpose([0, 2, 1]), a.dims()[0], a.dims()[1], a.dims()[2]);
        let blocking = self.widest(Blocking::of(columns, m.min(n)), &[LuPanel, LuRows, LuUpdate])?;
        let state = [columns, b.full(S32, [batch, 1, m.min(n)], 0), b.iota(S32, [batch, 1, m], 2)];
        let state = blocking.for_each_panel(&state, |step, state| {
            let mut state = blocking.call(LuPanel, state, step);
            if blocking.has_updates() {
                state[0] = blocking.call(LuRows, &state[..2], step)[0];
            }
            if blocking.diagonal > blocking.width {
                state[0] = blocking.call(LuUpdate, &state[..1], step)[0];
            }
            state
        });
        Some([state[0].transpose([0, 2, 1]), state[1].reshape([batch, m.min(n)]), state[2].reshape([batch, m])])
    }

    /// The factors and the `tau`s of a matrix whose elements are not much larger than one.
    pub(super) fn qr(self, a: Value<'_>) -> Option<[Value<'_>; 2]> {
        let (columns, batch, count) = (a.transpose([0, 2, 1]), a.dims()[0], a.dims()[1].min(a.dims()[2]));
        let blocking = self.widest(Blocking::of(columns, count), &[QrPanel, QrOverlaps, QrUpdate])?;
        let taus = a.builder().full(a.element_type(), [batch, 1, count], 0);
        let state = blocking.for_each_panel(&[columns, taus], |step, state| {
            let [mut a, taus, v, _, y_adjoint, _] = blocking.call(QrPanel, state, step)[..] else { unreachable!() };
            if blocking.has_updates() {
                let overlaps = blocking.call(QrOverlaps, &[a, y_adjoint], step)[0];
                a = blocking.call(QrUpdate, &[a, v, overlaps], step)[0];
            }
            vec![a, taus]
        });
        Some([state[0].transpose([0, 2, 1]), state[1].reshape([batch, count])])
    }

    /// `Q c`, for the `Q` that `factors` and `taus` stand for.
    pub(super) fn reflect<'b>(self, factors: Value<'b>, taus: Value<'b>, c: Value<'b>) -> Option<Value<'b>> {
        let (columns, batch, count) = (c.transpose([0, 2, 1]), taus.dims()[0], taus.dims()[1]);
        let blocking = self.widest(Blocking::of(columns, count), &[ReflectPanel, ReflectOverlaps, ReflectUpdate])?;
        let state = [factors.slice_in(2, 0..count).transpose([0, 2, 1]), taus.reshape([batch, 1, count]), columns];
        let state = blocking.for_each_panel(&state, |step, state| {
            let [_, y, v_adjoint, _] = blocking.call(ReflectPanel, &state[..2], step)[..] else { unreachable!() };
            let overlaps = blocking.call(ReflectOverlaps, &[state[2], v_adjoint], step)[0];
            vec![state[0], state[1], blocking.call(ReflectUpdate, &[state[2], y, overlaps], step)[0]]
        });
        Some(state[2].transpose([0, 2, 1]))
    }

    /// The rotated lines of `columns`, the rotated identity's, and the values, from a `kind` of sweeps.
    pub(super) fn sweeps(self, kind: RoutineKind, columns: Value<'_>) -> Option<[Value<'_>; 3]> {
        let (b, n) = (columns.builder(), columns.dims()[1]);
        let blocking = Blocking { width: n, ..Blocking::of(columns, n) };
        let is_small = n <= SMALL_COLUMNS && blocking.length <= SMALL_ROWS;
        (is_small && (self.suits)(Routine { kind, blocking })).then(|| {
            let identity = identity(b.full(blocking.ty, [blocking.batch, n, n], 0));
            let results = blocking.call(kind, &[columns, identity], b.constant(0));
            [results[0], results[1], results[2].reshape([blocking.batch, n])]
        })
    }

    /// How to reduce matrices like `a`, which has no more columns than rows, with a kind of `panel`.
    pub(super) fn reduction(self, panel: RoutineKind, a: Value<'_>, with_vectors: bool) -> Option<Reduction> {
        let (columns, n) = (a.transpose([0, 2, 1]), a.dims()[2]);
        let matrix = self.widest(Blocking::of(columns, n), &[panel, TwoSidedUpdate])?;
        let size = if panel == BidiagonalPanel { 2 * n } else { n };
        let values = Blocking { ty: matrix.ty.real_type(), lines: n, length: size, width: n, ..matrix };
        let vectors = Blocking { lines: size, ..values };
        let needed = [(Bisect, values), (Merge, vectors), (MergeVectors, vectors)];
        let mut needed = needed.into_iter().take(if with_vectors { 3 } else { 1 });
        let suits = needed.all(|(kind, blocking)| (self.suits)(Routine { kind, blocking }));
        suits.then_some(Reduction { panel, matrix, values, vectors })
    }
}

/// The steps from a dense matrix to a real tridiagonal one, and to the eigenpairs of that.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    panel: RoutineKind,
    matrix: Blocking,
    values: Blocking,
    vectors: Blocking,
}

/// A tridiagonal matrix, and the reflectors that led to it. Each is a line, with its pivot just after the diagonal.
pub(super) struct Reduced<'b> {
    pub bands: Value<'b>,
    pub reflectors: Value<'b>,
    pub taus: Value<'b>,
}

impl Reduction {
    /// Reduces the matrices whose columns are the lines of `columns`, and whose largest elements are about one.
    pub(super) fn reduce(self, columns: Value<'_>) -> Reduced<'_> {
        let (b, blocking) = (columns.builder(), self.matrix);
        let mut state = vec![columns];
        let others = Routine { kind: self.panel, blocking }.signature().updated.split_off(1);
        state.extend(others.iter().map(|shape| b.full(shape.element_type(), shape.dims(), 0)));
        let state = blocking.for_each_panel(&state, |step, state| {
            let mut results = blocking.call(self.panel, state, step);
            let pending = results.split_off(state.len());
            if blocking.has_updates() {
                results[0] = blocking.call(TwoSidedUpdate, &[results[0], pending[0], pending[1]], step)[0];
            }
            results
        });
        let reflectors = if self.panel == BidiagonalPanel { state[3] } else { state[0] };
        Reduced { bands: state[2], reflectors, taus: state[1].reshape([blocking.batch, blocking.lines]) }
    }

    /// The greatest eigenvalues, one for each column of the dense matrix, ascending.
    pub(super) fn values(self, bands: Value<'_>) -> Value<'_> {
        let values = self.values.call(Bisect, &[bands], bands.builder().constant(0))[0];
        values.reshape([self.values.batch, self.values.lines])
    }

    /// All the eigenvectors, as lines, in ascending order.
    pub(super) fn vectors(self, bands: Value<'_>) -> Value<'_> {
        let (b, blocking) = (bands.builder(), self.vectors);
        let Blocking { ty, batch, length, .. } = blocking;
        // Torn apart at every coupling, the matrix is diagonal.
        let (diagonal, before) = (bands.slice_in(1, 0..1), bands.slice_in(1, 1..2).abs());
        let after = pad_to(before.slice_in(2, 1..length), 1, length);
        let state = [diagonal - before - after, bands, identity(b.full(ty, [batch, length, length], 0))];
        b.repeat(Routine { kind: Merge, blocking }.steps(), &state, |_, level, state| {
            let merged = blocking.call(Merge, state, level);
            vec![merged[0], state[1], blocking.call(MergeVectors, &[state[2], merged[1]], level)[0]]
        })[2]
    }
}

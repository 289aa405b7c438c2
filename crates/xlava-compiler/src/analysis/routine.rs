//! The intrinsics for dense linear algebra: steps of blocked algorithms, each of which is one kernel.
//!
//! Every array is a batch of matrices, as `[batch, lines, length]`. A *line* is contiguous, and lanes run along it. The
//! factorisations keep each column in a line, as LAPACK does. A routine updates its first operands in place, and its last
//! operand is the number of the step, so one kernel serves every trip of a loop and works only on what is left.

use xlava_hlo::{CustomCall, Op, Value};
use xlava_shape::ElementType::{self, S32};
use xlava_shape::{ArrayShape, Shape};

use super::Intrinsic;

/// The lines of [`RoutineKind::Merge`]'s workspace.
const MERGE_WORKSPACE: usize = 7;

/// A matrix that takes Jacobi's method longer gives NaN.
pub(crate) const MAX_SWEEPS: i32 = 64;
/// After this many, values far below the rounding of the largest are left as they are. Rounding noise with a pattern,
/// as from a matrix of ones, could go on shrinking until it underflows.
pub(crate) const RELATIVE_SWEEPS: i32 = 24;

/// In the operands, `;` ends those that are updated. The results are those, and then what follows `->`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RoutineKind {
    /// `(a;)`: factorises a panel.
    CholeskyPanel,
    /// `(a;)`: takes finished columns out of others.
    CholeskyUpdate,
    /// `(x; triangle)`: solves for a block of unknowns, which are the lines.
    Substitute,
    /// `(x; triangle)`: takes solved unknowns out of other equations.
    SolveUpdate,
    /// `(a, pivots, order;)`: factorises a panel, with partial pivoting.
    LuPanel,
    /// `(a; pivots)`: exchanges the rows of the other columns, and finishes the panel's rows of `U`.
    LuRows,
    /// `(a;)`: forms the Schur complement.
    LuUpdate,
    /// `(a, taus;) -> (v, y, y', workspace)`: factorises a panel, whose reflectors together are `I - Y V'`.
    QrPanel,
    /// `(; a, y') -> overlaps`: `Y' A`, for the columns after the panel.
    QrOverlaps,
    /// `(a; v, overlaps)`: reflects those columns.
    QrUpdate,
    /// `(; factors, taus) -> (v, y, v', workspace)`: the same form of finished reflectors. These steps go backwards.
    ReflectPanel,
    /// `(; c, v') -> overlaps`: `V' C`.
    ReflectOverlaps,
    /// `(c; y, overlaps)`: reflects all the columns.
    ReflectUpdate,
    /// `(a, taus, bands;) -> (left, right, workspace)`: reduces a panel of a Hermitian matrix, as LAPACK's `latrd` does.
    /// `bands` has the diagonal, and then what couples each row to the one before.
    TridiagonalPanel,
    /// `(a, taus, bands, reflectors;) -> (left, right, workspace)`: the same for LAPACK's `labrd`. Only the right
    /// reflectors are kept. `bands` is the tridiagonal matrix of Golub and Kahan, which has twice the size.
    BidiagonalPanel,
    /// `(a; left, right)`: subtracts `left right'` from what follows the panel.
    TwoSidedUpdate,
    /// `(; bands) -> values`: the `lines` greatest eigenvalues of a tridiagonal matrix, ascending.
    Bisect,
    /// `(values; bands, vectors) -> (mixing, workspace)`: a level of divide and conquer.
    Merge,
    /// `(; vectors, mixing) -> vectors`: that level's eigenvectors.
    MergeVectors,
    /// `(a, identity;) -> values`: the ascending eigenvalues of a small matrix, by Jacobi's method. The identity's
    /// lines become the vectors. If the sweeps run out, the first value is NaN.
    EigenSweeps,
    /// `(a, identity;) -> values`: the same for descending singular values. The lines of `a` become those of `U S`.
    SingularSweeps,
}

const TARGETS: [(RoutineKind, &str); 21] = [
    (RoutineKind::CholeskyPanel, "cholesky_panel"),
    (RoutineKind::CholeskyUpdate, "cholesky_update"),
    (RoutineKind::Substitute, "substitute"),
    (RoutineKind::SolveUpdate, "solve_update"),
    (RoutineKind::LuPanel, "lu_panel"),
    (RoutineKind::LuRows, "lu_rows"),
    (RoutineKind::LuUpdate, "lu_update"),
    (RoutineKind::QrPanel, "qr_panel"),
    (RoutineKind::QrOverlaps, "qr_overlaps"),
    (RoutineKind::QrUpdate, "qr_update"),
    (RoutineKind::ReflectPanel, "reflect_panel"),
    (RoutineKind::ReflectOverlaps, "reflect_overlaps"),
    (RoutineKind::ReflectUpdate, "reflect_update"),
    (RoutineKind::TridiagonalPanel, "tridiagonal_panel"),
    (RoutineKind::BidiagonalPanel, "bidiagonal_panel"),
    (RoutineKind::TwoSidedUpdate, "two_sided_update"),
    (RoutineKind::Bisect, "bisect"),
    (RoutineKind::Merge, "merge_spectra"),
    (RoutineKind::MergeVectors, "merge_vectors"),
    (RoutineKind::EigenSweeps, "eigen_sweeps"),
    (RoutineKind::SingularSweeps, "singular_sweeps"),
];

/// How a solve finds its lower triangular matrix in the operand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Triangle {
    pub transposed: bool,
    pub conjugated: bool,
    /// Equations and unknowns count from the end.
    pub reversed: bool,
    pub unit_diagonal: bool,
}

/// What the routines of one algorithm have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Blocking {
    pub ty: ElementType,
    pub batch: usize,
    pub lines: usize,
    pub length: usize,
    /// The lines that panels cover.
    pub diagonal: usize,
    /// The lines of a panel. The last may have fewer.
    pub width: usize,
    /// Whether an update brings the next panel up to date, which stores least. Otherwise it applies the last panel to
    /// all that follows, which is more parallel. Only Cholesky's method and solves have the choice.
    pub looks_left: bool,
    pub triangle: Triangle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Routine {
    pub kind: RoutineKind,
    pub blocking: Blocking,
}

/// A routine's arrays.
pub(crate) struct Signature {
    pub updated: Vec<ArrayShape>,
    pub read: Vec<ArrayShape>,
    /// These hold anything where the routine has nothing to say.
    pub written: Vec<ArrayShape>,
}

impl Routine {
    pub(crate) fn of(op: &Op) -> Option<Routine> {
        let Op::CustomCall(call) = op else { return None };
        let name = call.target.strip_prefix(Intrinsic::PREFIX)?;
        let kind = TARGETS.iter().find(|(_, known)| *known == name)?.0;
        let (ty, numbers) = str::from_utf8(&call.backend_config).ok()?.split_once(' ')?;
        let numbers: Vec<usize> = numbers.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (&[batch, lines, length, diagonal, width], flags) = numbers.split_first_chunk()?;
        let [looks_left, transposed, conjugated, reversed, unit_diagonal] = flags.first_chunk()?.map(|flag| flag != 0);
        let triangle = Triangle { transposed, conjugated, reversed, unit_diagonal };
        let ty = ElementType::from_name(ty)?;
        let blocking = Blocking { ty, batch, lines, length, diagonal, width, looks_left, triangle };
        Some(Routine { kind, blocking })
    }

    pub(crate) fn name(self) -> &'static str {
        TARGETS.iter().find(|(kind, _)| *kind == self.kind).expect("each kind has a target").1
    }

    /// Whether it applies finished reflectors, the last of which comes first.
    pub(crate) fn reflects(self) -> bool {
        matches!(self.kind, RoutineKind::ReflectPanel | RoutineKind::ReflectOverlaps | RoutineKind::ReflectUpdate)
    }

    /// How many steps the algorithm takes.
    pub(crate) fn steps(self) -> usize {
        match self.kind {
            RoutineKind::Merge | RoutineKind::MergeVectors => self.blocking.length.next_power_of_two().ilog2() as usize,
            _ => self.blocking.diagonal.div_ceil(self.blocking.width),
        }
    }

    pub(crate) fn signature(self) -> Signature {
        use RoutineKind::*;
        let Blocking { ty, batch, lines, length, diagonal, width, .. } = self.blocking;
        let typed = |ty, lines, length| ArrayShape::new(ty, [batch, lines, length]);
        let of = |lines, length| typed(ty, lines, length);
        let bands = |length| typed(ty.real_type(), 2, length);
        let (a, taus, pivots) = (of(lines, length), of(1, diagonal), typed(S32, 1, diagonal));
        let (panel, overlaps) = (of(width, length), of(lines, width));
        let (left, right, workspace) = (of(2 * width, length), of(2 * width, lines), of(1, 2 * width));
        let (updated, read, written) = match self.kind {
            CholeskyPanel | CholeskyUpdate | LuUpdate => (vec![a], vec![], vec![]),
            Substitute | SolveUpdate => (vec![a], vec![of(lines, lines)], vec![]),
            LuPanel => (vec![a, pivots, typed(S32, 1, length)], vec![], vec![]),
            LuRows => (vec![a], vec![pivots], vec![]),
            QrPanel => (vec![a, taus], vec![], vec![panel.clone(), panel, of(length, width), workspace]),
            ReflectPanel => {
                (vec![], vec![of(diagonal, length), taus], vec![panel.clone(), panel, of(length, width), workspace])
            }
            QrOverlaps | ReflectOverlaps => (vec![], vec![a, of(length, width)], vec![overlaps]),
            QrUpdate | ReflectUpdate => (vec![a], vec![panel, overlaps], vec![]),
            TridiagonalPanel => (vec![a, taus, bands(lines)], vec![], vec![left, right, workspace]),
            BidiagonalPanel => {
                (vec![a, taus, bands(2 * lines), of(lines, lines)], vec![], vec![left, right, workspace])
            }
            TwoSidedUpdate => (vec![a], vec![left, right], vec![]),
            Bisect => (vec![], vec![bands(length)], vec![of(1, lines)]),
            Merge => (vec![of(1, length)], vec![bands(length), a.clone()], vec![a, of(MERGE_WORKSPACE, length)]),
            EigenSweeps | SingularSweeps => (vec![a, of(lines, lines)], vec![], vec![typed(ty.real_type(), 1, lines)]),
            MergeVectors => (vec![], vec![a.clone(), a.clone()], vec![a]),
        };
        Signature { updated, read, written }
    }

    /// The results of one step.
    pub(crate) fn apply<'b>(self, arrays: &[Value<'b>], step: Value<'b>) -> Vec<Value<'b>> {
        let Signature { updated, read, written } = self.signature();
        let expected = updated.iter().chain(&read).map(|shape| Shape::Array(shape.clone()));
        debug_assert!(expected.eq(arrays.iter().map(|array| array.shape())), "wrong operands for {self:?}");

        let Blocking { ty, batch, lines, length, diagonal, width, looks_left, triangle } = self.blocking;
        let flags = [looks_left, triangle.transposed, triangle.conjugated, triangle.reversed, triangle.unit_diagonal];
        let flags = flags.map(|flag| u8::from(flag).to_string()).join(" ");
        let mut call = CustomCall::new(format!("{}{}", Intrinsic::PREFIX, self.name()));
        call.backend_config = format!("{ty} {batch} {lines} {length} {diagonal} {width} {flags}").into_bytes();

        let mut results = Vec::from_iter(updated.into_iter().chain(written).map(Shape::Array));
        let shape = if results.len() == 1 { results.remove(0) } else { Shape::tuple(results) };
        let call = step.builder().op_as(Op::CustomCall(Box::new(call)), &[arrays, &[step]].concat(), shape);
        call.named(self.name()).elements()
    }
}

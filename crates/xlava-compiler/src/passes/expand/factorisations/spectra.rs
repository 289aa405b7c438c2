//! Eigenvalues and singular values by reduction to a tridiagonal matrix.
//!
//! Values come from bisection and vectors from divide and conquer, so whichever is not used is not computed. Both are
//! accurate relative to the largest value only. A batch with a graded matrix therefore goes to [`jacobi`].

use xlava_hlo::{PadDim, Value};

use super::super::conjugate;
use super::super::matrix::{index, multiply};
use super::super::routines::{Reduced, Reduction, Routines};
use super::grading::{GRADED_RATIO, any};
use super::{
    Vectors, adjoint, diagonal_of, householder, identity, jacobi, largest_parts, nan_where, normalised, throughout,
    upper_triangle,
};
use crate::analysis::RoutineKind::{BidiagonalPanel, TridiagonalPanel};

/// A definite matrix counts as graded if an element of its diagonal is this many times smaller than the largest.
const GRADED_DIAGONAL_RATIO: f64 = 1024.0;
/// A matrix with this many times more rows than columns is first replaced by the triangle of its QR factorisation.
const TALL_RATIO: usize = 4;

/// The eigenvectors, as columns, and the ascending eigenvalues of the Hermitian matrices that one triangle gives.
pub(super) fn eigen<'b>(routines: Routines, a: Value<'b>, lower: bool) -> Vec<Value<'b>> {
    let (row, column) = (index(a, 1), index(a, 2));
    let a = if lower { row.ge(column) } else { row.le(column) }.select(a, adjoint(a));
    if let Some(results) = jacobi::small_eigen(routines, a) {
        return results.to_vec();
    }
    let Some(reduction) = routines.reduction(TridiagonalPanel, a, true) else {
        return jacobi::eigen(a).to_vec();
    };
    let (largest, diagonal) = (largest_parts(a, &[1, 2]), diagonal_of(a.real()));
    let [positive, negative] = minima([diagonal, -diagonal].map(positives));
    let may_be_definite = !positive.max(negative).is_finite();
    let results = a.builder().if_else(
        any(may_be_definite & (positive.min(negative) * GRADED_DIAGONAL_RATIO).lt(largest)),
        &[a, largest],
        |b, x| b.tuple(&jacobi::eigen(x[0])),
        |b, x| b.tuple(&eigen_by_reduction(routines, reduction, x[0], x[1])),
    );
    results.elements()
}

fn eigen_by_reduction<'b>(
    routines: Routines,
    reduction: Reduction,
    a: Value<'b>,
    largest: Value<'b>,
) -> [Value<'b>; 2] {
    let [a, unit, is_bad] = normalised(a, largest, 0);
    let columns = index(a, 1).eq(index(a, 2)).select(a.real().convert(a.element_type()), conjugate(a));
    let reduced = reduction.reduce(columns);
    let values = reduction.values(reduced.bands);
    let vectors = reflected(routines, &reduced, reduction.vectors(reduced.bands).transpose([0, 2, 1]));
    [vectors, values * throughout(unit, values)].map(|x| nan_where(is_bad, x))
}

/// The descending singular values, and if they are wanted `U` and the adjoint of `V`.
pub(super) fn singular<'b>(routines: Routines, a: Value<'b>, wanted: Vectors) -> Vec<Value<'b>> {
    if a.dims()[1] < a.dims()[2] {
        let mut results = singular(routines, a.transpose([0, 2, 1]), wanted);
        results[1..].reverse();
        results[1..].iter_mut().for_each(|x| *x = x.transpose([0, 2, 1]));
        return results;
    }
    if let Some(results) = jacobi::small_singular(routines, a, wanted) {
        return results;
    }
    let (m, n) = (a.dims()[1], a.dims()[2]);
    let short = if m >= TALL_RATIO * n { a.slice_in(1, 0..n) } else { a };
    let Some(reduction) = routines.reduction(BidiagonalPanel, short, wanted != Vectors::None) else {
        return jacobi::singular(routines, a, wanted);
    };
    let [columns, rows] = [1, 2].map(|dim| largest_parts(a, &[dim]));
    let [least_column, less_largest] = minima([positives(columns), -columns]);
    // Small rows do not matter if there are as many large ones as columns.
    let [least_row, least_leading] = minima([positives(rows), index(rows, 1).lt(n).select(rows, f64::INFINITY)]);
    let (least, largest) = (least_column.min(least_row.max(least_leading)), -less_largest);
    let results = a.builder().if_else(
        any((least * GRADED_RATIO).lt(largest)),
        &[a, largest],
        |b, x| b.tuple(&jacobi::singular(routines, x[0], wanted)),
        |b, x| b.tuple(&singular_by_reduction(routines, reduction, x[0], x[1], wanted)),
    );
    results.elements()
}

fn singular_by_reduction<'b>(
    routines: Routines,
    reduction: Reduction,
    a: Value<'b>,
    largest: Value<'b>,
    wanted: Vectors,
) -> Vec<Value<'b>> {
    let [a, unit, is_bad] = normalised(a, largest, 0);
    let (batch, m, n) = (a.dims()[0], a.dims()[1], a.dims()[2]);
    let is_tall = m >= TALL_RATIO * n;
    let short = if is_tall { upper_triangle(householder::factorise(routines, a)[0].slice_in(1, 0..n)) } else { a };
    let reduced = reduction.reduce(short.transpose([0, 2, 1]));
    let values = reduction.values(reduced.bands).reverse([1]).max(0);
    let mut results = vec![values * throughout(unit, values)];
    if wanted != Vectors::None {
        // An eigenvector has the elements of a right and a left singular vector in turn. Those of tiny values are not
        // orthogonal on their own. QR mends that, and changes each by no more than rounding divided by its value.
        let both = reduction.vectors(reduced.bands).slice_in(1, n..2 * n).reverse([1]);
        let right = both.reshape([batch, n, n, 2]).slice_in(3, 0..1).reshape([batch, n, n]).transpose([0, 2, 1]);
        let [factors, taus] = householder::factorise(routines, right);
        let v = reflected(routines, &reduced, householder::apply(routines, factors, taus, identity(right)));
        results.extend(householder::singular_vectors(routines, multiply(a, v), v, wanted));
    }
    results.into_iter().map(|x| nan_where(is_bad, x)).collect()
}

/// Takes real columns in the basis of the tridiagonal matrix back to that of the dense one.
fn reflected<'b>(routines: Routines, reduced: &Reduced<'b>, columns: Value<'b>) -> Value<'b> {
    // With an identity first, each reflector has its pivot on the diagonal.
    let shifted = |x: Value<'b>| {
        let shift = |dim| PadDim { low: i64::from(dim == 1), high: -i64::from(dim == 1), ..PadDim::default() };
        x.pad(0, Vec::from_iter((0..x.rank()).map(shift)))
    };
    let factors = shifted(reduced.reflectors).transpose([0, 2, 1]);
    householder::apply(routines, factors, shifted(reduced.taus), columns.convert(factors.element_type()))
}

/// Infinity in place of what is not positive.
fn positives(x: Value<'_>) -> Value<'_> {
    x.gt(0).select(x, f64::INFINITY)
}

/// The least of each row of two arrays, in one reduction.
fn minima(arrays: [Value<'_>; 2]) -> [Value<'_>; 2] {
    let b = arrays[0].builder();
    let infinity = b.scalar(arrays[0].element_type(), f64::INFINITY);
    let least = b.reduce(&arrays, &[infinity; 2], [1], |p, q| vec![p[0].min(q[0]), p[1].min(q[1])]);
    [least[0], least[1]]
}

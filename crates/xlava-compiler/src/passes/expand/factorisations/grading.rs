//! Preparing a matrix whose rows differ greatly in size for the singular value decomposition.
//!
//! Each step is behind a conditional, so other matrices pay only for the test.

use xlava_hlo::Value;
use xlava_shape::ElementType::S32;

use super::super::conjugate;
use super::super::matrix::index;
use super::{along, least_normal, position_of_largest, rough_size, scaled, sorted, squared_size, take, throughout};

/// Rows count as graded if one is this many times smaller than the largest.
pub(super) const GRADED_RATIO: f64 = 64.0;

/// The largest size along `dim`.
fn sizes(x: Value<'_>, dim: usize) -> Value<'_> {
    rough_size(x).reduce(0, [dim], |a, b| a.max(b))
}

/// For each matrix, whether one of the first `count` sizes is far below the largest of all.
fn is_graded(sizes: Value<'_>, count: usize) -> Value<'_> {
    let least = sizes.slice_in(1, 0..count).reduce(f64::INFINITY, [1], |a, b| a.min(b));
    (least * GRADED_RATIO).lt(sizes.reduce(0, [1], |a, b| a.max(b)))
}

pub(super) fn any(flags: Value<'_>) -> Value<'_> {
    flags.reduce(0, [0], |a, b| a | b)
}

/// An order of the rows of a tall matrix for its QR factorisation, and the order that undoes it. Reflections keep a small
/// row's accuracy only if it comes after the large ones.
pub(super) fn row_order(a: Value<'_>) -> [Value<'_>; 2] {
    let sizes = sizes(a, 2);
    let is_graded = is_graded(sizes, a.dims()[2]);
    let orders = a.builder().if_else(
        any(is_graded),
        &[throughout(is_graded, sizes).select(sizes, 0)],
        |b, keys| {
            let order = sorted(keys[0], true)[1];
            b.tuple(&[order, sorted(order, false)[1]])
        },
        |b, keys| b.tuple(&[index(keys[0], 1); 2]),
    );
    [orders.get(0), orders.get(1)]
}

/// Mixes the columns of a matrix with graded rows so that its columns are graded instead, by an LQ factorisation with
/// complete pivoting. This is Drmač and Veselić's preconditioner: without it, the sweeps grow with the grading.
///
/// The first of `vectors` has the columns as its rows. The rows of the others are mixed alike.
pub(super) fn precondition<'b>(vectors: &[Value<'b>]) -> Vec<Value<'b>> {
    let (b, dims) = (vectors[0].builder(), vectors[0].dims());
    let is_graded = is_graded(sizes(vectors[0], 1), dims[2]);
    let state = [&[is_graded.broadcast(&dims[..2], [0])], vectors].concat();
    let mixed = b.if_else(
        any(is_graded),
        &state,
        |b, state| b.tuple(&b.repeat(dims[1], state, |_, _, state| eliminate(state[0], &state[1..]))[1..]),
        |b, state| b.tuple(&state[1..]),
    );
    mixed.elements()
}

/// Finds the largest element of the open vectors, and reflects them so that its own vector is the only one with anything
/// in that place. Gives those that are still open, and then the vectors.
fn eliminate<'b>(is_open: Value<'b>, vectors: &[Value<'b>]) -> Vec<Value<'b>> {
    let (x, dims) = (vectors[0], vectors[0].dims());
    let (batch, length) = (dims[0], dims[2]);
    let open_sizes = along(is_open, 1, x).select(rough_size(x), -1);
    let position = position_of_largest(open_sizes.reshape([batch, dims[1] * length]));
    let place = position % length;
    let is_pivot = x.builder().iota(S32, is_open.dims(), 1).eq(throughout(position / length, is_open));

    // In units of the pivot, so that the squares are in range.
    let cross = is_open.select(take(x, 2, place.reshape([batch, 1])).reshape(is_open.dims()), 0);
    let pivot = is_pivot.select(cross, 0).sum([1]).abs();
    let matters = pivot.gt(least_normal(pivot));
    let cross = scaled(cross, throughout(matters.select(1.0 / pivot, 0), cross));
    let norm = squared_size(cross).sum([1]).sqrt();
    let v = is_pivot.select(scaled(cross, throughout(norm + 1, cross)), cross);
    let tau = matters.select(1.0 / (norm * (norm + 1)), 0);

    let reflected = |x: Value<'b>| {
        let overlaps = (along(conjugate(v), 1, x) * x).sum([1]);
        x - along(v, 1, x) * along(scaled(overlaps, throughout(tau, overlaps)), 2, x)
    };
    let stays_open = is_open & !is_pivot;
    let is_cleared = along(stays_open, 1, x) & index(x, 2).eq(throughout(place, x));
    let mut state = vec![stays_open, (!is_cleared).select(reflected(x), 0)];
    state.extend(vectors[1..].iter().copied().map(reflected));
    state
}

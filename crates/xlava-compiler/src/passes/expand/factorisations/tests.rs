//! Each factorisation, run by the interpreter, against the identities that define it.

use xlava_hlo::{Builder, CustomCall, Module, Op, Value};
use xlava_shape::ElementType::{self, *};
use xlava_shape::{ArrayShape, Literal, Shape};

use super::super::matrix::{index, multiply};
use super::*;

const BATCH: usize = 3;

/// A random matrix, one of rank one, and one with a single element, each times `scale`.
fn matrices(b: &Builder, ty: ElementType, m: usize, n: usize, scale: f64) -> Value<'_> {
    let (mut rng, part) = (fastrand::Rng::with_seed(7), ty.real_type());
    let format = part.float_format().unwrap();
    b.constant(Literal::from_bits(ArrayShape::new(ty, [BATCH, m, n]), |at| {
        let parts = match at / (m * n) {
            0 => [rng.f64() - 0.5, rng.f64() - 0.5],
            1 => [(at / n % m + 1) as f64 / m as f64, 0.0],
            _ => [f64::from(at % (m * n) == m * n / 2), 0.0],
        };
        u128::from(format.encode(parts[0] * scale)) | u128::from(format.encode(parts[1] * scale)) << part.bit_width()
    }))
}

fn call<'b>(target: &str, config: &str, operands: &[Value<'b>], results: &[(ElementType, &[usize])]) -> Vec<Value<'b>> {
    let mut call = CustomCall::new(target);
    call.backend_config = config.into();
    let mut shapes: Vec<_> = results.iter().map(|(ty, dims)| Shape::array(*ty, [&[BATCH], *dims].concat())).collect();
    let shape = if shapes.len() == 1 { shapes.remove(0) } else { Shape::Tuple(shapes) };
    operands[0].builder().op_as(Op::CustomCall(Box::new(call)), operands, shape).elements()
}

fn run(body: impl for<'b> FnOnce(&'b Builder) -> Vec<Value<'b>>) -> Vec<Literal> {
    let mut module = Module::build("test", |b| b.tuple(&body(b))).unwrap();
    super::super::run(&mut module, Routines::NONE).unwrap();
    xlava_eval::evaluate(&module, &[]).unwrap().into_leaves()
}

/// Each array that `body` returns must be zero, but for the rounding of a few operations on numbers of about one.
#[track_caller]
fn check(ty: ElementType, body: impl for<'b> FnOnce(&'b Builder) -> Vec<Value<'b>>) {
    let bound = 40.0 * if ty.real_type() == F64 { f64::EPSILON } else { f32::EPSILON.into() };
    for (number, errors) in run(|b| body(b).into_iter().map(|x| x.abs()).collect()).iter().enumerate() {
        let is_small = (0..errors.shape().element_count()).all(|at| errors.to_f64(at) <= bound);
        assert!(is_small, "identity {number} fails in {ty}: {errors:?}");
    }
}

fn distance_from_orthonormal(q: Value<'_>) -> Value<'_> {
    let product = multiply(adjoint(q), q);
    product - identity(product)
}

/// Positive where a value is less than the one before it.
fn descents(values: Value<'_>) -> Value<'_> {
    let count = values.dims()[1];
    (values.slice_in(1, 0..count - 1) - values.slice_in(1, 1..count)).max(0)
}

/// One block and several, with and without padding, and scales whose squares are out of range.
const BLOCKED: &[(ElementType, usize, usize, f64)] = &[
    (F32, 1, 1, 1.0),
    (F32, 7, 4, 1e30),
    (C64, 4, 7, 1e-30),
    (C128, 5, 5, 1.0),
    (F32, 34, 33, 1.0),
    (F64, 33, 35, 1.0),
];

#[test]
fn qr_gives_an_orthonormal_q_and_the_matrix_back() {
    for &(ty, m, n, scale) in BLOCKED {
        check(ty, |b| {
            let (a, k) = (matrices(b, ty, m, n, scale), m.min(n));
            let factors = call("Qr", "", &[a], &[(ty, &[m, n]), (ty, &[k])]);
            let operands = [factors[0].slice_in(2, 0..k), factors[1]];
            let q = call("ProductOfElementaryHouseholderReflectors", "", &operands, &[(ty, &[m, k])])[0];
            let r = index(a, 1).le(index(a, 2)).select(factors[0], 0).slice_in(1, 0..k);
            vec![distance_from_orthonormal(q), (multiply(q, r) - a) * scale.recip()]
        });
    }
}

#[test]
fn qr_has_lapacks_signs() {
    // From `numpy.linalg.qr([[3, 1], [4, 2]], mode="raw")`.
    check(F32, |b| {
        let repeated = |dims: &[usize], values: &[f32]| {
            let dimensions = Vec::from_iter(1..=dims.len());
            b.constant(Literal::from_slice(dims, values).unwrap()).broadcast([&[BATCH], dims].concat(), dimensions)
        };
        let factors = call("Qr", "", &[repeated(&[2, 2], &[3.0, 1.0, 4.0, 2.0])], &[(F32, &[2, 2]), (F32, &[2])]);
        vec![factors[0] - repeated(&[2, 2], &[-5.0, -2.2, 0.5, 0.4]), factors[1] - repeated(&[2], &[1.6, 0.0])]
    });
}

#[test]
fn lu_gives_the_rows_back_in_the_order_of_its_pivots() {
    for &(ty, m, n, scale) in BLOCKED {
        let (k, scale) = (m.min(n), scale.sqrt());
        let shapes: [(_, &[usize]); 3] = [(ty, &[m, n]), (S32, &[k]), (S32, &[m])];
        check(ty, |b| {
            let a = matrices(b, ty, m, n, scale);
            let factors = call("LuDecomposition", "", &[a], &shapes);
            let is_upper = index(a, 1).le(index(a, 2));
            let l = is_upper.select(identity(a), factors[0]).slice_in(2, 0..k);
            let u = is_upper.select(factors[0], 0).slice_in(1, 0..k);
            vec![(multiply(l, u) - take(a, 1, factors[2])) * scale.recip(), (l.abs() - 2f64.sqrt()).max(0)]
        });
        let results = run(|b| call("LuDecomposition", "", &[matrices(b, ty, m, n, scale)], &shapes));
        let [pivots, orders] = [1, 2].map(|result| results[result].as_slice::<i32>().unwrap());
        for (pivots, order) in pivots.chunks(k).zip(orders.chunks(m)) {
            let mut expected = Vec::from_iter(0..m as i32);
            pivots.iter().enumerate().for_each(|(row, &pivot)| expected.swap(row, pivot as usize));
            assert_eq!(order, expected);
        }
    }
}

#[test]
fn eigh_reads_one_triangle_and_gives_ascending_eigenpairs() {
    for (ty, n, scale, lower) in
        [(F32, 1, 1.0, true), (F32, 2, 1e30, false), (C64, 5, 1e-30, true), (C128, 6, 1.0, false)]
    {
        check(ty, |b| {
            let half = matrices(b, ty, n, n, scale);
            let (a, row, column) = (half + adjoint(half), index(half, 1), index(half, 2));
            let triangle = if lower { row.ge(column) } else { row.le(column) }.select(a, f64::NAN);
            let config = format!("{},1,100,1e-6", u8::from(lower));
            let pairs = call("Eigh", &config, &[triangle], &[(ty, &[n, n]), (ty.real_type(), &[n])]);
            let (v, w) = (pairs[0], pairs[1]);
            let residual = multiply(a, v) - scaled(v, along(w, 2, v));
            vec![distance_from_orthonormal(v), residual * scale.recip(), descents(w) * scale.recip()]
        });
    }
}

#[test]
fn svd_gives_orthonormal_vectors_whatever_the_rank() {
    let cases = [(F32, 1, 1, 1.0), (F32, 5, 4, 1e30), (C64, 3, 7, 1e-30), (C128, 4, 4, 1.0), (F64, 9, 2, 1.0)];
    for ((ty, m, n, scale), is_full) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        check(ty, |b| {
            let (a, k, real) = (matrices(b, ty, m, n, scale), m.min(n), ty.real_type());
            let (width, height) = if is_full { (m, n) } else { (k, k) };
            let parts = call("Svd", "", &[a], &[(real, &[k]), (ty, &[m, width]), (ty, &[height, n])]);
            let (s, u, vt) = (parts[0], parts[1].slice_in(2, 0..k), parts[2].slice_in(1, 0..k));
            let scaled_errors = [
                multiply(scaled(u, along(s, 2, u)), vt) - a,
                call("Svd", "", &[a], &[(real, &[k])])[0] - s,
                descents(-s),
                s.min(0),
            ];
            let bases = [parts[1], adjoint(parts[2])].map(distance_from_orthonormal);
            scaled_errors.map(|error| error * scale.recip()).into_iter().chain(bases).collect()
        });
    }
}

#[test]
fn a_matrix_that_is_not_finite_gives_nan_and_spares_its_batch() {
    let results = run(|b| {
        let a = matrices(b, F32, 3, 3, 1.0);
        let a = (index(a, 0).eq(1) & index(a, 1).eq(2)).select(a.full_like(f64::INFINITY), a);
        vec![call("Eigh", "1,1", &[a], &[(F32, &[3, 3]), (F32, &[3])])[1], call("Svd", "", &[a], &[(F32, &[3])])[0]]
    });
    for values in results {
        let is_nan: Vec<_> = values.as_slice::<f32>().unwrap().iter().map(|value| value.is_nan()).collect();
        assert_eq!(is_nan, [[false; 3], [true; 3], [false; 3]].concat());
    }
}

#[test]
fn an_empty_matrix_keeps_its_rows_and_has_a_full_basis() {
    check(F32, |b| {
        let a = b.full(F32, [BATCH, 2, 0], 0);
        let order = call("LuDecomposition", "", &[a], &[(F32, &[2, 0]), (S32, &[0]), (S32, &[2])])[2];
        let u = call("Svd", "", &[a], &[(F32, &[0]), (F32, &[2, 2]), (F32, &[0, 0])])[1];
        vec![order - index(order, 1), distance_from_orthonormal(u)]
    });
}

#[test]
fn a_wrong_signature_is_an_error() {
    let mut module =
        Module::build("test", |b| call("Qr", "", &[b.full(F32, [BATCH, 2, 2], 0)], &[(F32, &[2])])[0]).unwrap();
    let message = super::super::run(&mut module, Routines::NONE).unwrap_err().to_string();
    assert!(message.contains("`Qr` cannot make f32[3,2] of (f32[3,2,2])"), "{message}");
}

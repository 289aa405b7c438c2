//! The factorisations that the interpreter cannot run, against the identities that define them.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_hlo::{CustomCall, Dot, Module, Op, Value};
use xlava_shape::ElementType::{self, F32, S32};
use xlava_shape::Shape;

use crate::device::{self, Variant};
use crate::inputs::Inputs;
use crate::trial;

const BATCH: usize = 2;

/// LAPACK's threshold: a residual may be this many units of roundoff for each row.
const THRESHOLD: f64 = 30.0;

/// Gives arrays that should be zero, from matrices whose elements are about one.
type Residuals = for<'b> fn(Value<'b>) -> Vec<Value<'b>>;

/// The small matrices are one invocation's work. The others have more than one panel, or are reduced.
const CASES: &[(&str, Residuals, usize, usize)] = &[
    ("lu", lu, 35, 38),
    ("qr", qr, 38, 35),
    ("small_eigh", eigh, 4, 4),
    ("eigh", eigh, 35, 35),
    ("small_svd", svd, 5, 3),
    ("svd", svd, 19, 17),
];

pub(crate) fn trials() -> Vec<Trial> {
    let in_each_variant = |&(name, residuals, m, n): &'static (&str, Residuals, usize, usize)| {
        let test = move |variant| move || check(residuals, m, n, variant);
        Variant::ALL.map(|variant| trial(format!("factorisations::{name}::{}", variant.name()), test(variant)))
    };
    CASES.iter().flat_map(in_each_variant).collect()
}

fn check(residuals: Residuals, m: usize, n: usize, variant: Variant) -> Result<()> {
    let shape = Shape::array(F32, [BATCH, m, n]);
    let module = Module::build("residuals", |b| b.tuple(&residuals(b.parameter(shape))))?;
    let arguments = Inputs::Ordinary.arguments(&module, &mut fastrand::Rng::with_seed(1));
    let results = device::run(compile(&module, &variant.target()?, &Options::default()), &arguments)?;
    let bound = THRESHOLD * m.max(n) as f64 * f64::from(f32::EPSILON) / 2.0;
    for (number, errors) in results.iter().enumerate() {
        let is_small = (0..errors.shape().element_count()).all(|at| errors.to_f64(at).abs() <= bound);
        ensure!(is_small, "identity {number} fails: {errors:?}");
    }
    Ok(())
}

fn lu(a: Value<'_>) -> Vec<Value<'_>> {
    let (b, m, n) = (a.builder(), a.dims()[1], a.dims()[2]);
    let results = call("LuDecomposition", &[a], &[(F32, &[m, n]), (S32, &[m.min(n)]), (S32, &[m])]);
    let l = is_upper(a).select(identity(a), results[0]).slice_in(2, 0..m.min(n));
    let u = is_upper(a).select(results[0], 0).slice_in(1, 0..m.min(n));
    let permutation = results[2].broadcast([BATCH, m, m], [0, 1]).eq(b.iota(S32, [BATCH, m, m], 2)).convert(F32);
    vec![multiply(l, u) - multiply(permutation, a), (l.abs() - 1).max(0)]
}

fn qr(a: Value<'_>) -> Vec<Value<'_>> {
    let (m, n) = (a.dims()[1], a.dims()[2]);
    let factors = call("Qr", &[a], &[(F32, &[m, n]), (F32, &[n])]);
    let q = call("ProductOfElementaryHouseholderReflectors", &factors, &[(F32, &[m, n])])[0];
    let r = is_upper(a).select(factors[0], 0).slice_in(1, 0..n);
    vec![multiply(q, r) - a, distance_from_orthonormal(q)]
}

fn eigh(half: Value<'_>) -> Vec<Value<'_>> {
    let (a, n) = ((half + transposed(half)) * 0.5, half.dims()[1]);
    let [v, w] = call("Eigh", &[a], &[(F32, &[n, n]), (F32, &[n])])[..] else { unreachable!() };
    vec![multiply(a, v) - v * w.broadcast(v.dims(), [0, 2]), distance_from_orthonormal(v)]
}

fn svd(a: Value<'_>) -> Vec<Value<'_>> {
    let (m, n) = (a.dims()[1], a.dims()[2]);
    let [s, u, vt] = call("Svd", &[a], &[(F32, &[n]), (F32, &[m, n]), (F32, &[n, n])])[..] else { unreachable!() };
    let product = multiply(u * s.broadcast(u.dims(), [0, 2]), vt);
    vec![product - a, distance_from_orthonormal(u), distance_from_orthonormal(vt)]
}

fn call<'b>(target: &str, operands: &[Value<'b>], results: &[(ElementType, &[usize])]) -> Vec<Value<'b>> {
    let mut shapes: Vec<_> = results.iter().map(|(ty, dims)| Shape::array(*ty, [&[BATCH], *dims].concat())).collect();
    let shape = if shapes.len() == 1 { shapes.remove(0) } else { Shape::Tuple(shapes) };
    operands[0].builder().op_as(Op::CustomCall(Box::new(CustomCall::new(target))), operands, shape).elements()
}

fn multiply<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let (lhs_batch, rhs_batch, lhs_contracting, rhs_contracting) = (vec![0], vec![0], vec![2], vec![1]);
    a.dot_general(b, Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, ..Dot::default() })
}

fn transposed(a: Value<'_>) -> Value<'_> {
    a.transpose([0, 2, 1])
}

fn is_upper(like: Value<'_>) -> Value<'_> {
    let [row, column] = [1, 2].map(|dim| like.builder().iota(S32, like.dims(), dim));
    row.le(column)
}

fn identity(like: Value<'_>) -> Value<'_> {
    let [row, column] = [1, 2].map(|dim| like.builder().iota(S32, like.dims(), dim));
    row.eq(column).convert(F32)
}

fn distance_from_orthonormal(q: Value<'_>) -> Value<'_> {
    let product = multiply(transposed(q), q);
    product - identity(product)
}

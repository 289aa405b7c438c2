//! Each expansion against the interpreter's direct definition of its op.

use std::collections::HashSet;

use xlava_eval::{Tolerance, Value, compare, evaluate};
use xlava_hlo::{Module, Op, RngAlgorithm, Transposition};
use xlava_shape::{ArrayShape, Literal};

use super::{Routines, is_composite, run};

const CALLEES: &str = "
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  r = add(a, b) }
    subtract { a = f32[] parameter(0)  b = f32[] parameter(1)  r = subtract(b, a) }
    at_least { a = f32[] parameter(0)  b = f32[] parameter(1)  r = compare(a, b), direction=GE }
    below { a = f32[] parameter(0)  b = f32[] parameter(1)  r = compare(a, b), direction=LT }
";

fn parse(callees: &str, body: &str) -> Module {
    Module::parse(&format!("{CALLEES} {callees} ENTRY main {{ {body} }}")).unwrap_or_else(|error| panic!("{error}"))
}

fn expanded(module: &Module) -> Module {
    let mut module = module.clone();
    run(&mut module, Routines::NONE).unwrap();
    module.remove_dead_computations();
    let mut ops = module.computations().iter().flat_map(|it| it.instructions()).map(|it| &it.op);
    assert!(!ops.any(|op| is_composite(op) || matches!(op, Op::Rng(_))), "{module}");
    module
}

/// Floats are in (-1, 1), and integers have any bits.
fn random(shape: &ArrayShape, rng: &mut fastrand::Rng) -> Literal {
    let part = shape.element_type().real_type();
    Literal::from_bits(shape.clone(), |_| match part.float_format() {
        Some(format) => {
            [0, part.bit_width()].map(|shift| u128::from(format.encode(rng.f64() * 2.0 - 1.0)) << shift).iter().sum()
        }
        None => rng.u128(..),
    })
}

fn check_with(callees: &str, body: &str) {
    let (module, mut rng) = (parse(callees, body), fastrand::Rng::with_seed(1));
    let arguments = module.entry().parameter_shapes().map(|shape| random(shape.as_array().unwrap(), &mut rng).into());
    let arguments: Vec<Value> = arguments.collect();
    let [actual, expected] = [&expanded(&module), &module].map(|module| evaluate(module, &arguments).unwrap());
    assert_eq!(actual.shape(), expected.shape());
    for (actual, expected) in actual.leaves().zip(expected.leaves()) {
        let Tolerance { relative, absolute } = Tolerance::usual_for(expected);
        // One op should do far better than a whole program: in `f32`, within some twenty units in the last place.
        let scale = if expected.element_type().bit_width() < 32 { 0.5 } else { 0.02 };
        let tolerance = Tolerance { relative: relative * scale, absolute: absolute * scale };
        compare(actual, expected, tolerance).unwrap_or_else(|mismatch| panic!("{mismatch}\n{body}"));
    }
}

fn check(body: &str) {
    check_with("", body);
}

fn list(values: &[usize]) -> String {
    values.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

/// Defines `a`: batches of `n` by `n` matrices with a heavy diagonal, and NaN in the triangle that must not be read.
fn dominant_matrix(ty: &str, batch: usize, n: usize, lower: bool) -> String {
    let (dims, read) = (format!("[{batch},{n},{n}]"), if lower { "GE" } else { "LE" });
    let [size, one, unread] = [("size", n as f32), ("one", 1.0), ("unread", f32::NAN)].map(|(name, value)| {
        format!(
            "{name}.0 = f32[] constant({})  {name}.1 = {ty}[] convert({name}.0)
                 {name} = {ty}{dims} broadcast({name}.1), dimensions={{}}",
            value.to_string().to_lowercase()
        )
    });
    format!(
        "x = {ty}{dims} parameter(0)  {size}  {one}  {unread}
         i = s32{dims} iota(), iota_dimension=1
         j = s32{dims} iota(), iota_dimension=2
         is_diagonal = compare(i, j), direction=EQ
         is_read = compare(i, j), direction={read}
         small = divide(x, size)
         large = exponential(x)
         heavy = add(large, one)
         full = select(is_diagonal, heavy, small)
         a = select(is_read, full, unread)"
    )
}

#[test]
fn cholesky() {
    for (ty, batch, n) in [("f32", 2, 1), ("f32", 1, 35), ("c64", 1, 33), ("c128", 3, 5), ("bf16", 1, 6), ("f32", 0, 3)]
    {
        for lower in [true, false] {
            check(&format!("{}  r = cholesky(a), lower={lower}", dominant_matrix(ty, batch, n, lower)));
        }
    }
}

#[test]
fn cholesky_fails_only_for_the_matrices_that_are_not_positive_definite() {
    check(
        "a = f32[3,2,2] constant({{{1, 2}, {2, 1}}, {{4, 2}, {2, 5}}, {{1, 1}, {1, 1}}})  r = cholesky(a), lower=true",
    );
}

#[test]
fn triangular_solve() {
    for flags in 0..8 {
        let [left, lower, unit] = [1, 2, 4].map(|bit| flags & bit != 0);
        for transpose in Transposition::ALL {
            for (ty, batch, n) in [("c64", 2, 4), if unit { ("f64", 1, 33) } else { ("f16", 1, 1) }] {
                let (a, b) =
                    (dominant_matrix(ty, batch, n, lower), list(&if left { [batch, n, 3] } else { [batch, 3, n] }));
                let options = format!("left_side={left}, lower={lower}, unit_diagonal={unit}, transpose_a={transpose}");
                check(&format!("{a}  b = {ty}[{b}] parameter(1)  r = triangular-solve(a, b), {options}"));
            }
        }
    }
    let solve = "b = c64[2,67,2] parameter(1)  r = triangular-solve(a, b), left_side=true, transpose_a=ADJOINT";
    check(&format!("{}  {solve}", dominant_matrix("c64", 2, 67, false)));
}

#[test]
fn bit_generator() {
    for &algorithm in RngAlgorithm::ALL {
        let carrying = "s = u64[3] constant({7, 18446744073709551614, 1})";
        let states = [(2, "s = u64[2] parameter(0)"), (3, carrying)];
        for (words, state) in &states[..if algorithm == RngAlgorithm::ThreeFry { 1 } else { 2 }] {
            for bits in ["u32[]", "u32[3,4,2]", "u8[3,5,5]", "s16[7]", "u64[3,3]", "u32[0,3]"] {
                check(&format!("{state}  r = (u64[{words}], {bits}) rng-bit-generator(s), algorithm={algorithm}"));
            }
        }
    }
}

#[test]
fn select_and_scatter() {
    let windows = [
        "size=2x2 stride=2x2",
        "size=3x3 stride=2x1 pad=1_1x2_0",
        "size=1x2 stride=3x4 pad=2_2x-1_0",
        "size=7x8",
        "size=2x3 stride=1x2 lhs_dilate=2x1 rhs_dilate=3x2",
        "size=9x1",
    ];
    for window in windows {
        for (select, scatter) in [("at_least", "add"), ("below", "add"), ("at_least", "subtract")] {
            // Rounding makes ties.
            check(&format!(
                "p = f32[7,8] parameter(0)  init = f32[] parameter(1)  x = round-nearest-even(p)
                 source = reduce-window(p, init), window={{{window}}}, to_apply=add
                 r = select-and-scatter(x, source, init), window={{{window}}}, select={select}, scatter={scatter}"
            ));
        }
    }
}

#[test]
fn batch_norm() {
    for ty in ["f32", "bf16"] {
        let operands = format!(
            "x = {ty}[4,3,5] parameter(0)  g = {ty}[4,3,5] parameter(1)
             p = {ty}[3] parameter(2)  q = {ty}[3] parameter(3)  m = {ty}[3] parameter(4)  v = abs(q)"
        );
        for op in ["training(x, p, q)", "inference(x, p, q, m, v)", "grad(x, p, m, v, g)"] {
            check(&format!("{operands}  r = batch-norm-{op}, epsilon=0.01, feature_index=1"));
        }
    }
}

#[test]
fn map() {
    let callees = "
        plain { a = f32[] parameter(0)  b = s32[] parameter(1)  c = s32[] constant(0)  p = compare(b, c), direction=LT
                n = negate(a)  r = select(p, a, n) }
        with_arrays { a = f32[] parameter(0)  b = s32[] parameter(1)  c = f32[3] constant({1, 2, 3})
                      d = dynamic-slice(c, b), dynamic_slice_sizes={1}  r = reduce(d, a), dimensions={0}, to_apply=add }";
    for function in ["plain", "with_arrays"] {
        let map = format!("r = map(x, i), dimensions={{0,1}}, to_apply={function}");
        check_with(callees, &format!("x = f32[2,3] parameter(0)  i = s32[2,3] parameter(1)  {map}"));
    }
}

#[test]
fn one_device() {
    for op in [
        "all-reduce(x, x), replica_groups={}, to_apply=add",
        "all-gather(x), replica_groups={}, dimensions={0}",
        "(f32[3]) all-to-all(x), replica_groups={}",
        "collective-permute(x), source_target_pairs={}",
        "f32[3] custom-call(x), custom_call_target=\"Sharding\"",
    ] {
        check(&format!("x = f32[3] parameter(0)  r = {op}"));
    }
}

/// The elements of all the results, in a run with this seed.
fn draws(module: &Module, seed: u32) -> Vec<f64> {
    let mut module = expanded(module);
    let seed = Literal::from_slice([2], &[seed, 0]).unwrap();
    module.rewrite(module.entry_id(), |b, old, _| (old.op == Op::RngSeed).then(|| b.constant(seed.clone()))).unwrap();
    let results = evaluate(&module, &[]).unwrap();
    results.leaves().flat_map(|leaf| (0..leaf.shape().element_count()).map(|offset| leaf.to_f64(offset))).collect()
}

#[test]
fn rng_has_the_moments_and_bounds_of_its_distribution() {
    let uniform = (-2.0..3.0, 0.5, 25.0 / 12.0);
    for (ty, distribution, (bounds, mean, variance)) in [
        ("f32", "uniform", uniform.clone()),
        ("bf16", "uniform", uniform.clone()),
        ("f64", "uniform", uniform),
        ("s8", "uniform", (-2.0..3.0, 0.0, 2.0)),
        ("f32", "normal", (-20.0..16.0, -2.0, 9.0)),
    ] {
        let rng = format!("r = {ty}[2000] rng(p, q), distribution=rng_{distribution}");
        let x = draws(&parse("", &format!("p = {ty}[] constant(-2)  q = {ty}[] constant(3)  {rng}")), 1);
        let average = |f: &dyn Fn(f64) -> f64| x.iter().map(|&x| f(x)).sum::<f64>() / x.len() as f64;
        assert!(x.iter().all(|x| bounds.contains(x)), "{rng}");
        // Both are within four standard errors.
        assert!((average(&|x| x) - mean).abs() < 4.0 * (variance / 2000f64).sqrt(), "{rng}");
        assert!((average(&|x| (x - mean).powi(2)) / variance - 1.0).abs() < 4.0 * (2.0 / 2000f64).sqrt(), "{rng}");
    }
}

#[test]
fn rng_differs_by_place_trip_and_seed_alone() {
    let module = Module::build("draws", |b| {
        fn draw(b: &xlava_hlo::Builder) -> xlava_hlo::Value<'_> {
            let shape = ArrayShape::new(xlava_shape::ElementType::F64, [1]);
            b.op_as(Op::Rng(xlava_hlo::Distribution::Uniform), &[b.constant(0f64), b.constant(1f64)], shape)
        }
        let zeros = draw(b).broadcast([9, 1], [1]).reshape([9]);
        let nested = b.repeat(3, &[zeros], |b, i, state| {
            let inner = b.repeat(3, &[state[0], i], |b, j, state| {
                let chosen = b.if_else(j.eq(1), &[], |b, _| draw(b), |b, _| draw(b));
                vec![state[0].dynamic_update_slice(chosen, &[state[1] * 3 + j]), state[1]]
            });
            vec![inner[0]]
        });
        b.tuple(&[draw(b), draw(b), nested[0]])
    });
    let module = module.unwrap();
    let (first, second) = (draws(&module, 1), draws(&module, 2));
    assert_eq!(first, draws(&module, 1));
    assert_eq!(first.iter().chain(&second).map(|x| x.to_bits()).collect::<HashSet<_>>().len(), 2 * 11);
}

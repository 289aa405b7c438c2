//! Emulated f64 gives the bits that the host's own arithmetic gives, subnormals included.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_eval::Value;
use xlava_hlo::Module;
use xlava_program::Program;
use xlava_shape::Literal;
use xlava_target::Target;

use crate::device::{self, Variant};

const LENGTH: usize = 1 << 16;
const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// An instruction on the f64s `a` and `b`, or on `a`'s bits as `long` and `single`; and its result as an f64.
type Case = (&'static str, fn(f64, f64) -> f64);

const CASES: [Case; 15] = [
    ("f64[N] add(a, b)", |a, b| a + b),
    ("f64[N] subtract(a, b)", |a, b| a - b),
    ("f64[N] multiply(a, b)", |a, b| a * b),
    ("f64[N] divide(a, b)", |a, b| a / b),
    ("f64[N] sqrt(a)", |a, _| a.sqrt()),
    ("f64[N] floor(a)", |a, _| a.floor()),
    ("f64[N] ceil(a)", |a, _| a.ceil()),
    ("f64[N] round-nearest-even(a)", |a, _| a.round_ties_even()),
    ("pred[N] compare(a, b), direction=LT", |a, b| f64::from(a < b)),
    ("pred[N] compare(a, b), direction=GE", |a, b| f64::from(a >= b)),
    ("pred[N] compare(a, b), direction=EQ", |a, b| f64::from(a == b)),
    ("f32[N] convert(a)", |a, _| f64::from(a as f32)),
    ("s64[N] convert(a)", |a, _| a as i64 as f64),
    ("f64[N] convert(long)", |a, _| a.to_bits() as i64 as f64),
    ("f64[N] convert(single)", |a, _| f64::from(f32::from_bits(a.to_bits() as u32))),
];

pub(crate) fn trials() -> Vec<Trial> {
    vec![
        crate::trial("soft_float::words", || check(Variant::Portable)),
        crate::trial("soft_float::own_integers", || check(Variant::Gpu)),
        crate::trial("soft_float::kernels_stay_short", kernels_stay_short),
        crate::trial("soft_float::a_kernel_that_would_crash_swiftshader_is_refused", too_long_a_kernel_is_refused),
    ]
}

fn check(variant: Variant) -> Result<()> {
    let mut target = variant.target()?;
    target.features.float64 = false;
    let program = compile(&module()?, &target, &Options::default())?;
    ensure!(!program.features().float64, "the program needs shaderFloat64");

    let (a, b): (Vec<f64>, Vec<f64>) = operands().into_iter().unzip();
    let arguments = [Literal::from_slice([LENGTH], &a)?, Literal::from_slice([LENGTH], &b)?].map(Value::Leaf);
    let results = device::run(Ok(program), &arguments)?;
    ensure!(results.len() == CASES.len(), "there are {} results", results.len());
    for ((text, on_host), result) in CASES.iter().zip(&results) {
        for (at, (&a, &b)) in a.iter().zip(&b).enumerate() {
            let (actual, expected) = (result.to_f64(at), on_host(a, b));
            let agrees = actual.to_bits() == expected.to_bits() || (actual.is_nan() && expected.is_nan());
            ensure!(agrees, "{text} of {a:e} and {b:e} is {actual:e}, not {expected:e}");
        }
    }
    Ok(())
}

fn module() -> Result<Module> {
    let lines = String::from_iter(CASES.iter().enumerate().map(|(at, (text, _))| format!("r{at} = {text}\n")));
    let results = Vec::from_iter((0..CASES.len()).map(|at| format!("r{at}"))).join(", ");
    let text = format!(
        "ENTRY main {{
           a = f64[N] parameter(0)
           b = f64[N] parameter(1)
           long = s64[N] bitcast-convert(a)
           word = s32[N] convert(long)
           single = f32[N] bitcast-convert(word)
           {lines}
           ROOT all = tuple({results})
         }}"
    );
    Ok(Module::parse(&text.replace("[N]", &format!("[{LENGTH}]")))?)
}

/// Every pair of corner cases, and then random pairs that cancel, tie, underflow or divide exactly.
fn operands() -> Vec<(f64, f64)> {
    let least = f64::from_bits(1);
    let ends = [0.0, least, f64::MIN_POSITIVE - least, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let ordinary = [0.5, 1.0f64.next_down(), 1.0, 1.5, 2.0, 2.5, 4.0f64.next_down(), 2f64.powi(52), 2f64.powi(63)];
    let corners = Vec::from_iter(ends.into_iter().chain(ordinary).flat_map(|x| [x, -x]));
    let mut pairs = Vec::from_iter(corners.iter().flat_map(|&a| corners.iter().map(move |&b| (a, b))));

    let mut rng = Rng::with_seed(0);
    while pairs.len() < LENGTH {
        let (x, y) = (random(&mut rng), random(&mut rng));
        let nudge = |x: f64, rng: &mut Rng| f64::from_bits(x.to_bits().wrapping_add_signed(rng.i64(-2..=2)));
        pairs.push(match rng.u8(..6) {
            0 => (x, nudge(x, &mut rng)),
            1 => (nudge(x * y, &mut rng), y),
            2 => (nudge(x * x, &mut rng), x),
            _ => (x, y),
        });
    }
    pairs
}

fn random(rng: &mut Rng) -> f64 {
    let exponent = match rng.u8(..6) {
        0 => rng.u64(..2048),
        1 => rng.u64(..3),
        2 => rng.u64(2040..2047),
        // Where f32 underflows.
        3 => rng.u64(868..900),
        _ => rng.u64(990..1090),
    };
    let run = u64::MAX << rng.u32(..MANTISSA_BITS);
    let mantissa = match rng.u8(..4) {
        0 => rng.u64(..) & run,
        1 => rng.u64(..) | run,
        2 => rng.u64(..) & !run,
        _ => rng.u64(..),
    };
    let magnitude = f64::from_bits(exponent << MANTISSA_BITS | mantissa & ((1 << MANTISSA_BITS) - 1));
    if rng.bool() { magnitude } else { -magnitude }
}

fn compile_for(target: &str, text: &str) -> Result<Program> {
    Ok(compile(&Module::parse(text)?, &Target::named(target).context("no such target")?, &Options::default())?)
}

/// A driver's time to compile a kernel grows faster than its length.
fn kernels_stay_short() -> Result<()> {
    const MOST_WORDS: usize = 64 << 10;
    let text = "ENTRY main {
        x = f64[256,256] parameter(0)  z = c128[256,256] parameter(1)  rows = c128[4,256] parameter(2)
        a = exponential(x)  b = log(a)  c = exponential(b)  d = log(c)  chain = exponential(d)
        product = c128[256,256] dot(z, z), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        thin = c128[4,256] dot(rows, z), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        ROOT all = tuple(chain, product, thin) }";
    for target in ["swiftshader", "apple"] {
        let longest = compile_for(target, text)?.kernels.iter().map(|kernel| kernel.spirv.len()).max();
        ensure!(longest.is_some_and(|words| words <= MOST_WORDS), "`{target}` has a kernel of {longest:?} words");
    }
    Ok(())
}

/// No fusion can divide a reducer.
fn too_long_a_kernel_is_refused() -> Result<()> {
    let text = "tower { a = f64[] parameter(0)  b = f64[] parameter(1)  c = power(a, b)  ROOT d = power(c, b) }
        ENTRY main { x = f64[64,2] parameter(0)  one = f64[] constant(1)
          ROOT y = f64[64] reduce(x, one), dimensions={1}, to_apply=tower }";
    let error = compile_for("swiftshader", text).err().context("it was compiled")?.to_string();
    ensure!(error.contains("words of code for emulated f64"), "{error}");
    Ok(())
}

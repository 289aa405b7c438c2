//! Random networks and their gradients, on fractional values.
//!
//! Each is built twice from one seed: in its own type, and in f64. The interpreter's results for the two show how much
//! rounding costs this program, and the device may be only a few times as far from the exact result as that.

mod attention;
mod layers;
mod tape;
mod tensor;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use xlava_compiler::{Options, compile, optimize};
use xlava_eval::{Value, evaluate};
use xlava_hlo::{Builder, Module};
use xlava_shape::{ArrayShape, ElementType, Literal};
use xlava_target::Target;

use self::tape::{Tape, Variable};
use self::tensor::Tensor;
use crate::device::{self, Variant};
use crate::inputs::Inputs;

/// The device's greatest error in a result may be this many times the interpreter's.
const ERROR_RATIO: f64 = 4.0;

/// To that come roundings of the result's largest element, or of one: of its type, where the interpreter was lucky, and
/// of f32, since the interpreter sums and computes functions in f64.
const OWN_ROUNDINGS: f64 = 2.0;
const F32_ROUNDINGS: f64 = 64.0;

/// A program that is being built. Nothing but the types of its values may depend on `ty` and `wide`.
struct Network<'b, 't> {
    b: &'b Builder,
    tape: &'t Tape<'b>,
    rng: Rng,
    /// The type of the parameters, and the one that careful code widens to.
    ty: ElementType,
    wide: ElementType,
    extents: Vec<(char, usize)>,
    inputs: Vec<Variable<'b, 't>>,
    results: Vec<xlava_hlo::Value<'b>>,
}

impl<'b, 't> Network<'b, 't> {
    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn rarely(&mut self) -> bool {
        self.rng.u8(..8) == 0
    }

    fn parameter(&self, axes: &str) -> Tensor<'b> {
        let extent = |axis| self.extents.iter().find(|entry| entry.0 == axis).expect("each axis has an extent").1;
        let shape = ArrayShape::new(self.ty, Vec::from_iter(axes.chars().map(extent)));
        Tensor { value: self.b.parameter(shape), axes: axes.into() }
    }

    /// A parameter that has a gradient.
    fn input(&mut self, axes: &str) -> Variable<'b, 't> {
        let variable = self.tape.variable(self.parameter(axes));
        self.inputs.push(variable.clone());
        variable
    }
}

fn generate(seed: u64, ty: ElementType) -> Result<Module> {
    let wide = if ty == ElementType::F64 { ty } else { ElementType::F32 };
    Ok(Module::build("fractional", |b| {
        let (tape, rng) = (Tape::default(), Rng::with_seed(seed));
        let (extents, inputs, results) = Default::default();
        let mut network = Network { b, tape: &tape, rng, ty, wide, extents, inputs, results };
        let output =
            if network.rng.u8(..4) == 0 { layers::layers(&mut network) } else { attention::attention(&mut network) };
        let has_gradients = network.rng.bool();
        if !has_gradients || network.rng.bool() {
            network.results.push(output.value());
        }
        if has_gradients {
            let gradients = output.gradients(network.parameter(&output.tensor.axes), &network.inputs);
            network.results.extend(gradients);
        }
        b.tuple(&network.results)
    })?)
}

pub(super) fn run(seed: u64, is_shown: bool) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let variant = Variant::ALL[seed as usize % Variant::ALL.len()];
    let target = super::retuned(variant.target()?, &mut rng);
    let ty = [ElementType::F32, ElementType::F16, ElementType::BF16][rng.usize(..3)];
    let program_seed = rng.u64(..);
    let module = generate(program_seed, ty)?;
    if is_shown {
        eprintln!("{variant:?}, {:?}\n{module:#}", target.tuning);
    }

    let arguments = Inputs::Ordinary.arguments(&module, &mut rng);
    let widened = Vec::from_iter(arguments.iter().flat_map(Value::leaves).map(|it| Value::from(to_f64(it))));
    let exact = evaluate(&generate(program_seed, ElementType::F64)?, &widened)?.into_leaves();
    let rounded = evaluate(&module, &arguments)?.into_leaves();
    let check = || {
        let actual = device::run(compile(&module, &target, &Options::default()), &arguments)?;
        ensure!(actual.len() == exact.len(), "there are {} results, expected {}", actual.len(), exact.len());
        for (index, ((actual, rounded), exact)) in actual.iter().zip(&rounded).zip(&exact).enumerate() {
            let (error, bound) = (distance(actual, exact), error_bound(rounded, exact, ty));
            ensure!(bound.is_finite(), "result {index} overflows in {ty}, so nothing bounds its error");
            ensure!(error <= bound, "result {index}, {}, is out by {error:e}, over {bound:e}", actual.shape());
        }
        Ok(())
    };
    check().with_context(|| format!("with XLAVA_TEST_SEEDS={seed}..{}, {variant:?}, in\n{module:#}", seed + 1))
}

/// Programs that all missed the fused kernels would say nothing about them.
pub(super) fn fused_attention_is_generated() -> Result<()> {
    let target = Target::named("amd-rdna3").context("no such target")?;
    let mut missing = vec!["attention", "attention_part", "attention_statistics", "attention_product", "attention_sum"];
    for seed in 0..200 {
        let fused = optimize(&generate(seed, ElementType::F16)?, &target, &Options::default())?.to_string();
        missing.retain(|name| !fused.contains(&format!("\"xlava.{name}\"")));
        if missing.is_empty() {
            return Ok(());
        }
    }
    bail!("no random program has {missing:?}")
}

fn to_f64(array: &Literal) -> Literal {
    Literal::from_bits(ArrayShape::new(ElementType::F64, array.dims()), |at| array.to_f64(at).to_bits().into())
}

/// The greatest difference between two arrays. It is infinite or NaN unless they are alike where they are not finite.
fn distance(a: &Literal, b: &Literal) -> f64 {
    let pairs = (0..a.shape().element_count()).map(|at| (a.to_f64(at), b.to_f64(at)));
    let unlike = pairs.filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    unlike.map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn error_bound(rounded: &Literal, exact: &Literal, ty: ElementType) -> f64 {
    let rounding = |ty: ElementType| ty.float_format().map_or(0.0, |it| 0.5f64.powi(it.mantissa_bits as i32 + 1));
    let magnitudes = (0..exact.shape().element_count()).map(|at| exact.to_f64(at).abs());
    let scale = magnitudes.filter(|magnitude| magnitude.is_finite()).fold(1.0, f64::max);
    let floor = OWN_ROUNDINGS * rounding(ty) + F32_ROUNDINGS * rounding(ElementType::F32);
    ERROR_RATIO * distance(rounded, exact) + floor * scale
}

//! Products that are computed with one form of cooperative matrix and with none, and compared.

use xlava_eval::{Mismatch, Tolerance, compare};
use xlava_executor::{Device, Executor};
use xlava_target::{MatrixInput, MatrixUnit, MatrixUnits};

use crate::{ArrayShape, ElementType, Error, Literal, Module, Program, RunOptions, Schedules, Target};

/// Each is more than a tile of 128 and no multiple of a matrix, so that there are full and ragged tiles.
const M: usize = 264;
const N: usize = 200;
const K: usize = 136;

/// Whole numbers up to this are exact in every type of factor, and their sums are exact in f32 but in nothing narrower.
const LARGEST_FACTOR: i8 = 100;

/// Matrix hardware need not round as IEEE does, so a sum only has to be nearest to the right whole number.
const TOLERANCE: Tolerance = Tolerance { relative: 0.0, absolute: 0.5 };

/// Why a form did not pass.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("a product on them disagrees with the plain path ({0})")]
    Disagrees(#[from] Mismatch),
    #[error("they could not be checked ({0})")]
    CannotRun(#[from] Error),
    #[error("they could not be checked, since no test product uses them")]
    NoProduct,
}

pub(super) struct Probe {
    pub(super) with_matrices: Program,
    plain: Program,
}

impl Probe {
    pub(super) fn new(form: MatrixUnit, device: &Target) -> Result<Self, Failure> {
        let (factor, sum) = match form.input {
            MatrixInput::F16 => (ElementType::F16, ElementType::F32),
            MatrixInput::Bf16 => (ElementType::BF16, ElementType::F32),
            MatrixInput::S8 => (ElementType::S8, ElementType::S32),
            _ => return Err(Failure::NoProduct),
        };
        let text = products(factor, sum);
        let only_form = MatrixUnits::default().with(form.input, form.size);
        let with_matrices = compile(&text, device, only_form)?;
        if with_matrices.features().matrices != only_form {
            return Err(Failure::NoProduct);
        }
        Ok(Self { with_matrices, plain: compile(&text, device, MatrixUnits::default())? })
    }

    pub(super) fn run(self, device: &Device) -> Result<(), Failure> {
        // The client's own executor would queue this behind runs that may be waiting for the caller.
        let executor = Executor::new(device.clone());
        let expected = results(&executor, self.plain)?;
        let actual = results(&executor, self.with_matrices)?;
        for (actual, expected) in actual.iter().zip(&expected) {
            compare(actual, expected, TOLERANCE)?;
        }
        Ok(())
    }
}

/// Two products, which between them have each operand in both layouts.
pub(super) fn products(factor: ElementType, sum: ElementType) -> String {
    format!(
        "HloModule matrix_check
        ENTRY main {{
          a = {factor}[{M},{K}] parameter(0)
          b = {factor}[{K},{N}] parameter(1)
          a_transposed = {factor}[{K},{M}] parameter(2)
          b_transposed = {factor}[{N},{K}] parameter(3)
          first = {sum}[{M},{N}] dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
          second = {sum}[{M},{N}] dot(a_transposed, b_transposed), lhs_contracting_dims={{0}}, rhs_contracting_dims={{1}}
          ROOT both = tuple(first, second)
        }}"
    )
}

pub(super) fn compile(text: &str, device: &Target, matrices: MatrixUnits) -> crate::Result<Program> {
    let mut target = device.clone().with_schedules(Schedules::Gpu);
    target.features.matrices = matrices;
    Ok(xlava_compiler::compile(&Module::parse(text)?, &target, &Default::default())?)
}

fn results(executor: &Executor, program: Program) -> crate::Result<Vec<Literal>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut arguments = Vec::new();
    for shape in program.signature.parameters.iter().flat_map(|parameter| parameter.shape.arrays()) {
        arguments.push(executor.upload(&whole_numbers(shape, &mut random))?);
    }
    let run = executor.load(program)?.execute(arguments, &RunOptions::default())?;
    run.wait()?;
    run.results().iter().map(|result| Ok(result.to_literal()?)).collect()
}

fn whole_numbers(shape: &ArrayShape, random: &mut fastrand::Rng) -> Literal {
    let mut array = Literal::zeros(shape.clone());
    for index in 0..shape.element_count() {
        array.set_f64(index, random.i8(-LARGEST_FACTOR..=LARGEST_FACTOR).into());
    }
    array
}

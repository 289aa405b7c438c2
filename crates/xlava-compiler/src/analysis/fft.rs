//! The intrinsic for one pass of a Fourier transform: what a kernel can do without going back to memory.

use std::f64::consts::FRAC_PI_2;

use xlava_hlo::{Computation, CustomCall, InstructionId, Op, Value};
use xlava_shape::Shape;

use super::{Intrinsic, count};

const NAME: &str = "fft";

/// Transforms each line of `x[batch, outer, length, inner]` along its third axis, without dividing by the length.
///
/// A second operand holds [`FftPass::twiddles`], if there are any.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FftPass {
    pub is_inverse: bool,
    pub output: FftOutput,
    /// The size of the butterflies in each stage. Their product is the length.
    pub radices: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FftOutput {
    /// Of the operand's shape.
    Complex,
    /// Real, with a last axis for the two parts of each number.
    Parts,
    /// The `length + 1` frequencies of the real signal whose even and odd samples are the parts of the operand.
    HalfSpectrum,
}

const OUTPUTS: [(FftOutput, &str); 3] =
    [(FftOutput::Complex, "complex"), (FftOutput::Parts, "parts"), (FftOutput::HalfSpectrum, "half_spectrum")];

impl FftPass {
    /// The axis that is transformed.
    pub(crate) const AXIS: usize = 2;

    pub(crate) fn of(op: &Op) -> Option<FftPass> {
        let Op::CustomCall(call) = op else { return None };
        call.target.strip_prefix(Intrinsic::PREFIX).filter(|&name| name == NAME)?;
        let mut words = str::from_utf8(&call.backend_config).ok()?.split(' ');
        let is_inverse = words.next()? == "inverse";
        let output = words.next()?;
        let (output, _) = *OUTPUTS.iter().find(|(_, name)| *name == output)?;
        let radices = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        Some(FftPass { is_inverse, output, radices })
    }

    /// The pass in a fusion, which has at most one.
    pub(crate) fn find(body: &Computation) -> Option<(InstructionId, FftPass)> {
        body.iter().find_map(|(id, it)| Some((id, FftPass::of(&it.op)?)))
    }

    pub(crate) fn apply<'b>(&self, operands: &[Value<'b>]) -> Value<'b> {
        let (ty, mut dims) = (operands[0].element_type(), operands[0].dims());
        let shape = match self.output {
            FftOutput::Complex => operands[0].shape(),
            FftOutput::Parts => Shape::array(ty.real_type(), [dims, vec![2]].concat()),
            FftOutput::HalfSpectrum => {
                dims[Self::AXIS] += 1;
                Shape::array(ty, dims)
            }
        };
        let direction = if self.is_inverse { "inverse" } else { "forward" };
        let (_, output) = OUTPUTS.iter().find(|(output, _)| *output == self.output).expect("each output has a name");
        let radices = Vec::from_iter(self.radices.iter().map(usize::to_string)).join(" ");
        let mut call = CustomCall::new(format!("{}{NAME}", Intrinsic::PREFIX));
        call.backend_config = format!("{direction} {output} {radices}").into_bytes();
        operands[0].builder().op_as(Op::CustomCall(Box::new(call)), operands, shape).named(NAME)
    }

    pub(crate) fn length(&self) -> usize {
        count(&self.radices)
    }

    /// Whether a line is kept in shared memory between the steps of the pass.
    pub(crate) fn is_staged(&self) -> bool {
        self.radices.len() > 1 || self.output == FftOutput::HalfSpectrum
    }

    /// The distance between the elements of a butterfly in `stage`.
    pub(crate) fn span(&self, stage: usize) -> usize {
        count(&self.radices[stage + 1..])
    }

    /// Where the twiddles of `stage` begin. Those of the last stage are the ones for a half spectrum.
    pub(crate) fn first_twiddle(&self, stage: usize) -> usize {
        (0..stage).map(|earlier| (self.radices[earlier] - 1) * self.span(earlier)).sum()
    }

    /// For each stage but the last, a matrix with a row for each result of a butterfly but the first, and a column for
    /// each place in the span.
    pub(crate) fn twiddles(&self) -> Vec<(f64, f64)> {
        let mut twiddles = Vec::new();
        for (stage, &radix) in self.radices[..self.radices.len() - 1].iter().enumerate() {
            let span = self.span(stage);
            for result in 1..radix {
                twiddles.extend((0..span).map(|place| root_of_unity(result * place, radix * span)));
            }
        }
        if self.output == FftOutput::HalfSpectrum {
            twiddles.extend((0..=self.length()).map(|frequency| real_twiddle(frequency, self.length())));
        }
        twiddles
    }
}

/// The parts of exp(-2πi `power` / `order`).
pub(crate) fn root_of_unity(power: usize, order: usize) -> (f64, f64) {
    let quarters = 4 * (order - power % order);
    // Whole quarter turns are taken out exactly, so that ±1 and ±i have no error at all.
    let (sin, cos) = (FRAC_PI_2 * (quarters % order) as f64 / order as f64).sin_cos();
    [(cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos)][quarters / order % 4]
}

/// What turns the odd samples' share of a frequency, in a real transform of twice `half` points: -i exp(-πi f / `half`).
pub(crate) fn real_twiddle(frequency: usize, half: usize) -> (f64, f64) {
    root_of_unity(2 * frequency + half, 4 * half)
}

/// The prime factors of `n`, the least first.
pub(crate) fn prime_factors(mut n: usize) -> Vec<usize> {
    let (mut factors, mut divisor) = (Vec::new(), 2);
    while divisor * divisor <= n {
        if n.is_multiple_of(divisor) {
            factors.push(divisor);
            n /= divisor;
        } else {
            divisor += 1;
        }
    }
    factors.extend((n > 1).then_some(n));
    factors
}

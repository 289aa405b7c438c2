//! The exponential and its relatives.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP, LN_2};
use super::double::Double;
use crate::ir::Pure;
use crate::{Type, Value};

/// e^x as `2^exponent * (1 + excess)`, which neither overflows nor cancels.
#[derive(Clone, Copy)]
pub(super) struct Exponential<'k> {
    exponent: Value<'k>,
    excess: Value<'k>,
}

/// Narrows `x` to where half the exponent is that of a float. Beyond, every normal multiple of e^x is out of range.
fn clamp(x: Value) -> Value {
    let (least, most) = x.ty().pick((-174.0, 176.3), (-1416.0, 1418.4));
    x.at_least(least).at_most(most)
}

/// `n` and two terms that sum to `x - n ln 2`, the first being exact and the second a product still to be made.
fn reduce(x: Value) -> (Value, Value, (Value, f64)) {
    let (whole, exponent) = x.nearest_multiple(LOG2_E);
    let ln2 = LN_2.of(x.ty());
    (exponent, whole.mul_add(-ln2[0], x), (whole, -ln2[1]))
}

/// `x * 2^exponent`, in two steps so as to reach the subnormals and infinity.
fn scale<'k>(x: Value<'k>, exponent: Value<'k>) -> Value<'k> {
    let half = exponent >> 1;
    x * x.ty().power_of_two(half) * x.ty().power_of_two(exponent - half)
}

impl<'k> Exponential<'k> {
    pub(super) fn of(x: Value<'k>) -> Self {
        Self::of_clamped(clamp(x))
    }

    fn of_clamped(x: Value<'k>) -> Self {
        let (exponent, near, (whole, correction)) = reduce(x);
        let r = whole.mul_add(correction, near);
        Self { exponent, excess: (r * r).mul_add(EXP.at(r), r) }
    }

    fn ty(self) -> Type {
        self.excess.ty()
    }

    fn value(self) -> Value<'k> {
        scale(self.excess + 1, self.exponent)
    }

    /// e^x times a factor of at most one, which is in range whenever the product is.
    pub(super) fn times(self, factor: Value<'k>) -> Value<'k> {
        let half = self.exponent >> 1;
        factor * self.ty().power_of_two(half) * (self.excess + 1) * self.ty().power_of_two(self.exponent - half)
    }

    fn halved(self) -> Self {
        Self { exponent: self.exponent - 1, ..self }
    }

    /// e^x - 1, where the exponent is that of a float.
    fn less_one(self) -> Value<'k> {
        let power = self.ty().power_of_two(self.exponent);
        power.mul_add(self.excess, power - 1)
    }
}

/// Above this, e^x leaves no trace of e^-x or of one.
const FAR: f64 = 40.0;

/// e^x.
pub fn exp(x: Value) -> Value {
    Exponential::of(x).value()
}

/// e^x by the hardware, in two instructions. Vulkan allows it 3 + 3|x| ulp, so it is only for an `F32` that is then
/// rounded to 16 bits.
pub fn coarse_exp(x: Value) -> Value {
    x.kernel.apply(Pure::Exp2, x.ty(), &[x * LOG2_E])
}

/// e^x, with little error beyond one rounding, so that a power that a float can hold comes out exactly.
pub(super) fn long_exp(x: Double) -> Value {
    let clamped = clamp(x.high);
    let (exponent, near, (whole, correction)) = reduce(clamped);
    let r = Double::sum(near, whole.mul_add(correction, clamped.eq(x.high).select(x.low, x.low.like(0))));
    let linear = Double::ordered_sum(near.like(1), r.high);
    let rest = (r.high * r.high).mul_add(EXP.at(r.high), r.low.mul_add(linear.high, linear.low));
    scale(linear.high + rest, exponent)
}

/// e^x - 1.
pub fn expm1(x: Value) -> Value {
    let power = Exponential::of(x.at_least(-FAR));
    x.eq(0).select(x, x.gt(FAR).select(power.value(), power.less_one()))
}

/// 1 / (1 + e^-x).
pub fn logistic(x: Value) -> Value {
    x.like(1) / (exp(-x) + 1)
}

/// The hyperbolic tangent.
pub fn tanh(x: Value) -> Value {
    let grown = Exponential::of_clamped((x.abs() * 2).at_most(FAR)).less_one();
    // Above one half, divide for the distance from one, so that even a loose division never passes it.
    let is_high = grown.gt(2);
    let ratio = is_high.select(x.like(2), grown) / (grown + 2);
    is_high.select(x.like(1) - ratio, ratio).copysign(x)
}

/// The hyperbolic sine and cosine, each times a factor of at most one.
pub(super) fn sinh_cosh_times<'k>(x: Value<'k>, factors: [Value<'k>; 2]) -> [Value<'k>; 2] {
    let power = Exponential::of(x.abs());
    let (grown, half) = (power.less_one(), power.halved().value());
    let near = [(grown + grown / (grown + 1)) * 0.5, half + x.like(0.25) / half];
    let [sinh, cosh] =
        [0, 1].map(|at| x.abs().gt(FAR).select(power.halved().times(factors[at]), near[at] * factors[at]));
    [sinh.flip_sign(x.top()), cosh]
}

/// The hyperbolic sine.
pub fn sinh(x: Value) -> Value {
    sinh_cosh_times(x, [x.like(1); 2])[0]
}

/// The hyperbolic cosine.
pub fn cosh(x: Value) -> Value {
    sinh_cosh_times(x, [x.like(1); 2])[1]
}

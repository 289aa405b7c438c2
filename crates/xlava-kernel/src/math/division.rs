//! Division of `F32` values on GPUs, which multiply by an approximate reciprocal. There `41 / 41` may be less than one,
//! and `3e38 / 3e38` may be zero.

use crate::quirks::hidden;
use crate::{Kernel, Type, Value};

/// A divisor above this, or below its reciprocal, is scaled. A dividend that then leaves the range has a quotient that
/// is out of range too.
const LARGE: f64 = (1u128 << 64) as f64;

/// What such a divisor is scaled by. Its reciprocal and the residual of a quotient near one are then normal numbers.
const SCALE: f64 = (1u64 << 32) as f64;

/// One more than this has a square that needs rounding.
const PROBE: f64 = 1.0 / (1u64 << 13) as f64;

/// The same fraction, with a divisor far from both ends of the range.
fn scaled<'k>(dividend: Value<'k>, divisor: Value<'k>) -> (Value<'k>, Value<'k>) {
    let size = divisor.abs();
    let unless_large = size.lt(LARGE.recip()).select(size.like(SCALE), size.like(1));
    let factor = size.gt(LARGE).select(size.like(SCALE.recip()), unless_large);
    (dividend * factor, divisor * factor)
}

/// One if the device rounds `mul_add` once, and otherwise zero. Vulkan allows either, and does not say which.
fn fuses(k: &Kernel) -> Value<'_> {
    let x = hidden(k.constant(Type::F32, 1.0 + PROBE));
    let rounded_square = 1.0 + 2.0 * PROBE;
    x.mul_add(x, -rounded_square).gt(0).select(x.like(1), x.like(0))
}

/// The quotient, within the driver's own error for every divisor.
pub fn divide_scaled<'k>(dividend: Value<'k>, divisor: Value<'k>) -> Value<'k> {
    if !dividend.kernel().target().quirks.inexact_division {
        return dividend / divisor;
    }
    let (dividend, divisor) = scaled(dividend, divisor);
    dividend / divisor
}

/// The quotient, after a step of Newton's method if the driver's is inexact.
pub fn divide<'k>(dividend: Value<'k>, divisor: Value<'k>) -> Value<'k> {
    let k = dividend.kernel();
    if !k.target().quirks.inexact_division {
        return dividend / divisor;
    }
    let (dividend, divisor) = scaled(dividend, divisor);
    correct_quotient(dividend / divisor, dividend, divisor)
}

/// The exact quotient if it is an `F32`, and otherwise the nearest or nearly so, from an `estimate` that is a few ulp out.
///
/// Where `mul_add` is rounded twice the residual is mostly rounding error, so the estimate stays.
pub fn correct_quotient<'k>(estimate: Value<'k>, dividend: Value<'k>, divisor: Value<'k>) -> Value<'k> {
    let residual = (-estimate).mul_add(divisor, dividend);
    let reciprocal = fuses(estimate.kernel()) / divisor;
    let corrected = residual.mul_add(reciprocal, estimate);
    // This is false for a zero, an infinity or NaN among the three, which need no correction.
    let is_ordinary = residual.abs().lt(dividend.abs());
    is_ordinary.select(corrected, estimate)
}

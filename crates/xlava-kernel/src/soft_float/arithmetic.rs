//! The correctly rounded operations.
//!
//! Division and the square root estimate their digits in f32, within the errors that Vulkan allows any driver, and keep
//! an exact integer remainder. So the result does not depend on the estimates.

use super::parts::{
    BIAS, Class, GUARD_BITS, MANTISSA_BITS, SPARE_BITS, Unpacked, Unrounded, shift_right_sticky, sign, with_sticky,
};
use crate::{Type, Value};

/// The bits after the point in a quotient or a root, before it is rounded.
const FRACTION_BITS: u32 = 54;
/// What takes the leading one of such a result to bit 62.
const FRACTION_TO_SIGNIFICAND: u32 = MANTISSA_BITS + GUARD_BITS - FRACTION_BITS;
/// What a number below 2^54 drops to fit in an `S32`, on its way to f32.
const BITS_BELOW_ESTIMATE: u32 = 23;

/// The bits of a quotient that one step finds.
const DIGIT_BITS: u32 = 18;
/// Outweighs the 5.5 ulp by which an estimated digit may be wrong, so that it is never too large. It is then less than
/// two too small, and the remainder stays below twice the divisor.
const UNDERESTIMATE: f64 = 1.0 - 8.0 * f32::EPSILON as f64;

/// The bits after the point in the first estimate of a root, whose square is then as wide as a mantissa.
const FIRST_ROOT_BITS: u32 = MANTISSA_BITS / 2;
/// The bits of a root that one Newton step adds.
const ROOT_STEP_BITS: u32 = 14;
/// A root's remainder keeps this many bits, after the root's own last place, on its way to f32.
const ROOT_REMAINDER_BITS: u32 = 20;

pub(super) fn add<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    let is_swapped = a.abs().to_bits().lt(b.abs().to_bits());
    let [larger, smaller] = is_swapped.select([b, a], [a, b]);
    let [large, small] = [larger, smaller].map(Unpacked::of);
    let subtracts = sign(a).ne(sign(b));

    // One bit is left for the carry.
    let [first, second] = [large, small].map(|term| term.significand << (GUARD_BITS - 1));
    let aligned = shift_right_sticky(second, (large.exponent - small.exponent).min(63));
    let sum = subtracts.select(first - aligned, first + aligned);
    // A subnormal sum is normalised only as far as the exponent allows.
    let shift = (sum.leading_zeros() - 1).bitcast(Type::S32).min(large.exponent);

    let (class, is_zero) = (Class::of(larger), sum.eq(0));
    let is_nan = class.is_nan | (class.is_infinite & is_zero);
    Unrounded {
        sign: is_zero.select(sign(a) & sign(b), sign(larger)),
        exponent: large.exponent + 1 - shift,
        significand: sum << shift,
        class: Class { is_nan, is_infinite: class.is_infinite, is_zero },
    }
    .round()
}

pub(super) fn multiply<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    let [lhs, rhs] = [a, b].map(Unpacked::normalized);
    let (high, is_inexact) = high_product(lhs.significand, rhs.significand >> 1);
    // The product of the mantissas is from 1 to 4.
    let reaches_two = high.high().ge(1u32 << 30);
    let significand = with_sticky(reaches_two.select(high, high << 1), is_inexact);
    let exponent = lhs.exponent + rhs.exponent - BIAS + reaches_two.cast(Type::S32);

    let [lhs, rhs] = [a, b].map(Class::of);
    let (is_infinite, is_zero) = (lhs.is_infinite | rhs.is_infinite, lhs.is_zero | rhs.is_zero);
    let class = Class { is_nan: lhs.is_nan | rhs.is_nan | (is_infinite & is_zero), is_infinite, is_zero };
    Unrounded { sign: sign(a) ^ sign(b), exponent, significand, class }.denormalized().round()
}

/// The high half of the product of two `U64`s, and whether the low half has any bit set.
fn high_product<'k>(a: Value<'k>, b: Value<'k>) -> (Value<'k>, Value<'k>) {
    let product = |x: Value<'k>, y: Value<'k>| Value::join(x * y, x.mul_high(y), Type::U64);
    let widen = |word: Value<'k>| word.cast(Type::U64);
    let lowest = product(a.low(), b.low());
    let first_cross = product(a.high(), b.low()) + widen(lowest.high());
    let second_cross = product(a.low(), b.high()) + widen(first_cross.low());
    let high = product(a.high(), b.high()) + widen(first_cross.high()) + widen(second_cross.high());
    (high, (lowest.low() | second_cross.low()).ne(0))
}

/// Long division.
pub(super) fn divide<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    let [lhs, rhs] = [a, b].map(Unpacked::normalized);
    let [dividend, divisor] = [lhs, rhs].map(mantissa);
    let is_below_one = dividend.lt(divisor);
    let exponent = lhs.exponent - rhs.exponent + BIAS - is_below_one.cast(Type::S32);

    let rough_divisor = estimate(divisor, BITS_BELOW_ESTIMATE);
    let reciprocal = rough_divisor.like(UNDERESTIMATE * f64::from(1 << DIGIT_BITS)) / rough_divisor;
    let mut remainder = is_below_one.select(dividend << 1, dividend);
    let mut quotient = remainder.like(0);
    for _ in 0..FRACTION_BITS / DIGIT_BITS {
        let digit = estimate(remainder, BITS_BELOW_ESTIMATE) * reciprocal;
        let digit = digit.cast(Type::S32).to_bits().cast(Type::U64);
        remainder = (remainder << DIGIT_BITS) - digit * divisor;
        quotient = (quotient << DIGIT_BITS) + digit;
    }
    let significand = settle(quotient, remainder, divisor);

    let [lhs, rhs] = [a, b].map(Class::of);
    let is_undefined = (lhs.is_zero & rhs.is_zero) | (lhs.is_infinite & rhs.is_infinite);
    let class = Class {
        is_nan: lhs.is_nan | rhs.is_nan | is_undefined,
        is_infinite: lhs.is_infinite | rhs.is_zero,
        is_zero: lhs.is_zero | rhs.is_infinite,
    };
    Unrounded { sign: sign(a) ^ sign(b), exponent, significand, class }.denormalized().round()
}

/// Two Newton steps from the root in f32.
pub(super) fn square_root<'k>(x: Value<'k>) -> Value<'k> {
    let unpacked = Unpacked::normalized(x);
    let (exponent, mantissa) = (unpacked.exponent, mantissa(unpacked));
    // An odd exponent gives a factor of two to the mantissa, which is then from 1 to 4.
    let mantissa = ((exponent + BIAS) & 1).ne(0).select(mantissa << 1, mantissa);

    let rough = estimate(mantissa, BITS_BELOW_ESTIMATE) * 0.5f64.powi((MANTISSA_BITS - BITS_BELOW_ESTIMATE) as i32);
    let inverse_root = rough.inverse_sqrt();
    let slope = inverse_root * 0.5f64.powi((ROOT_REMAINDER_BITS + 1 - ROOT_STEP_BITS) as i32);
    let first_root = rough * inverse_root * f64::from(1 << FIRST_ROOT_BITS);
    let mut root = first_root.cast(Type::S32).to_bits().cast(Type::U64);
    // The square overflows, but the difference is small.
    let remainder_of = |root: Value<'k>, bits: u32| (mantissa << (2 * bits - MANTISSA_BITS)) - root * root;
    for bits in (FIRST_ROOT_BITS..FRACTION_BITS).step_by(ROOT_STEP_BITS as usize) {
        let correction = estimate(remainder_of(root, bits), bits - ROOT_REMAINDER_BITS) * slope;
        // The last correction is within half a unit, so this leaves the root right or one too small.
        let correction = (correction - 0.5).floor().cast(Type::S32);
        root = (root << ROOT_STEP_BITS) + correction.cast(Type::U64);
    }
    let significand = settle(root, remainder_of(root, FRACTION_BITS), (root << 1) | 1);

    let class = Class::of(x);
    let is_negative = sign(x).ne(0) & !class.is_zero;
    let class = Class { is_nan: class.is_nan | is_negative, ..class };
    Unrounded { sign: sign(x), exponent: (exponent + BIAS) >> 1, significand, class }.round()
}

/// The 53 bits of a normalised number. Zero gets a leading one too, so that no estimate overflows.
fn mantissa(x: Unpacked) -> Value {
    (x.significand >> SPARE_BITS) | (1u64 << MANTISSA_BITS)
}

/// `x >> dropped` as an `F32`. It must fit in an `S32`, and may be negative.
fn estimate(x: Value, dropped: u32) -> Value {
    (x >> dropped).cast(Type::S32).cast(Type::F32)
}

/// The unrounded significand for a result that may be one too small, which it is if `remainder` reaches `step`.
fn settle<'k>(result: Value<'k>, remainder: Value<'k>, step: Value<'k>) -> Value<'k> {
    let result = result + remainder.ge(step).cast(Type::U64);
    with_sticky(result << FRACTION_TO_SIGNIFICAND, remainder.ne(0) & remainder.ne(step))
}

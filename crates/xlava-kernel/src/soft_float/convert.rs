//! Conversions, and rounding to whole numbers.

use super::parts::{
    BIAS, Class, MANTISSA_BITS, SIGN, SPARE_BITS, Unpacked, Unrounded, round_off, shift_right_sticky, sign,
};
use crate::{Type, Value};

const F32_MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const F32_BIAS: i32 = f32::MAX_EXP - 1;
/// What fills a word below an f32's significand, with one bit left for a carry.
const F32_GUARD_BITS: u32 = 30 - F32_MANTISSA_BITS;
const F32_INFINITY: u32 = f32::INFINITY.to_bits();
const F32_QUIET_NAN: u32 = F32_INFINITY | 1 << (F32_MANTISSA_BITS - 1);

pub(super) fn from_f32(x: Value) -> Value {
    let magnitude = x.to_bits() & !SIGN;
    let exponent = (magnitude >> F32_MANTISSA_BITS).max(1);
    let significand = magnitude - ((exponent - 1) << F32_MANTISSA_BITS);
    let class =
        Class { is_nan: magnitude.gt(F32_INFINITY), is_infinite: magnitude.eq(F32_INFINITY), is_zero: magnitude.eq(0) };
    let scale = exponent.bitcast(Type::S32) - (F32_BIAS + F32_MANTISSA_BITS as i32);
    from_scaled(x.to_bits() & SIGN, significand.cast(Type::U64), scale, class)
}

pub(super) fn from_integer(x: Value) -> Value {
    let never = x.kernel.boolean(false);
    let is_negative = if x.ty.is_signed() { x.lt(0) } else { never };
    let magnitude = is_negative.select(-x, x).to_bits().cast(Type::U64);
    let class = Class { is_nan: never, is_infinite: never, is_zero: x.eq(0) };
    from_scaled(is_negative.cast(Type::U32) << 31, magnitude, x.kernel.constant(Type::S32, 0), class)
}

/// The f64 nearest to `magnitude * 2^scale`, which is not subnormal.
fn from_scaled<'k>(sign: Value<'k>, magnitude: Value<'k>, scale: Value<'k>, class: Class<'k>) -> Value<'k> {
    let shift = magnitude.leading_zeros() & 63;
    let significand = shift_right_sticky(magnitude << shift, shift.like(1));
    let exponent = scale + (BIAS + 63) - shift.bitcast(Type::S32);
    Unrounded { sign, exponent, significand, class }.round()
}

pub(super) fn to_f32(x: Value) -> Value {
    let Unpacked { exponent, significand } = Unpacked::of(x);
    let unbounded = exponent - (BIAS - F32_BIAS);
    let exponent = unbounded.max(1);
    let dropped = exponent - unbounded + (MANTISSA_BITS - F32_MANTISSA_BITS - F32_GUARD_BITS);
    let significand = shift_right_sticky(significand, dropped.min(63)).low();
    let finite = round_off(significand, F32_GUARD_BITS) + ((exponent - 1).to_bits() << F32_MANTISSA_BITS);

    let special = Class::of(x).is_nan.select(finite.like(F32_QUIET_NAN), finite.like(F32_INFINITY));
    (exponent.gt(2 * F32_BIAS).select(special, finite) | sign(x)).bitcast(Type::F32)
}

/// Cuts toward zero. As in hardware, a number that does not fit gives anything.
pub(super) fn to_integer(x: Value, ty: Type) -> Value {
    let Unpacked { exponent, significand } = Unpacked::of(x);
    let fraction_bits = (exponent.like(BIAS + 63) - exponent) & 63;
    let whole = ((significand << SPARE_BITS) >> fraction_bits).cast(ty);
    let magnitude = exponent.lt(BIAS).select(whole.like(0), whole);
    sign(x).ne(0).select(-magnitude, magnitude)
}

pub(super) fn floor(x: Value) -> Value {
    let (bits, exponent) = (x.to_bits(), Unpacked::of(x).exponent);
    let is_negative = sign(x).ne(0);
    let whole_bits = (exponent - BIAS).max(0).min(MANTISSA_BITS);
    let fraction = bits.like((1u64 << MANTISSA_BITS) - 1) >> whole_bits;
    // A negative number with any fraction carries into its whole part.
    let whole = is_negative.select(bits + fraction, bits) & !fraction;

    let below_one = (is_negative & !Class::of(x).is_zero).select(x.like(-1), x.like(0).copysign(x));
    exponent.lt(BIAS).select(below_one, whole.bitcast(x.ty))
}

pub(super) fn round_even(x: Value) -> Value {
    // A sum this large has no room for a fraction.
    let shifter = 1u64 << MANTISSA_BITS;
    let rounded = x.abs() + shifter - shifter;
    x.abs().lt(shifter).select(rounded.copysign(x), x)
}

//! Taking an f64 apart, and rounding a result into one.

use crate::{Type, Value};

/// In the high word, as are the next two.
pub(super) const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7ff0_0000;
const QUIET_NAN: u32 = 0x7ff8_0000;

pub(super) const MANTISSA_BITS: u32 = 52;
/// The sign and exponent, less the place that the leading one takes.
pub(super) const SPARE_BITS: u32 = 63 - MANTISSA_BITS;
pub(super) const BIAS: i32 = 1023;
const EXPONENT_SHIFT: u32 = MANTISSA_BITS - 32;
const GREATEST_EXPONENT: i32 = 2 * BIAS;
/// The bits of an unrounded significand below those that are kept.
pub(super) const GUARD_BITS: u32 = 10;

/// The sign bit, in its place in a word.
pub(super) fn sign(x: Value) -> Value {
    x.high() & SIGN
}

/// Which special value a number is, if any. Where several hold, the first counts.
#[derive(Clone, Copy)]
pub(super) struct Class<'k> {
    pub is_nan: Value<'k>,
    pub is_infinite: Value<'k>,
    pub is_zero: Value<'k>,
}

impl<'k> Class<'k> {
    pub(super) fn of(x: Value<'k>) -> Self {
        // Of the low word, it only matters whether it is zero.
        let summary = (x.high() & !SIGN) | x.low().ne(0).cast(Type::U32);
        Self { is_nan: summary.gt(INFINITY), is_infinite: summary.eq(INFINITY), is_zero: summary.eq(0) }
    }
}

/// A finite magnitude, as a biased `S32` exponent and a `U64` significand.
#[derive(Clone, Copy)]
pub(super) struct Unpacked<'k> {
    pub exponent: Value<'k>,
    pub significand: Value<'k>,
}

impl<'k> Unpacked<'k> {
    /// With the leading one at bit 52. A subnormal has its own lower down, and an exponent of 1.
    pub(super) fn of(x: Value<'k>) -> Self {
        let high = x.high() & !SIGN;
        let exponent = (high >> EXPONENT_SHIFT).max(1);
        let high = high - ((exponent - 1) << EXPONENT_SHIFT);
        Self { exponent: exponent.bitcast(Type::S32), significand: Value::join(x.low(), high, Type::U64) }
    }

    /// With the leading one at bit 63, for a subnormal too.
    pub(super) fn normalized(x: Value<'k>) -> Self {
        let Self { exponent, significand } = Self::of(x);
        // Zero has no leading one, and must not be shifted by the whole width.
        let shift = significand.leading_zeros() & 63;
        Self { exponent: exponent + SPARE_BITS - shift.bitcast(Type::S32), significand: significand << shift }
    }
}

/// `x >> count`, whose lowest bit is also set if any set bit was shifted out. `count` is at most 63.
pub(super) fn shift_right_sticky<'k>(x: Value<'k>, count: Value<'k>) -> Value<'k> {
    let kept = x >> count;
    with_sticky(kept, (kept << count).ne(x))
}

pub(super) fn with_sticky<'k>(x: Value<'k>, is_inexact: Value<'k>) -> Value<'k> {
    x | is_inexact.cast(x.ty)
}

/// Drops the lowest `count` bits of an integer, to nearest even.
pub(super) fn round_off(x: Value, count: u32) -> Value {
    let is_odd = (x.cast(Type::U32) >> count) & 1;
    let nearly_half = (1u32 << (count - 1)) - 1;
    (x + (is_odd + nearly_half).cast(x.ty)) >> count
}

/// A result before it is rounded. Its significand has the leading one at bit 62, and a sticky bit at bit 0.
#[derive(Clone, Copy)]
pub(super) struct Unrounded<'k> {
    pub sign: Value<'k>,
    pub exponent: Value<'k>,
    pub significand: Value<'k>,
    pub class: Class<'k>,
}

impl<'k> Unrounded<'k> {
    /// The same number with an exponent of at least 1, as a subnormal has.
    pub(super) fn denormalized(self) -> Self {
        let exponent = self.exponent.max(1);
        let deficit = (exponent - self.exponent).min(63);
        Self { exponent, significand: shift_right_sticky(self.significand, deficit), ..self }
    }

    /// The nearest f64. The exponent must be at least 1.
    pub(super) fn round(self) -> Value<'k> {
        let Self { sign, exponent, significand, class } = self;
        let rounded = round_off(significand, GUARD_BITS);
        // The leading one adds the last 1 to the exponent, and so does a carry from rounding.
        let high = rounded.high() + ((exponent - 1).to_bits() << EXPONENT_SHIFT);

        let overflows = exponent.gt(GREATEST_EXPONENT) & !class.is_zero;
        let is_infinite = class.is_infinite | overflows;
        let is_special = class.is_nan | is_infinite | class.is_zero;
        let zero = high.like(0);
        let special = class.is_nan.select(high.like(QUIET_NAN), is_infinite.select(high.like(INFINITY), zero));
        Value::join(is_special.select(zero, rounded.low()), is_special.select(special, high) | sign, Type::F64)
    }
}

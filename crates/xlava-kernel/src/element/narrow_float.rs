//! Floats of fewer than 32 bits, by their [`FloatFormat`]. Each of their values is an `F32`.
//!
//! Nothing here does arithmetic on an `F32` subnormal that matters, so it is all exact where those are flushed.

use xlava_shape::{ElementType, FloatFormat, NonFinite};

use super::half;
use crate::{Type, Value};

const MANTISSA: u32 = 23;
const BIAS: i32 = 127;
const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0xff << MANTISSA;
const QUIET: u32 = 1 << (MANTISSA - 1);
const NAN: u32 = INFINITY | QUIET;
/// 2^-127, which a format without a mantissa has in place of zero.
pub(super) const LEAST_POWER: u32 = 1 << (MANTISSA - 1);

/// A factor that puts any number far below its own last place.
const NEGLIGIBLE: f64 = 1.0 / (1u64 << 60) as f64;

/// Whether the format is the top bits of an `F32`, bar the sign.
fn has_full_range(format: FloatFormat) -> bool {
    format.bias == BIAS
}

/// Whether the hardware converts `x`. Devices differ in how they round, so most are given only exact conversions.
fn is_native(format: FloatFormat, x: Value) -> bool {
    let target = x.kernel().target();
    let keeps_subnormals = half::is_exact(x.kernel()) || !target.quirks.flushes_f16_subnormals;
    Some(format) == ElementType::F16.float_format()
        && target.features.float16
        && keeps_subnormals
        && x.constant_bits().is_none()
}

fn least_normal(format: FloatFormat) -> f64 {
    2f64.powi(1 - format.bias)
}

fn least_subnormal(format: FloatFormat) -> f64 {
    least_normal(format) / f64::from(1 << format.mantissa_bits)
}

/// How far the sign is below that of an `F32`.
fn sign_shift(format: FloatFormat) -> u32 {
    31 - format.exponent_bits - format.mantissa_bits
}

/// The nearest multiple of `2^dropped`, and the even one at a tie.
pub(super) fn round_off(bits: Value, dropped: u32) -> Value {
    (bits + ((1u64 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) & (u64::MAX << dropped)
}

/// The value of an encoding that has no bits above the format's.
pub(super) fn decode(format: FloatFormat, bits: Value) -> Value {
    if is_native(format, bits) {
        return half::decode(bits);
    }
    let shift = MANTISSA - format.mantissa_bits;
    if has_full_range(format) {
        let ends = || bits.eq(0).select(bits.like(LEAST_POWER), bits.eq(0xff).select(bits.like(NAN), bits << shift));
        return if format.signed { bits << shift } else { ends() }.bitcast(Type::F32);
    }
    let magnitude = bits & format.magnitude_mask();
    let normal = (magnitude << shift) + ((BIAS - format.bias) << MANTISSA);
    let subnormal = (magnitude.bitcast(Type::S32).cast(Type::F32) * least_subnormal(format)).to_bits();
    let finite = magnitude.lt(1 << format.mantissa_bits).select(subnormal, normal);
    let size = match format.non_finite {
        NonFinite::Ieee => magnitude.gt(format.max_finite_bits()).select(normal | INFINITY, finite),
        NonFinite::NanIsAllOnes => magnitude.eq(format.magnitude_mask()).select(bits.like(NAN), finite),
        NonFinite::NanIsNegativeZero => bits.eq(format.sign_mask()).select(bits.like(NAN), finite),
        NonFinite::None => finite,
    };
    (size | ((bits << sign_shift(format)) & SIGN)).bitcast(Type::F32)
}

/// The encoding of a value that the format has.
pub(super) fn encode(format: FloatFormat, x: Value) -> Value {
    if is_native(format, x) {
        return half::encode(x);
    }
    let (bits, shift) = (x.to_bits(), MANTISSA - format.mantissa_bits);
    if has_full_range(format) {
        return (bits >> shift) & (format.sign_mask() | format.magnitude_mask());
    }
    let magnitude = bits & !SIGN;
    let normal = (magnitude >> shift) - ((BIAS - format.bias) << format.mantissa_bits);
    let subnormal = (x.abs() * least_subnormal(format).recip()).cast(Type::S32).to_bits();
    let finite = x.abs().lt(least_normal(format)).select(subnormal, normal);
    let size = match format.non_finite {
        NonFinite::Ieee => magnitude.ge(INFINITY).select((magnitude >> shift) & format.magnitude_mask(), finite),
        _ => format.nan_bits().map_or(finite, |nan| magnitude.ge(INFINITY).select(bits.like(nan), finite)),
    };
    size | ((bits & SIGN) >> sign_shift(format))
}

/// Whether `format` has every value of `ty`.
pub(super) fn holds(format: FloatFormat, ty: ElementType) -> bool {
    let greatest = |format: FloatFormat| format.decode(format.max_finite_bits());
    let is_within = match (ty.integer_range(), ty.float_format()) {
        (Some((min, max)), _) => max.max(-min) as f64 <= greatest(format).min(f64::from(2 << format.mantissa_bits)),
        (_, Some(own)) => {
            let has_range = greatest(own) <= greatest(format) && least_subnormal(own) >= least_subnormal(format);
            own.signed && own.mantissa_bits <= format.mantissa_bits && has_range
        }
        _ => false,
    };
    is_within && format.non_finite == NonFinite::Ieee
}

/// Like [`round`], for the result of arithmetic, in which a subnormal may be flushed and a NaN has any payload.
pub(super) fn round_result(format: FloatFormat, x: Value) -> Value {
    if !(format.signed && has_full_range(format)) {
        return round(format, x);
    }
    // Rounding a NaN's bits may carry into its sign. Adding a trace of `x` brings the NaN back, and changes no number.
    let rounded = round_off(x.to_bits(), MANTISSA - format.mantissa_bits).bitcast(Type::F32);
    x.mul_add(NEGLIGIBLE, rounded)
}

/// The nearest value that the format has, as [`FloatFormat::round`] defines it.
pub(super) fn round(format: FloatFormat, x: Value) -> Value {
    if is_native(format, x) && half::is_exact(x.kernel()) {
        return half::round(x);
    }
    let (bits, dropped) = (x.to_bits(), MANTISSA - format.mantissa_bits);
    let rounded = if !format.signed {
        // Ties go up. Read as unsigned, zero less one and all negative numbers lie above the finite ones.
        let power = bits.lt(LEAST_POWER / 2 * 3).select(bits.like(LEAST_POWER), (bits + QUIET) & INFINITY);
        (bits - 1).lt(INFINITY - QUIET - 1).select(power, bits.like(NAN))
    } else if has_full_range(format) {
        x.is_nan().select((bits | QUIET) & (u32::MAX << dropped), round_off(bits, dropped))
    } else {
        round_to_range(format, x)
    };
    rounded.bitcast(Type::F32)
}

fn round_to_range<'k>(format: FloatFormat, x: Value<'k>) -> Value<'k> {
    let bits = x.to_bits();
    let greatest = format.decode(format.max_finite_bits());
    let [low, high] = [least_normal(format), greatest].map(|limit| (limit as f32).to_bits() & INFINITY);
    // Adding a power of two whose last place is the format's makes the hardware round there.
    let binade = (bits & INFINITY).max(low).min(high);
    let shifter = (binade + ((MANTISSA - format.mantissa_bits) << MANTISSA)).bitcast(Type::F32);
    let size = (x.abs() + shifter) - shifter;
    let signed = |size: Value<'k>| size.to_bits() | (bits & SIGN);
    let fits = size.le(greatest);
    match format.non_finite {
        NonFinite::Ieee => signed(size.gt(greatest).select(x.like(f64::INFINITY), size)),
        NonFinite::NanIsAllOnes => signed(fits.select(size.to_bits(), bits.like(NAN))),
        NonFinite::NanIsNegativeZero => {
            fits.select(size.eq(0).select(bits.like(0), signed(size)), bits.like(NAN | SIGN))
        }
        NonFinite::None => x.is_nan().select(bits.like(SIGN), signed(fits.select(size, x.like(greatest)))),
    }
}

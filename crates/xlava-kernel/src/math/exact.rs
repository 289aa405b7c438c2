//! The functions whose results need no rounding.

use crate::{Type, Value};

/// The greater float, or NaN if either is. +0 is greater than -0.
pub fn maximum<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    extreme(a, b, true)
}

/// The lesser float, or NaN if either is. -0 is less than +0.
pub fn minimum<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    extreme(a, b, false)
}

fn extreme<'k>(a: Value<'k>, b: Value<'k>, greater: bool) -> Value<'k> {
    let ordered = |x: Value<'k>, y: Value<'k>| if greater { (x, y) } else { (y, x) };
    // Against a constant, as in a rectifier or a clamp, one comparison settles NaN and the zeros too.
    for (x, limit) in [(a, b), (b, a)] {
        if limit.is_nan().constant_bits() == Some(0) {
            let wins_ties = (limit.top().lt(0).constant_bits() == Some(0)) == greater;
            let (low, high) = ordered(x, limit);
            return if wins_ties { low.le(high) } else { low.lt(high) }.select(limit, x);
        }
    }
    let (low, high) = ordered(b, a);
    let tie = if greater { a.to_bits() & b.to_bits() } else { a.to_bits() | b.to_bits() };
    a.eq(b).select(tie.bitcast(a.ty()), (low.lt(high) | a.is_nan()).select(a, b))
}

/// The nearest whole number, and the one further from zero at a tie.
pub fn round_away(x: Value) -> Value {
    let whole = x.abs().floor();
    (x.abs() - whole).ge(0.5).select(whole + 1, whole).copysign(x)
}

/// The nearest whole number, and the even one at a tie.
pub fn round_even(x: Value) -> Value {
    if x.ty() == Type::F32 && !x.kernel().target().quirks.rounds_ties_away {
        return x.round_even();
    }
    // In f64, lavapipe's own instruction takes 1.5 to 1.
    let (away, half) = (round_away(x), x * 0.5);
    (away - x).abs().eq(0.5).select(round_away(half) * 2, away)
}

/// What is left of `x` after taking away a whole multiple of `y`, by long division of the mantissas.
pub fn fmod<'k>(x: Value<'k>, y: Value<'k>) -> Value<'k> {
    let (k, ty) = (x.kernel(), x.ty());
    let (mantissa, hidden) = (ty.mantissa_bits(), 1u64 << ty.mantissa_bits());
    let [x_bits, y_bits] = [x, y].map(|x| x.to_bits() & (u64::MAX >> (65 - ty.bits())));
    let [(dividend, x_exponent), (divisor, y_exponent)] = [x_bits, y_bits].map(|bits| {
        let exponent = (bits >> mantissa).cast(Type::S32).max(1);
        (bits - ((exponent - 1).cast(ty.unsigned()) << mantissa), exponent)
    });
    let digit = ty.bits() - mantissa - 1;
    let start = (dividend, (x_exponent - y_exponent).max(0));
    let (rest, _) = k.repeat_while((2 * ty.bias() as u64).div_ceil(digit.into()), start, |(rest, places)| {
        let step = places.min(digit);
        (((rest << step) % divisor.max(1), places - step), places.gt(step))
    });
    // Normalise as far as the exponent allows. The hidden bit, if it is reached, adds the last one to the exponent.
    let shift = (rest.leading_zeros() - digit).bitcast(Type::S32).min(y_exponent - 1);
    let bits = (rest << shift) + (y_exponent - 1 - shift).cast(ty.unsigned()) * hidden;
    let size = x_bits.lt(y_bits).select(x_bits, rest.eq(0).select(rest, bits));
    (x.is_finite() & y_bits.ne(0) & !y.is_nan()).select(size.bitcast(ty).copysign(x), x.like(f64::NAN))
}

//! 64-bit integers as pairs of words, for devices without `shaderInt64`.
//!
//! Addresses, large indices and 64-bit elements all pass through here, so nothing above knows the difference.

use crate::ir::Pure;
use crate::{Kernel, Type, Value};

/// `op` rewritten to 32-bit operations, if it needs 64-bit integers that the target lacks.
pub(crate) fn emulate<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    if let (false, Pure::Convert, Type::F32, &[x @ Value { ty: Type::U32, .. }]) =
        (k.target().features.int64, op, ty, operands)
    {
        // SwiftShader, the best known of these devices, rounds twice if the top bit is set. Each half is exact.
        let [high, low] = [x >> 16, x & 0xffff].map(|half| half.bitcast(Type::S32).cast(ty));
        return Some(high * 65_536 + low);
    }
    if k.target().features.int64 || !(ty.is_wide_integer() || operands.first()?.ty.is_wide_integer()) {
        return None;
    }
    let join = |low, high| Value::join(low, high, ty);
    let word = |truth: Value<'k>| truth.cast(Type::U32);
    Some(match (op, operands) {
        (Pure::Add, &[a, b]) => {
            let low = a.low() + b.low();
            join(low, a.high() + b.high() + word(low.lt(a.low())))
        }
        (Pure::Sub, &[a, b]) => join(a.low() - b.low(), a.high() - b.high() - word(a.low().lt(b.low()))),
        (Pure::Mul, &[a, b]) => {
            join(a.low() * b.low(), a.low().mul_high(b.low()) + a.low() * b.high() + a.high() * b.low())
        }
        (Pure::Div, &[a, b]) if ty.is_signed() => {
            let quotient = divide(magnitude(a), magnitude(b))[0].bitcast(ty);
            (a ^ b).lt(0).select(-quotient, quotient)
        }
        (Pure::Div, &[a, b]) => divide(a, b)[0],
        (Pure::Rem, &[a, b]) => divide(a, b)[1],
        (Pure::And | Pure::Or | Pure::Xor, &[a, b]) => join(a.low().binary(op, b.low()), a.high().binary(op, b.high())),
        (Pure::Min, &[a, b]) => a.lt(b).select(a, b),
        (Pure::Max, &[a, b]) => a.lt(b).select(b, a),
        (Pure::Select, &[condition, a, b]) => {
            join(condition.select(a.low(), b.low()), condition.select(a.high(), b.high()))
        }
        (Pure::Equal, &[a, b]) => a.low().eq(b.low()) & a.high().eq(b.high()),
        (Pure::NotEqual, &[a, b]) => !a.eq(b),
        (Pure::Less, &[a, b]) => top(a).lt(top(b)) | (top(a).eq(top(b)) & a.low().lt(b.low())),
        (Pure::LessOrEqual, &[a, b]) => !b.lt(a),
        (Pure::ShiftLeft, &[x, count]) if let Some(n @ 1..32) = count.constant_bits() => {
            join(x.low() << n, (x.high() << n) | (x.low() >> (32 - n)))
        }
        (Pure::ShiftRight, &[x, count]) if let Some(n @ 1..32) = count.constant_bits() => {
            join((x.low() >> n) | (x.high() << (32 - n)), (top(x) >> n).to_bits())
        }
        // The bits that cross between the words move in two steps, since a shift by 32 is undefined.
        (Pure::ShiftLeft, &[x, count]) => {
            let (n, far) = (count & 31, count.ge(32));
            let (low, high) = (x.low() << n, (x.high() << n) | (x.low() >> 1 >> (n ^ 31)));
            join(far.select(low.like(0), low), far.select(low, high))
        }
        (Pure::ShiftRight, &[x, count]) => {
            let (n, far) = (count & 31, count.ge(32));
            let (low, high) = ((x.low() >> n) | (x.high() << 1 << (n ^ 31)), (top(x) >> n).to_bits());
            join(far.select(high, low), far.select(extension(top(x)), high))
        }
        (Pure::Convert, &[x]) if ty.is_float() => to_float(x, ty),
        (Pure::Convert, &[x]) if x.ty.is_float() => from_float(x, ty),
        (Pure::Convert, &[x]) => join(x, extension(x)),
        _ => return None,
    })
}

/// The high word, signed if the value is.
fn top(x: Value) -> Value {
    x.high().bitcast(if x.ty.is_signed() { Type::S32 } else { Type::U32 })
}

/// The word that extends `word` upward.
fn extension(word: Value) -> Value {
    if word.ty.is_signed() { word >> 31 } else { word.like(0) }.to_bits()
}

fn magnitude(x: Value) -> Value {
    if x.ty.is_signed() { x.lt(0).select(-x, x).to_bits() } else { x }
}

/// The unsigned quotient and remainder. Long division is needed only when an operand fills more than a word.
fn divide<'k>(a: Value<'k>, b: Value<'k>) -> [Value<'k>; 2] {
    let short = || [a.low() / b.low(), a.low() % b.low()].map(|word| word.cast(Type::U64));
    let long = || {
        a.kernel.fold(64, [a, a.like(0)], |_, [digits, rest]| {
            let overflows = rest.high().ge(1u32 << 31);
            let rest = (rest << 1) | (digits >> 63);
            let fits = overflows | rest.ge(b);
            [(digits << 1) | fits.cast(Type::U64), fits.select(rest - b, rest)]
        })
    };
    a.kernel.branch((a.high() | b.high()).eq(0), short, long)
}

const WORD: f64 = 4_294_967_296.0;

fn to_float(x: Value, ty: Type) -> Value {
    if ty == Type::F64 {
        return top(x).cast(ty) * WORD + x.low().cast(ty);
    }
    // Keep the leading 32 bits, and the rest as one sticky bit, so that there is a single rounding.
    let size = magnitude(x);
    let dropped = size.high().like(32) - size.high().leading_zeros();
    let kept = size >> dropped;
    let rounded = (kept.low() | (kept << dropped).ne(size).cast(Type::U32)).cast(ty);
    let result = rounded * ((dropped + 127) << 23).bitcast(ty);
    if x.ty.is_signed() { x.lt(0).select(-result, result) } else { result }
}

fn from_float(x: Value, ty: Type) -> Value {
    let high = (x.abs() * (1.0 / WORD)).floor();
    let size = Value::join((x.abs() - high * WORD).cast(Type::U32), high.cast(Type::U32), ty);
    x.lt(0).select(-size, size)
}

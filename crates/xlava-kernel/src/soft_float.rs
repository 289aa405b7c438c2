//! IEEE 754 binary64 in integer arithmetic, for devices without `shaderFloat64`.
//!
//! An `F64` is then stored as a `U64` is. Results round to nearest even, subnormals are kept, and a NaN result has no
//! payload. There are no branches or loops, so lanes never diverge and no loop budget is spent.

mod arithmetic;
mod convert;
mod order;
mod parts;

use self::parts::SIGN;
use crate::ir::Pure;
use crate::{Kernel, Type, Value};

/// `op` rewritten to integer operations, if it needs an f64 that the target lacks.
pub(crate) fn emulate<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    if k.target().features.float64 || (ty != Type::F64 && operands.first()?.ty != Type::F64) {
        return None;
    }
    k.has_soft_float.set(true);
    Some(match (op, operands) {
        (Pure::Negate, &[x]) => Value::join(x.low(), x.high() ^ SIGN, ty),
        (Pure::Abs, &[x]) => Value::join(x.low(), x.high() & !SIGN, ty),
        (Pure::Select, &[condition, a, b]) => condition.select(a.to_bits(), b.to_bits()).bitcast(ty),
        (Pure::Add, &[a, b]) => arithmetic::add(a, b),
        (Pure::Sub, &[a, b]) => arithmetic::add(a, -b),
        (Pure::Mul, &[a, b]) => arithmetic::multiply(a, b),
        (Pure::MulAdd, &[a, b, c]) => a * b + c,
        (Pure::Div, &[a, b]) => arithmetic::divide(a, b),
        (Pure::Sqrt, &[x]) => arithmetic::square_root(x),
        (Pure::InverseSqrt, &[x]) => x.like(1) / x.sqrt(),
        (Pure::Floor, &[x]) => convert::floor(x),
        (Pure::Ceil, &[x]) => -(-x).floor(),
        (Pure::RoundEven, &[x]) => convert::round_even(x),
        (Pure::Min, &[a, b]) => a.lt(b).select(a, b),
        (Pure::Max, &[a, b]) => a.lt(b).select(b, a),
        (Pure::Equal, &[a, b]) => order::equal(a, b),
        (Pure::NotEqual, &[a, b]) => !order::equal(a, b),
        (Pure::Less, &[a, b]) => order::is_ordered(a, b) & order::precedes(a, b),
        (Pure::LessOrEqual, &[a, b]) => order::is_ordered(a, b) & !order::precedes(b, a),
        (Pure::Convert, &[x]) if x.ty != Type::F64 && x.ty.is_float() => convert::from_f32(x.cast(Type::F32)),
        (Pure::Convert, &[x]) if x.ty != Type::F64 => convert::from_integer(x),
        (Pure::Convert, &[x]) if ty == Type::F32 => convert::to_f32(x),
        (Pure::Convert, &[x]) if !ty.is_float() => convert::to_integer(x, ty),
        (Pure::Convert, _) => unreachable!("narrow floats are rounded from f32"),
        _ => return None,
    })
}

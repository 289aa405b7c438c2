//! Constant folding, and the identities that hold bit for bit.

use xlava_shape::ElementType;

use crate::ir::Pure;
use crate::{Kernel, Type, Value};

/// A simpler value that equals `op` on `operands`, if there is one.
pub(crate) fn simplify<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    match op {
        Pure::Vector => return reassembled(ty, operands),
        Pure::Component(number) => return operands[0].operand_of(Pure::Vector, number as usize),
        _ => {}
    }
    let mut constants = [0; 3];
    let known = constants.iter_mut().zip(operands).try_for_each(|(bits, x)| x.constant_bits().map(|it| *bits = it));
    if let Some(bits) = known.and_then(|()| evaluate(op, ty, operands.first()?.ty, &constants[..operands.len()])) {
        return Some(k.constant_bits(ty, bits));
    }
    match (op, operands) {
        (Pure::Bitcast, &[x]) if x.ty == ty => Some(x),
        (Pure::Bitcast, &[x]) => Some(x.operand_of(Pure::Bitcast, 0)?.bitcast(ty)),
        (Pure::Not, &[x]) => x.operand_of(Pure::Not, 0),
        (Pure::Half(half), &[x]) => x.operand_of(Pure::Join, half as usize),
        (Pure::Join, &[low, high]) => {
            let whole = low.operand_of(Pure::Half(0), 0)?;
            (high.operand_of(Pure::Half(1), 0)?.id == whole.id).then_some(whole)
        }
        (Pure::Select, &[_, a, b]) if a.id == b.id => Some(a),
        (Pure::Select, &[condition, a, b]) => Some(if condition.constant_bits()? != 0 { a } else { b }),
        (_, &[a, b]) if !a.ty.is_float() => {
            let commutes = matches!(op, Pure::Add | Pure::Mul | Pure::And | Pure::Or | Pure::Xor);
            integer_identity(op, a, b).or_else(|| commutes.then(|| integer_identity(op, b, a))?)
        }
        _ => None,
    }
}

/// The vector of type `ty` whose components these are, in order.
fn reassembled<'k>(ty: Type, components: &[Value<'k>]) -> Option<Value<'k>> {
    let whole = components[0].operand_of(Pure::Component(0), 0).filter(|whole| whole.ty == ty)?;
    let is_in_place = |(number, component): (u32, &Value)| {
        component.operand_of(Pure::Component(number), 0).is_some_and(|source| source.id == whole.id)
    };
    (0..).zip(components).all(is_in_place).then_some(whole)
}

fn integer_identity<'k>(op: Pure, x: Value<'k>, constant: Value<'k>) -> Option<Value<'k>> {
    let ones = u64::MAX >> (64 - x.ty.bits());
    match (op, constant.constant_bits()?) {
        (Pure::Add | Pure::Sub | Pure::Or | Pure::Xor | Pure::ShiftLeft | Pure::ShiftRight, 0) => Some(x),
        (Pure::Mul | Pure::And | Pure::MulHigh, 0) => Some(constant),
        (Pure::And, bits) if bits == ones => Some(x),
        (Pure::Or, bits) if bits == ones => Some(constant),
        (Pure::Mul, bits) if bits.is_power_of_two() => Some(x << bits.ilog2()),
        (Pure::Div, bits) if bits.is_power_of_two() && !x.ty.is_signed() => Some(x >> bits.ilog2()),
        (Pure::Rem, bits) if bits.is_power_of_two() => Some(x & (bits - 1)),
        _ => None,
    }
}

pub(crate) fn float(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F16 => ElementType::F16.float_format().expect("f16 is a float").decode(bits),
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

fn float_bits(ty: Type, x: f64) -> u64 {
    if ty == Type::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

fn integer(ty: Type, bits: u64) -> i128 {
    match ty {
        Type::S32 => (bits as i32).into(),
        Type::S64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

/// The bits of `op` on constants, the first of which has the type `from`.
fn evaluate(op: Pure, ty: Type, from: Type, bits: &[u64]) -> Option<u64> {
    match op {
        Pure::Bitcast => Some(bits[0]),
        Pure::Half(half) => Some(bits[0] >> (32 * half)),
        Pure::Join => Some(bits[0] | bits[1] << 32),
        _ if from.is_float() => evaluate_float(op, ty, &bits.iter().map(|&bits| float(from, bits)).collect::<Vec<_>>()),
        _ => evaluate_integer(op, ty, integer(from, bits[0]), integer(from, *bits.last()?)),
    }
}

/// An f32 operation done in f64 and rounded again gives the correctly rounded result.
fn evaluate_float(op: Pure, ty: Type, operands: &[f64]) -> Option<u64> {
    let result = match (op, operands) {
        (Pure::Equal, &[a, b]) => return Some((a == b).into()),
        (Pure::NotEqual, &[a, b]) => return Some((a != b).into()),
        (Pure::Less, &[a, b]) => return Some((a < b).into()),
        (Pure::LessOrEqual, &[a, b]) => return Some((a <= b).into()),
        (Pure::Convert, &[x]) if !ty.is_float() => return Some(x as i128 as u64),
        (Pure::Convert, &[x]) => x,
        (Pure::Negate, &[x]) => -x,
        (Pure::Abs, &[x]) => x.abs(),
        (Pure::Sqrt, &[x]) => x.sqrt(),
        (Pure::InverseSqrt, &[x]) => 1.0 / x.sqrt(),
        (Pure::Exp2, &[x]) => x.exp2(),
        (Pure::Floor, &[x]) => x.floor(),
        (Pure::Ceil, &[x]) => x.ceil(),
        (Pure::RoundEven, &[x]) => x.round_ties_even(),
        (Pure::Add, &[a, b]) => a + b,
        (Pure::Sub, &[a, b]) => a - b,
        (Pure::Mul, &[a, b]) => a * b,
        (Pure::Div, &[a, b]) => a / b,
        (Pure::Min, &[a, b]) => a.min(b),
        (Pure::Max, &[a, b]) => a.max(b),
        (Pure::MulAdd, &[a, b, c]) => a.mul_add(b, c),
        _ => return None,
    };
    Some(float_bits(ty, result))
}

fn evaluate_integer(op: Pure, ty: Type, a: i128, b: i128) -> Option<u64> {
    let result = match op {
        Pure::Convert if ty == Type::F32 => (a as f32).to_bits().into(),
        Pure::Convert if ty == Type::F64 => (a as f64).to_bits().into(),
        Pure::Convert => a,
        Pure::Not => !a,
        Pure::CountOnes => a.count_ones().into(),
        Pure::HighestBit => a.checked_ilog2().map_or(-1, i128::from),
        Pure::Add => a + b,
        Pure::Sub => a - b,
        Pure::Mul => a.wrapping_mul(b),
        Pure::MulHigh => (a * b) >> 32,
        Pure::Div => a.checked_div(b)?,
        Pure::Rem => a.checked_rem(b)?,
        Pure::Min => a.min(b),
        Pure::Max => a.max(b),
        Pure::And => a & b,
        Pure::Or => a | b,
        Pure::Xor => a ^ b,
        Pure::ShiftLeft => a << (b as u32 % ty.bits()),
        Pure::ShiftRight => a >> (b as u32 % ty.bits()),
        Pure::Equal => (a == b).into(),
        Pure::NotEqual => (a != b).into(),
        Pure::Less => (a < b).into(),
        Pure::LessOrEqual => (a <= b).into(),
        _ => return None,
    };
    Some(result as u64)
}

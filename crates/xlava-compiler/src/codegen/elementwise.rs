//! HLO's elementwise ops on one element of each operand.

use xlava_hlo::{BinaryOp, Direction, Op, UnaryOp};
use xlava_kernel::math::{self, Complex};
use xlava_kernel::{Element, Value};
use xlava_shape::ElementType;

/// An elementwise op, or a bitcast-convert that keeps the width, on operands that the verifier has accepted.
pub(super) fn apply<'k>(op: &Op, result: ElementType, operands: &[Element<'k>]) -> Element<'k> {
    match (op, operands) {
        (&Op::Unary(op), &[x]) => unary(op, x),
        (&Op::Binary(op), &[a, b]) => binary(op, a, b),
        (&Op::Compare { direction, total_order }, &[a, b]) => {
            let [a, b] = [a, b].map(|x| if total_order { x.total_order_key() } else { x });
            Element::from_value(compare(direction, a, b))
        }
        (Op::Select, &[condition, a, b]) => Element::select(condition.value(), a, b),
        (Op::Clamp, &[min, x, max]) => min.max(x).min(max),
        (Op::Convert, &[x]) => x.convert(result),
        (Op::BitcastConvert, &[x]) => x.bitcast(result),
        (&Op::ReducePrecision { exponent_bits, mantissa_bits }, &[x]) => {
            x.reduce_precision(exponent_bits, mantissa_bits)
        }
        _ => operands[0].refuse(op.name()).convert(result),
    }
}

fn unary<'k>(op: UnaryOp, x: Element<'k>) -> Element<'k> {
    let real = |function: fn(Value<'k>) -> Value<'k>| match x.ty().is_float() {
        true => x.map(function, |z| z),
        false => x.refuse(op.name()),
    };
    match op {
        UnaryOp::Abs => x.abs(),
        UnaryOp::Acos => x.map(math::acos, Complex::acos),
        UnaryOp::Acosh => x.map(math::acosh, Complex::acosh),
        UnaryOp::Asin => x.map(math::asin, Complex::asin),
        UnaryOp::Asinh => x.map(math::asinh, Complex::asinh),
        UnaryOp::Atanh => x.map(math::atanh, Complex::atanh),
        UnaryOp::Cbrt => x.map(math::cbrt, Complex::cbrt),
        UnaryOp::Ceil => real(Value::ceil),
        UnaryOp::Clz => x.leading_zeros(),
        UnaryOp::Cos => x.map(math::cos, Complex::cos),
        UnaryOp::Cosh => x.map(math::cosh, Complex::cosh),
        UnaryOp::Erf => real(math::erf),
        UnaryOp::Exp => x.map(math::exp, Complex::exp),
        UnaryOp::Expm1 => x.map(math::expm1, Complex::expm1),
        UnaryOp::Floor => real(Value::floor),
        UnaryOp::Imag => x.imaginary(),
        UnaryOp::IsFinite => Element::from_value(x.value().is_finite()),
        UnaryOp::Log => x.map(math::log, Complex::log),
        UnaryOp::Log1p => x.map(math::log1p, Complex::log1p),
        UnaryOp::Logistic => x.map(math::logistic, Complex::logistic),
        UnaryOp::Negate => -x,
        UnaryOp::Not => !x,
        UnaryOp::Popcnt => x.count_ones(),
        UnaryOp::Real => x.real(),
        UnaryOp::RoundNearestAfz => real(math::round_away),
        UnaryOp::RoundNearestEven => real(math::round_even),
        UnaryOp::Rsqrt => x.map(Value::inverse_sqrt, Complex::inverse_sqrt),
        UnaryOp::Sign => x.sign(),
        UnaryOp::Sin => x.map(math::sin, Complex::sin),
        UnaryOp::Sinh => x.map(math::sinh, Complex::sinh),
        UnaryOp::Sqrt => x.map(Value::sqrt, Complex::sqrt),
        UnaryOp::Tan => x.map(math::tan, Complex::tan),
        UnaryOp::Tanh => x.map(math::tanh, Complex::tanh),
        _ => x.refuse(op.name()),
    }
}

fn binary<'k>(op: BinaryOp, a: Element<'k>, b: Element<'k>) -> Element<'k> {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::And => a & b,
        BinaryOp::Atan2 => a.zip(b, math::atan2, Complex::atan2),
        BinaryOp::Complex => Element::complex(a, b),
        BinaryOp::Divide => a / b,
        BinaryOp::Maximum => a.max(b),
        BinaryOp::Minimum => a.min(b),
        BinaryOp::Multiply => a * b,
        BinaryOp::Or => a | b,
        BinaryOp::Power => a.pow(b),
        BinaryOp::Remainder => a % b,
        BinaryOp::ShiftLeft => a.shift_left(b),
        BinaryOp::ShiftRightArithmetic => a.shift_right_arithmetic(b),
        BinaryOp::ShiftRightLogical => a.shift_right_logical(b),
        BinaryOp::Subtract => a - b,
        BinaryOp::Xor => a ^ b,
        _ => a.refuse(op.name()),
    }
}

fn compare<'k>(direction: Direction, a: Element<'k>, b: Element<'k>) -> Value<'k> {
    match direction {
        Direction::Eq => a.eq(b),
        Direction::Ne => !a.eq(b),
        Direction::Lt => a.lt(b),
        Direction::Le => a.le(b),
        Direction::Gt => b.lt(a),
        Direction::Ge => b.le(a),
    }
}

//! Arithmetic that is the same for real and complex elements.

use xlava_kernel::{Bundle, Element, Type, Value};

pub(super) fn conjugate(x: Element<'_>) -> Element<'_> {
    if x.ty().is_complex() { Element::complex(x.real(), -x.imaginary()) } else { x }
}

/// The product with a real factor.
pub(super) fn scaled<'k>(x: Element<'k>, factor: Value<'k>) -> Element<'k> {
    x.map_values(&mut |part| part * factor)
}

pub(super) fn squared_size(x: Element<'_>) -> Value<'_> {
    x.values().into_iter().map(|part| part * part).reduce(|a, b| a + b).expect("an element has a part")
}

/// Within a factor of two of the absolute value, and cheaper. LAPACK chooses pivots by it.
pub(super) fn rough_size(x: Element<'_>) -> Value<'_> {
    x.values().into_iter().map(Value::abs).reduce(|a, b| a + b).expect("an element has a part")
}

/// A real number in the type of `like`.
pub(super) fn widened<'k>(real: Value<'k>, like: Element<'k>) -> Element<'k> {
    Element::from_value(real).convert(like.ty())
}

/// A real quotient, as exact as HLO's.
pub(super) fn quotient<'k>(dividend: Value<'k>, divisor: Value<'k>) -> Value<'k> {
    (Element::from_value(dividend) / Element::from_value(divisor)).value()
}

/// The distance from one to the next number.
pub(super) fn epsilon(ty: Type) -> f64 {
    if ty == Type::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

/// The greatest `e` for which both `2^e` and `2^-e` are normal numbers.
pub(super) fn exponent_range(ty: Type) -> i32 {
    if ty == Type::F64 { 1 - f64::MIN_EXP } else { 1 - f32::MIN_EXP }
}

/// The bits in a number, and so the steps in which a bisection of its bits finds it.
pub(super) fn bit_count(ty: Type) -> usize {
    if ty == Type::F64 { 64 } else { 32 }
}

//! The hardware's own f16 conversions and arithmetic, where the device promises that they are IEEE's.

use xlava_shape::ElementType;

use crate::fold::float;
use crate::ir::Pure;
use crate::packing::locate_half;
use crate::{Kernel, Type, Value};

/// Whether kernels can ask that f16 round to even, and keep its subnormals, signed zeros, infinities and NaN.
pub(super) fn is_exact(k: &Kernel) -> bool {
    let features = &k.target().features;
    features.float16 && features.round_to_even16 && features.preserve_subnormals16 && features.preserve_specials16
}

/// The `F32` for the f16 in the low bits of a word.
pub(super) fn decode(bits: Value) -> Value {
    let k = bits.kernel();
    if !is_exact(k) {
        return k.apply(Pure::FromHalf, Type::F32, &[bits]);
    }
    let (word, number) = locate_half(bits);
    widen(k.intern(Pure::Bitcast, Type::F16.vector(2), &[word]).component(number))
}

/// The bits of the f16 that equals an `F32`.
pub(super) fn encode(x: Value) -> Value {
    let k = x.kernel();
    let low = if is_exact(k) { narrow(x) } else { x };
    k.intern(Pure::PackHalves, Type::U32, &[low, k.constant_bits(low.ty, 0)])
}

/// The f16 nearest to an `F32`, as an `F32`. The device must be [exact](is_exact).
pub(super) fn round(x: Value) -> Value {
    widen(narrow(x))
}

fn widen(half: Value) -> Value {
    half.kernel().intern(Pure::Convert, Type::F32, &[half])
}

fn narrow(x: Value) -> Value {
    exactly(x).or_else(|| arithmetic(x)).unwrap_or_else(|| x.kernel().intern(Pure::Convert, Type::F16, &[x]))
}

/// The `F16` that an `F32` is known to equal.
fn exactly(x: Value) -> Option<Value> {
    let Some(bits) = x.constant_bits() else {
        return x.operand_of(Pure::Convert, 0).filter(|source| source.ty == Type::F16);
    };
    let (format, number) = (ElementType::F16.float_format()?, float(Type::F32, bits));
    // Drivers' optimisers have faults with a constant zero, which the `F32` operations work around.
    (number != 0.0 && format.round(number) == number)
        .then(|| x.kernel().constant_bits(Type::F16, format.encode(number)))
}

/// The same operation in f16, if `x` is the sum, difference or product of two. An `F32` has over twice the digits, so
/// rounding to it first would have changed nothing.
fn arithmetic(x: Value) -> Option<Value> {
    let op = [Pure::Add, Pure::Sub, Pure::Mul].into_iter().find(|&op| x.operand_of(op, 0).is_some())?;
    let operands = [exactly(x.operand_of(op, 0)?)?, exactly(x.operand_of(op, 1)?)?];
    Some(x.kernel().intern(op, Type::F16, &operands))
}

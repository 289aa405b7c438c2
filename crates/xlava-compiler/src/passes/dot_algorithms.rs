//! Writes out a `dot`'s algorithm as conversions and plain products, so that no later pass needs to know of it.

use xlava_hlo::{Builder, Dot, DotAlgorithm, DotArithmetic, Instruction, Module, Op, Value};
use xlava_shape::{ArrayShape, ElementType};

use crate::Error;

const F32_EXPONENT_BITS: u32 = 8;
const F32_MANTISSA_BITS: u32 = 23;

pub(crate) fn expand_dot_algorithms(module: &mut Module) -> Result<(), Error> {
    let has_algorithm = |it: &Instruction| matches!(&it.op, Op::Dot(dot) if dot.algorithm != DotAlgorithm::Unset);
    for id in module.post_order() {
        if module[id].instructions().iter().any(has_algorithm) {
            module.rewrite(id, expand)?;
        }
    }
    Ok(())
}

fn expand<'b>(b: &'b Builder, old: &Instruction, operands: &[Value<'b>]) -> Option<Value<'b>> {
    let (Op::Dot(dot), &[lhs, rhs]) = (&old.op, operands) else { return None };
    if dot.algorithm == DotAlgorithm::Unset {
        return None;
    }
    let result = old.array();
    let product = |lhs, rhs, ty| {
        let plain = Dot { algorithm: DotAlgorithm::Unset, ..Dot::clone(dot) };
        b.op_as(Op::Dot(Box::new(plain)), &[lhs, rhs], ArrayShape::new(ty, result.dims()))
    };
    let is_of_floats = [lhs.element_type(), rhs.element_type(), result.element_type()].iter().all(|ty| ty.is_float());
    let Some(arithmetic) = dot.algorithm.arithmetic().filter(|_| is_of_floats) else {
        return Some(product(lhs, rhs, result.element_type()));
    };

    let [lhs, rhs] = [lhs, rhs].map(|factor| split(factor, arithmetic));
    // The smallest terms are added first.
    let pairs = (1..arithmetic.orders).rev().flat_map(|order| (0..=order).map(move |i| (i, order - i)));
    let small_terms = pairs.filter_map(|(i, j)| Some(product(*lhs.get(i)?, *rhs.get(j)?, arithmetic.sum)));
    let correction = small_terms.reduce(|sum, term| sum + term);
    let leading = product(lhs[0], rhs[0], arithmetic.sum).named(&old.name);
    // An infinite factor makes NaN of the small terms, and the leading one is then the answer.
    let sum = correction.map_or(leading, |correction| leading + correction.is_finite().select(correction, 0));
    Some(sum.convert(result.element_type()))
}

/// The parts of a factor, largest first.
fn split(factor: Value<'_>, arithmetic: DotArithmetic) -> Vec<Value<'_>> {
    let mut parts = Vec::new();
    let mut rest = factor;
    for _ in 1..arithmetic.parts {
        rest = rest.convert(ElementType::F32);
        let mask = u32::MAX << (F32_MANTISSA_BITS - arithmetic.mantissa_bits);
        let cut = (rest.bitcast_convert(ElementType::U32) & mask).bitcast_convert(ElementType::F32);
        // Cutting could leave a NaN with no mantissa.
        let part = rest.is_finite().select(cut, rest);
        parts.push(part.convert(arithmetic.factor));
        rest = rest - part;
    }
    let mut last = rest.convert(arithmetic.factor);
    if arithmetic.factor == ElementType::F32 && arithmetic.mantissa_bits < F32_MANTISSA_BITS {
        let round = Op::ReducePrecision { exponent_bits: F32_EXPONENT_BITS, mantissa_bits: arithmetic.mantissa_bits };
        last = last.builder().op(round, &[last]);
    }
    parts.push(last);
    parts
}

//! `rng`, as a pure function of the run's seed.
//!
//! Each computation that draws numbers gets a key as one more parameter. Each place in it that draws, or that calls
//! such a computation, has a range of Threefry's counter to itself, and a loop carries a key that changes with each
//! trip. So no two draws meet, and no state has to flow back out of a callee.

use std::f64::consts::TAU;

use xlava_hlo::{Builder, ComputationId, Distribution, Instruction, Module, Op, RngAlgorithm, Value};
use xlava_shape::ElementType::{F64, U32, U64};
use xlava_shape::{ArrayShape, ElementType, Shape};

use super::working_type;
use crate::Error;

/// Returns whether there was any `rng`. If so, the module now has calls and nested tuples.
pub(super) fn to_bit_generators(module: &mut Module) -> Result<bool, Error> {
    let mut keyed = vec![false; module.computations().len()];
    for id in module.post_order() {
        let draws = |op: &Op| matches!(op, Op::Rng(_)) || op.called().iter().any(|callee| keyed[callee.index()]);
        if !module[id].instructions().iter().any(|instruction| draws(&instruction.op)) {
            continue;
        }
        let (is_entry, parameters) = (id == module.entry_id(), module[id].parameters().len());
        let (mut key_id, mut site) = (None, 0);
        module.rewrite(id, |b, old, operands| {
            if !draws(&old.op) {
                return None;
            }
            let key = key_id.map_or_else(
                || match is_entry {
                    true => b.op(Op::RngSeed, &[]).bitcast_convert(U64),
                    false => b.op_as(Op::Parameter(parameters), &[], Shape::scalar(U64)),
                },
                |id| b.value(id),
            );
            (key_id, site) = (Some(key.id()), site + 1);
            replace(b, old, operands, derive(key, site), &keyed)
        })?;
        keyed[id.index()] = true;
    }
    Ok(keyed[module.entry_id().index()])
}

fn replace<'b>(
    b: &'b Builder,
    old: &Instruction,
    x: &[Value<'b>],
    key: Value<'b>,
    keyed: &[bool],
) -> Option<Value<'b>> {
    // Loops and branches take one argument, so each is wrapped in a computation that takes it paired with the key.
    let wrap = |callee: ComputationId, pair: Value<'b>, carries_key: bool| {
        b.computation("keyed", [pair.shape()], |b, pair| {
            let (argument, key) = (pair[0].get(0), pair[0].get(1));
            let arguments =
                if keyed[callee.index()] { vec![argument, derive(key, carries_key.into())] } else { vec![argument] };
            let result = b.op(Op::Call(callee), &arguments);
            if carries_key { b.tuple(&[result, derive(key, 2)]) } else { result }
        })
    };
    Some(match &old.op {
        Op::Rng(distribution) => draw(*distribution, key, x[0], x[1], old.array()),
        &Op::While { condition, body, trip_count } => {
            let state = b.tuple(&[x[0], key]);
            let (condition, body) = (wrap(condition, state, false), wrap(body, state, true));
            b.op(Op::While { condition, body, trip_count }, &[state]).get(0)
        }
        Op::Conditional { branches } => {
            let pairs: Vec<_> = x[1..].iter().map(|&argument| b.tuple(&[argument, key])).collect();
            let branches = branches.iter().zip(&pairs).map(|(&branch, &pair)| wrap(branch, pair, false)).collect();
            b.op(Op::Conditional { branches }, &[&x[..1], &pairs].concat())
        }
        _ => return None,
    })
}

/// Random bits from one of a key's streams, which each have room for 2⁴⁰ blocks.
fn bits<'b>(key: Value<'b>, stream: u64, ty: ElementType, dims: &[usize]) -> Value<'b> {
    let b = key.builder();
    let state = b.concatenate(&[key.reshape([1]), b.full(U64, [1], stream << 40)], 0);
    let shape = Shape::tuple([state.shape(), Shape::array(ty, dims)]);
    b.op_as(Op::RngBitGenerator(RngAlgorithm::ThreeFry), &[state], shape).get(1)
}

fn derive(key: Value<'_>, stream: u64) -> Value<'_> {
    bits(key, stream, U64, &[])
}

fn draw<'b>(distribution: Distribution, key: Value<'b>, p: Value<'b>, q: Value<'b>, shape: &ArrayShape) -> Value<'b> {
    let (ty, dims) = (shape.element_type(), shape.dims());
    if !ty.is_float() {
        // With 64 bits to draw from, the remainder's bias is too small to see unless the range is nearly as wide.
        let (low, high) = (p.convert(U64), q.convert(U64));
        return (low + bits(key, 0, U64, dims) % (high - low).max(1)).convert(ty);
    }
    let wide = working_type(ty);
    // In [0, 1), on the finest grid that the type holds exactly.
    let unit = |stream| {
        let (word, digits) = if wide == F64 { (U64, f64::MANTISSA_DIGITS) } else { (U32, f32::MANTISSA_DIGITS) };
        (bits(key, stream, word, dims) >> (word.bit_width() - digits)).convert(wide) / (1u64 << digits)
    };
    let (first, second) = (p.convert(wide), q.convert(wide));
    match distribution {
        Distribution::Uniform => {
            let u = unit(0);
            let x = (first * (1 - u) + second * u).convert(ty);
            // Rounding must not reach the upper end, which is excluded.
            (x.ge(p) & x.lt(q)).select(x, p)
        }
        // The Box-Muller transform.
        Distribution::Normal => {
            (first + second * ((-2 * (1 - unit(0)).log()).sqrt() * (TAU * unit(1)).cos())).convert(ty)
        }
    }
}

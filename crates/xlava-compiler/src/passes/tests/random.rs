//! Random programs, made mostly of the ops that have rules, so that the rules meet one another.

use fastrand::Rng;
use xlava_hlo::{BinaryOp, Builder, Direction, Dot, InstructionId, Module, Op, PadDim, SliceDim, Value};
use xlava_shape::ElementType::{self, BF16, F16, F32, F64, Pred, S8, S32, U8, U32};
use xlava_shape::Shape;

use super::{random_array, transformed};
use crate::passes::{normalize, optimize};

const TYPES: [ElementType; 9] = [F32, F32, F64, F16, BF16, S32, S8, U32, U8];

#[test]
fn random_programs_keep_their_results_and_compute_on_no_empty_array() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let module = Module::build("random", |b| {
            let mut parameter = || b.parameter(Shape::array(rng.choice(TYPES).unwrap(), dims(rng)));
            let parameters = vec![parameter(), parameter()];
            let values = grow(b, rng, parameters, 12, 2);
            b.tuple(&values[values.len() - 3..])
        });
        let new = transformed(&module.unwrap(), if seed % 8 == 0 { normalize } else { optimize });
        for computation in new.computations() {
            for instruction in computation.instructions().iter().filter(|it| it.op != Op::Tuple) {
                let is_empty = |&id: &InstructionId| computation[id].shape.as_array().is_some_and(|it| it.is_empty());
                assert!(!instruction.operands.iter().any(is_empty), "seed {seed}\n{new}");
            }
        }
    }
}

fn size(rng: &mut Rng) -> usize {
    if rng.u8(..40) == 0 { 0 } else { rng.usize(1..5) }
}

fn dims(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(..4)).map(|_| size(rng)).collect()
}

/// `count` of the dimensions below `rank`, in any order.
fn some_dims(rng: &mut Rng, rank: usize, count: usize) -> Vec<usize> {
    let mut dims: Vec<_> = (0..rank).collect();
    rng.shuffle(&mut dims);
    dims[..count].to_vec()
}

fn grow<'b>(b: &'b Builder, rng: &mut Rng, mut values: Vec<Value<'b>>, steps: usize, depth: usize) -> Vec<Value<'b>> {
    for _ in 0..steps {
        let x = if rng.u8(..4) > 0 { values[values.len() - 1] } else { *rng.choice(&values).unwrap() };
        let next = match rng.u8(..12) {
            0 if depth > 0 => control_flow(b, rng, &values, depth - 1),
            0..4 => vec![elementwise(rng, x, &values)],
            4 => vec![contraction(rng, x)],
            _ => vec![movement(rng, x, &values)],
        };
        values.extend(next.into_iter().filter(|value| value.array().element_count() <= 200 && value.rank() <= 5));
    }
    [&values[..1], &values].concat()
}

/// Another array with the shape of `x`.
fn partner<'b>(rng: &mut Rng, x: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
    let (b, ty, dims) = (x.builder(), x.element_type(), x.dims());
    let alike: Vec<_> = values.iter().filter(|value| value.dims() == dims).collect();
    match rng.u8(..6) {
        0 => b.constant(random_array(rng, &x.shape())),
        1 if !dims.is_empty() => b.iota(ty, &dims, rng.usize(..dims.len())),
        1..4 if ty.is_float() => x.full_like(rng.choice([0.0, -0.0, 1.0, -1.0, 2.0, f64::INFINITY]).unwrap()),
        1..4 => x.full_like(rng.i32(-1..3)),
        _ => rng.choice(alike).map_or(x, |value| value.convert(ty)),
    }
}

fn elementwise<'b>(rng: &mut Rng, x: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
    use BinaryOp::*;
    let y = partner(rng, x, values);
    let (x, y) = if rng.bool() { (x, y) } else { (y, x) };
    let ops = [Add, Subtract, Multiply, Divide, Maximum, Minimum, Power, And, Or, Xor, ShiftLeft];
    match rng.u8(..8) {
        0 => -x,
        1 | 2 => x.convert(rng.choice(TYPES).unwrap()).convert(rng.choice(TYPES).unwrap()),
        3 => (!x.compare(*rng.choice(Direction::ALL).unwrap(), y)).select(x, y),
        _ => x.binary(ops[rng.usize(..if x.element_type().is_float() { 7 } else { ops.len() })], y),
    }
}

/// In integers, where the order of a sum makes no difference.
fn contraction<'b>(rng: &mut Rng, x: Value<'b>) -> Value<'b> {
    let (x, rank) = (x.convert(S32), x.rank());
    let (order, count) = (some_dims(rng, rank, rank), rng.usize(..=rank));
    let (x, y, chosen) = (x.transpose(&order), x, some_dims(rng, rank, count));
    if rng.bool() {
        return x.reduce(0, chosen, |a, b| a + b);
    }
    let (batch, contracting) = chosen.split_at(rng.usize(..=count));
    let paired = |dims: &[usize]| dims.iter().map(|&dim| order[dim]).collect();
    let (rhs_batch, rhs_contracting) = (paired(batch), paired(contracting));
    x.dot_general(
        y,
        Dot {
            lhs_batch: batch.into(),
            lhs_contracting: contracting.into(),
            rhs_batch,
            rhs_contracting,
            ..Dot::default()
        },
    )
}

fn movement<'b>(rng: &mut Rng, x: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
    let (b, mut dims, rank) = (x.builder(), x.dims(), x.rank());
    match rng.u8(..11) {
        0 | 1 => {
            let mut result: Vec<_> = (0..rank + rng.usize(..3)).map(|_| size(rng)).collect();
            let places = some_dims(rng, result.len(), rank);
            places.iter().zip(dims).for_each(|(&place, size)| result[place] = size);
            x.broadcast(result, places)
        }
        2 | 3 => {
            let dim = rng.usize(..=rank);
            match dims[dim..] {
                [first, second, ..] if rng.bool() => drop(dims.splice(dim..dim + 2, [first * second])),
                [even, ..] if even % 2 == 0 => drop(dims.splice(dim..=dim, [2, even / 2])),
                _ => dims.insert(dim, 1),
            }
            x.reshape(dims)
        }
        4 => x.transpose(some_dims(rng, rank, rank)),
        5 => x.reverse(some_dims(rng, rank, rank.min(1))),
        6 | 7 => x.slice(dims.into_iter().map(|size| {
            let start = rng.usize(..=size / 2);
            SliceDim { start, limit: rng.usize((start + 1).min(size)..=size), stride: rng.usize(1..3) }
        })),
        8 if rank > 0 => b.concatenate(&[partner(rng, x, values), x], rng.usize(..rank)),
        9 => {
            let starts: Vec<_> = (0..rank).map(|_| b.constant(rng.i32(-1..4))).collect();
            x.dynamic_slice(&starts, dims.iter().map(|&size| rng.usize(size.min(1)..=size)).collect::<Vec<_>>())
        }
        _ => x.pad(
            1,
            dims.iter().map(|&size| PadDim {
                low: rng.i64(-(size.min(1) as i64)..2),
                high: rng.i64(0..3) / 2,
                interior: rng.usize(..6) / 5,
            }),
        ),
    }
}

fn control_flow<'b>(b: &'b Builder, rng: &mut Rng, values: &[Value<'b>], depth: usize) -> Vec<Value<'b>> {
    /// New values with the shapes of `state`, some of them the old ones.
    fn step<'c>(b: &'c Builder, rng: &mut Rng, state: &[Value<'c>], depth: usize) -> Vec<Value<'c>> {
        let values = grow(b, rng, state.to_vec(), 4, depth);
        state
            .iter()
            .map(|&x| if rng.u8(..3) == 0 { x } else { elementwise(rng, x, &values).convert(x.element_type()) })
            .collect()
    }
    let x = values[values.len() - 1];
    let state = [x, *rng.choice(values).unwrap(), partner(rng, x, values)];
    let computed = x.convert(S32).sum(Vec::from_iter(0..x.rank())) & 3;
    let number = [computed, computed.convert(Pred).convert(S32), b.constant(rng.i32(-1..4))][rng.usize(..3)];
    if rng.bool() {
        b.repeat(number, &state, |b, _, state| step(b, rng, state, depth))
    } else {
        b.switch(number, rng.usize(1..4), &state, |b, _, state| b.tuple(&step(b, rng, state, depth))).elements()
    }
}

//! Adds a few elements to a loop's accumulator in place, where the program adds a whole array that is mostly zeros.
//!
//! That is how frameworks write the gradient of `xs[i]`, which would take time quadratic in the length of `xs`. Adding
//! +0 turns -0 into +0, so the zeros are dropped only from accumulators that can be shown never to hold a -0.

mod nested;
mod signs;

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Computation, ComputationId, Instruction, InstructionId, InstructionMap, Module, Op, Value};
use xlava_shape::{ArrayShape, ElementType};

use self::signs::{is_zero, lacks_negative_zero, on_every_trip};
use crate::Error;
use crate::analysis::operator;

/// A smaller accumulator is added whole in one step, which is quicker than reading and writing a part in two.
const FEWEST_ELEMENTS: usize = 1024;

/// An update in place must be this many times smaller than the accumulator.
const SPARSITY: usize = 4;

/// Sums of more terms than this are left alone, which bounds the search and the code for each.
const MOST_TERMS: usize = 32;

/// Takes a canonical module. It must come before the simplifier, which makes a dense selection of some scatters.
pub(crate) fn run(module: &mut Module) -> Result<(), Error> {
    // For each body of a loop and each branch within one, the elements of its parameter that never hold a -0.
    let mut states = FxHashMap::<ComputationId, Vec<bool>>::default();
    for id in module.post_order().into_iter().rev() {
        let state = states.remove(&id);
        let mut lacks = lacks_negative_zero(module, &module[id], state.as_deref().unwrap_or_default());
        if state.is_some() {
            nested::pass_accumulators_in(module, id, &mut lacks);
        }

        let computation = &module[id];
        let of_elements = |tuple: InstructionId| match computation[tuple].op {
            Op::Tuple => computation[tuple].operands.iter().map(|&element| lacks[element]).collect(),
            _ => Vec::new(),
        };
        for it in computation.instructions() {
            match &it.op {
                &Op::While { body, .. } => {
                    states.insert(body, on_every_trip(module, &module[body], of_elements(it.operands[0])));
                }
                Op::Conditional { branches } if state.is_some() => {
                    states.extend(branches.iter().copied().zip(it.operands[1..].iter().copied().map(of_elements)));
                }
                _ => {}
            }
        }
        if state.is_some() {
            rewrite(module, id, &lacks)?;
        }
    }
    Ok(())
}

fn is_large_sum(it: &Instruction) -> bool {
    it.op == BinaryOp::Add.into() && it.array().element_count() >= FEWEST_ELEMENTS
}

fn rewrite(module: &mut Module, id: ComputationId, lacks: &InstructionMap<bool>) -> Result<(), Error> {
    let body = &module[id];
    // For each instruction, which operand is the accumulator.
    let accumulators = Vec::from_iter(body.instructions().iter().map(|it| {
        let is_sparse = |side: usize| is_sparse(module, body, it.operands[side]);
        let accumulates = |&side: &usize| lacks[it.operands[side]] && is_sparse(1 - side) && !is_sparse(side);
        if is_large_sum(it) { (0..2).find(accumulates) } else { None }
    }));
    if accumulators.iter().all(Option::is_none) {
        return Ok(());
    }
    let mut accumulators = accumulators.into_iter();
    Ok(module.rewrite(id, |_, _, operands| {
        let side = accumulators.next()??;
        Some(add_in_place(operands[side], operands[1 - side]))
    })?)
}

/// Whether `id` is a sum of small updates, each to an array of zeros.
fn is_sparse(module: &Module, body: &Computation, id: InstructionId) -> bool {
    let is_small = |update: InstructionId, whole: &ArrayShape| {
        let update = body[update].array();
        update.element_type() == whole.element_type() && update.element_count() * SPARSITY <= whole.element_count()
    };
    let (mut pending, mut terms) = (vec![id], 1);
    while let Some(id) = pending.pop() {
        let it = &body[id];
        match (&it.op, &it.operands[..]) {
            (Op::Binary(BinaryOp::Add), operands) if terms < MOST_TERMS => {
                terms += 1;
                pending.extend(operands);
            }
            (Op::DynamicUpdateSlice, &[base, update, ..]) if is_zeros(body, base) && is_small(update, it.array()) => {}
            (Op::Pad(padding), &[update, filler])
                if padding.iter().all(|pad| pad.low >= 0 && pad.high >= 0 && pad.interior == 0)
                    && is_zeros(body, filler)
                    && is_small(update, it.array()) => {}
            (Op::Scatter { combiner, .. }, &[base, _, updates])
                if operator(&module[*combiner]) == Some(BinaryOp::Add)
                    && is_zeros(body, base)
                    && is_small(updates, it.array()) => {}
            _ => return false,
        }
    }
    true
}

fn is_zeros(body: &Computation, mut id: InstructionId) -> bool {
    while matches!(body[id].op, Op::Broadcast { .. } | Op::Reshape) {
        id = body[id].operands[0];
    }
    matches!(&body[id].op, Op::Constant(literal) if is_zero(literal))
}

/// `total + sparse`, for an array that [`is_sparse`].
fn add_in_place<'b>(total: Value<'b>, sparse: Value<'b>) -> Value<'b> {
    let (b, operands) = (total.builder(), sparse.operands());
    let add_at = |update: Value<'b>, starts: &[Value<'b>]| {
        total.dynamic_update_slice(total.dynamic_slice(starts, update.dims()) + update, starts)
    };
    match sparse.op() {
        Op::Binary(_) => operands.into_iter().fold(total, add_in_place),
        Op::DynamicUpdateSlice => add_at(operands[1], &operands[2..]),
        Op::Pad(padding) => {
            let is_small = total.array().element_count() <= i32::MAX as usize;
            let ty = if is_small { ElementType::S32 } else { ElementType::S64 };
            add_at(operands[0], &Vec::from_iter(padding.iter().map(|pad| b.scalar(ty, pad.low))))
        }
        scatter => b.op(scatter, &[total, operands[1], operands[2]]),
    }
}

//! Adds a few elements to a loop's accumulator in place, where the program adds a whole array that is mostly zeros.
//!
//! That is how frameworks write the gradient of `xs[i]`, which would take time quadratic in the length of `xs`. Adding
//! +0 turns -0 into +0, so the zeros are dropped only from accumulators that can be shown never to hold a -0.

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Computation, ComputationId, InstructionId, InstructionMap, Module, Op, Value};
use xlava_shape::{ArrayShape, Literal};

use super::loops::element_index;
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
    // For the body of each loop, the elements of the state that never hold a -0.
    let mut states = FxHashMap::<ComputationId, Vec<bool>>::default();
    for id in module.post_order().into_iter().rev() {
        let state = states.remove(&id);
        let computation = &module[id];
        let lacks = lacks_negative_zero(computation, state.as_deref().unwrap_or_default());
        for it in computation.instructions() {
            if let Op::While { body, .. } = it.op
                && computation[it.operands[0]].op == Op::Tuple
            {
                let inits = computation[it.operands[0]].operands.iter().map(|&init| lacks[init]).collect();
                states.insert(body, on_every_trip(&module[body], inits));
            }
        }
        if state.is_some() {
            rewrite(module, id, &lacks)?;
        }
    }
    Ok(())
}

/// Those of the elements that lack a -0 at first that `body` keeps so.
fn on_every_trip(body: &Computation, mut state: Vec<bool>) -> Vec<bool> {
    let root = &body[body.root()];
    if root.op != Op::Tuple {
        return Vec::new();
    }
    loop {
        let lacks = lacks_negative_zero(body, &state);
        let next = Vec::from_iter(state.iter().zip(&root.operands).map(|(&before, &after)| before && lacks[after]));
        if next == state {
            return state;
        }
        state = next;
    }
}

/// The arrays that certainly hold no -0, given the elements of the parameter that do not.
fn lacks_negative_zero(computation: &Computation, state: &[bool]) -> InstructionMap<bool> {
    let mut lacks = computation.table(false);
    for (id, it) in computation.iter() {
        lacks[id] = match &it.op {
            _ if it.shape.as_array().is_some_and(|array| array.element_type().is_integer()) => true,
            Op::Constant(literal) => is_zero(literal) || is_nonzero_scalar(literal),
            Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } => lacks[it.operands[0]],
            Op::Pad(_) | Op::DynamicUpdateSlice => lacks[it.operands[0]] && lacks[it.operands[1]],
            // Only -0 + -0 is -0.
            Op::Binary(BinaryOp::Add) => lacks[it.operands[0]] || lacks[it.operands[1]],
            Op::GetTupleElement(_) if !state.is_empty() => element_index(computation, id).is_some_and(|at| state[at]),
            _ => false,
        };
    }
    lacks
}

/// Whether every element is +0.
fn is_zero(literal: &Literal) -> bool {
    (0..literal.shape().element_count()).all(|at| literal.bits(at) == 0 && literal.to_f64(at) == 0.0)
}

fn is_nonzero_scalar(literal: &Literal) -> bool {
    literal.shape().is_scalar() && literal.element_type().is_float() && literal.to_f64(0).is_normal()
}

fn rewrite(module: &mut Module, id: ComputationId, lacks: &InstructionMap<bool>) -> Result<(), Error> {
    let body = &module[id];
    // For each instruction, which operand is the accumulator.
    let accumulators = Vec::from_iter(body.instructions().iter().map(|it| {
        let is_large_sum = it.op == BinaryOp::Add.into() && it.array().element_count() >= FEWEST_ELEMENTS;
        let is_sparse = |side: usize| is_sparse(module, body, it.operands[side]);
        let accumulates = |&side: &usize| lacks[it.operands[side]] && is_sparse(1 - side) && !is_sparse(side);
        if is_large_sum { (0..2).find(accumulates) } else { None }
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
    let operands = sparse.operands();
    match sparse.op() {
        Op::Binary(_) => operands.into_iter().fold(total, add_in_place),
        Op::DynamicUpdateSlice => {
            let (update, starts) = (operands[1], &operands[2..]);
            total.dynamic_update_slice(total.dynamic_slice(starts, update.dims()) + update, starts)
        }
        scatter => total.builder().op(scatter, &[total, operands[1], operands[2]]),
    }
}

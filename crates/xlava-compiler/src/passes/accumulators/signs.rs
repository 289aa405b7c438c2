//! Finds the arrays that hold no -0, and so are unchanged by adding +0.

use xlava_hlo::{BinaryOp, Computation, InstructionMap, Module, Op};
use xlava_shape::Literal;

use crate::analysis::operator;
use crate::passes::loops::element_index;

/// Those of the elements that lack a -0 at first that `body` keeps so.
pub(super) fn on_every_trip(module: &Module, body: &Computation, mut state: Vec<bool>) -> Vec<bool> {
    let root = &body[body.root()];
    if root.op != Op::Tuple {
        return Vec::new();
    }
    loop {
        let lacks = lacks_negative_zero(module, body, &state);
        let next = Vec::from_iter(state.iter().zip(&root.operands).map(|(&before, &after)| before && lacks[after]));
        if next == state {
            return state;
        }
        state = next;
    }
}

/// The arrays that certainly hold no -0, given the elements of the parameter that do not.
pub(super) fn lacks_negative_zero(module: &Module, computation: &Computation, state: &[bool]) -> InstructionMap<bool> {
    let mut lacks = computation.table(false);
    for (id, it) in computation.iter() {
        lacks[id] = match &it.op {
            _ if it.shape.as_array().is_some_and(|array| array.element_type().is_integer()) => true,
            Op::Constant(literal) => is_zero(literal) || is_nonzero_scalar(literal),
            Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } => lacks[it.operands[0]],
            Op::Pad(_) | Op::DynamicUpdateSlice => lacks[it.operands[0]] && lacks[it.operands[1]],
            Op::Select => lacks[it.operands[1]] && lacks[it.operands[2]],
            &Op::Scatter { combiner, .. } if it.operands.len() == 3 => {
                let combiner = &module[combiner];
                let replaces = combiner[combiner.root()].op == Op::Parameter(1) && lacks[it.operands[2]];
                lacks[it.operands[0]] && (replaces || operator(combiner) == Some(BinaryOp::Add))
            }
            // Only -0 + -0 is -0.
            Op::Binary(BinaryOp::Add) => lacks[it.operands[0]] || lacks[it.operands[1]],
            Op::GetTupleElement(_) if !state.is_empty() => element_index(computation, id).is_some_and(|at| state[at]),
            _ => false,
        };
    }
    lacks
}

/// Whether every element is +0.
pub(super) fn is_zero(literal: &Literal) -> bool {
    (0..literal.shape().element_count()).all(|at| literal.bits(at) == 0 && literal.to_f64(at) == 0.0)
}

fn is_nonzero_scalar(literal: &Literal) -> bool {
    literal.shape().is_scalar() && literal.element_type().is_float() && literal.to_f64(0).is_normal()
}

//! Map: the function's own ops on whole arrays if they are elementwise, and else a loop over the elements.

use xlava_hlo::{Builder, Computation, ComputationId, InstructionMap, Op, Value};
use xlava_shape::ArrayShape;

pub(super) fn expand<'b>(function: ComputationId, operands: &[Value<'b>], shape: &ArrayShape) -> Value<'b> {
    let b = operands[0].builder();
    let (function, count) = (b.module()[function].clone(), shape.element_count());
    let is_elementwise = function.instructions().iter().all(|instruction| {
        let is_leaf = matches!(instruction.op, Op::Parameter(_) | Op::Constant(_));
        (is_leaf || instruction.op.is_elementwise()) && instruction.shape.as_array().is_some_and(ArrayShape::is_scalar)
    });
    if is_elementwise {
        return inline(b, &function, operands, Some(shape.dims()));
    }
    let mut state: Vec<_> = operands.iter().map(|x| x.reshape([count])).collect();
    state.push(b.full(shape.element_type(), [count], 0));
    let state = b.repeat(count, &state, |b, index, state| {
        let (operands, results) = state.split_at(operands.len());
        let elements: Vec<_> = operands.iter().map(|x| x.dynamic_slice(&[index], [1]).reshape([])).collect();
        let result = inline(b, &function, &elements, None).reshape([1]);
        [operands, &[results[0].dynamic_update_slice(result, &[index])]].concat()
    });
    state[operands.len()].reshape(shape.dims())
}

/// Copies a computation's instructions. With `dims`, each of its scalars becomes an array of those dimensions.
pub(crate) fn inline<'b>(
    b: &'b Builder,
    function: &Computation,
    arguments: &[Value<'b>],
    dims: Option<&[usize]>,
) -> Value<'b> {
    let mut values = InstructionMap::default();
    for instruction in function.instructions() {
        let operands: Vec<_> = instruction.operands.iter().map(|&operand| values[operand]).collect();
        values.push(match (&instruction.op, dims) {
            (Op::Parameter(number), _) => arguments[*number],
            (op, None) => b.op_as(op.clone(), &operands, instruction.shape.clone()),
            (Op::Constant(value), Some(dims)) => b.constant(value.clone()).broadcast(dims, []),
            (op, Some(dims)) => {
                b.op_as(op.clone(), &operands, ArrayShape::new(instruction.array().element_type(), dims))
            }
        });
    }
    values[function.root()]
}

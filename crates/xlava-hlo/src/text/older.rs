//! What XLA left implicit before 2019.

use xlava_shape::{ElementType, Shape};

use crate::{Computation, Direction, Instruction, InstructionId, Op, SliceDim};

/// The operands, with a vector of starts for a dynamic slice or update taken apart.
pub(super) fn with_scalar_starts(
    body: &mut Computation,
    op: &Op,
    mut operands: Vec<InstructionId>,
) -> Vec<InstructionId> {
    let (array, vector) = match (op, &operands[..]) {
        (Op::DynamicSlice { .. }, &[array, vector]) | (Op::DynamicUpdateSlice, &[array, _, vector]) => (array, vector),
        _ => return operands,
    };
    let shapes = body[array].shape.as_array().zip(body[vector].shape.as_array());
    let Some((array, starts)) = shapes.filter(|(array, starts)| starts.dims() == [array.rank()]) else {
        return operands;
    };
    let (rank, ty) = (array.rank(), starts.element_type());
    operands.pop();
    for start in 0..rank {
        let slice = Op::Slice(vec![SliceDim { start, limit: start + 1, stride: 1 }]);
        let slice = body.push(Instruction::new(slice, [vector], Shape::array(ty, [1])));
        operands.push(body.push(Instruction::new(Op::Reshape, [slice], Shape::scalar(ty))));
    }
    operands
}

/// The order of a sort that names none: its first operand ascends, in the total order if it is of floats.
pub(super) fn comparator(body: &Computation, operands: &[InstructionId]) -> Option<Computation> {
    let types = operands.iter().map(|&operand| Some(body[operand].shape.as_array()?.element_type()));
    let (types, mut comparator) = (types.collect::<Option<Vec<_>>>()?, Computation::new("ascending"));
    let key = *types.first().filter(|ty| !ty.is_complex())?;
    let parameter = |(number, ty)| comparator.push(Instruction::new(Op::Parameter(number), [], Shape::scalar(ty)));
    let parameters = Vec::from_iter(types.iter().flat_map(|&ty| [ty; 2]).enumerate().map(parameter));
    let less = Op::Compare { direction: Direction::Lt, total_order: key.is_float() };
    comparator.push(Instruction::new(less, &parameters[..2], Shape::scalar(ElementType::Pred)));
    Some(comparator)
}

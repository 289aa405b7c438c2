//! Folds transposes into products and reductions, and removes those that sum over nothing.

use xlava_hlo::{BinaryOp, ComputationId, Dot, Instruction, Op, other_dims};
use xlava_shape::{ArrayShape, Shape};

use super::{pick, sorting_permutation};
use crate::passes::graph::{Graph, Node};

pub(super) fn dot(graph: &mut Graph<'_>, new: &Instruction, dot: &Dot) -> Option<Node> {
    let (mut dot, mut operands) = (dot.clone(), [new.operands[0], new.operands[1]]);
    let sides = [(&mut dot.lhs_batch, &mut dot.lhs_contracting), (&mut dot.rhs_batch, &mut dot.rhs_contracting)];
    for (operand, (batch, contracting)) in operands.iter_mut().zip(sides) {
        // The free dimensions reach the result in their order, so the transpose must not change that.
        if let Op::Transpose { permutation } = &graph[*operand].op
            && pick(permutation, &other_dims(permutation.len(), &[batch, contracting])).is_sorted()
        {
            (*batch, *contracting) = (pick(permutation, batch), pick(permutation, contracting));
            *operand = graph.source(*operand);
        }
    }
    if operands != new.operands[..] {
        return Some(graph.add(Op::Dot(Box::new(dot)), &operands, new.shape.clone()));
    }

    let (result, [lhs, rhs]) = (new.array(), operands);
    if !dot.lhs_contracting.is_empty() || operands.iter().any(|&x| graph.element_type(x) != result.element_type()) {
        return None;
    }
    let mut next_free = dot.lhs_batch.len()..;
    let factors = [(lhs, &dot.lhs_batch), (rhs, &dot.rhs_batch)].map(|(x, batch)| {
        let place = |dim| batch.iter().position(|&it| it == dim).or_else(|| next_free.next());
        graph.broadcast(x, result.dims(), (0..graph.dims(x).len()).filter_map(place).collect())
    });
    Some(graph.add(BinaryOp::Multiply.into(), &factors, result.clone()))
}

/// A transpose that exchanges the free dimensions of a product's two sides is the product the other way round.
pub(super) fn transposed_dot(graph: &mut Graph<'_>, new: &Instruction, permutation: &[usize]) -> Option<Node> {
    let x = new.operands[0];
    let (Op::Dot(dot), &[lhs, rhs]) = (&graph[x].op, &graph[x].operands[..]) else { return None };
    let (batch, lhs_end) = (dot.lhs_batch.len(), graph.dims(lhs).len() - dot.lhs_contracting.len());
    let exchange = (0..batch).chain(lhs_end..permutation.len()).chain(batch..lhs_end);
    if !graph.has_one_user(x) || !exchange.eq(permutation.iter().copied()) {
        return None;
    }
    let swapped = Dot {
        lhs_batch: dot.rhs_batch.clone(),
        rhs_batch: dot.lhs_batch.clone(),
        lhs_contracting: dot.rhs_contracting.clone(),
        rhs_contracting: dot.lhs_contracting.clone(),
        precision: [dot.precision[1], dot.precision[0]],
        ..Dot::default()
    };
    Some(graph.add(Op::Dot(Box::new(swapped)), &[rhs, lhs], new.shape.clone()))
}

pub(super) fn reduce(
    graph: &mut Graph<'_>,
    new: &Instruction,
    dimensions: &[usize],
    reducer: ComputationId,
) -> Option<Node> {
    let &[x, init] = &new.operands[..] else { return None };
    let result = new.array();
    if graph[x].array().element_count() == result.element_count() {
        let function = &graph.context.module[reducer];
        let step = &function[function.root()];
        if let Op::Binary(op) = step.op
            && step.operands == function.parameters()
        {
            let operands = [graph.broadcast(init, result.dims(), Vec::new()), graph.reshape(x, result.dims())];
            return Some(graph.add(op.into(), &operands, result.clone()));
        }
    }
    // The elements must still meet the reducer in the same order.
    let Op::Transpose { permutation } = &graph[x].op else { return None };
    let reduced = Some(pick(permutation, dimensions)).filter(|reduced| reduced.is_sorted())?;
    let kept = pick(permutation, &other_dims(permutation.len(), &[dimensions]));
    let order = sorting_permutation(&kept);
    let shape = Shape::from(ArrayShape::new(result.element_type(), pick(result.dims(), &order)));
    let untransposed = graph.add(Op::Reduce { dimensions: reduced, reducer }, &[graph.source(x), init], shape);
    Some(graph.transpose(untransposed, sorting_permutation(&order)))
}

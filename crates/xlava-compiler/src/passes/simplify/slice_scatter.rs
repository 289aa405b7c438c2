//! Turns a scatter that replaces one window at a known place, as JAX's `x.at[2:5].set(y)` does, into an update of a
//! slice. That is a plain loop, and far less code.

use xlava_hlo::{ComputationId, Instruction, Op, Scatter};
use xlava_shape::Literal;

use crate::analysis::{ScatterWindows, count, pick};
use crate::passes::graph::{Graph, Node};

pub(super) fn scatter(
    graph: &mut Graph<'_>,
    new: &Instruction,
    dims: &Scatter,
    combiner: ComputationId,
) -> Option<Node> {
    let &[base, indices, updates] = &new.operands[..] else { return None };
    let (result, function) = (new.array(), &graph.context.module[combiner]);
    let replaces = function[function.root()].op == Op::Parameter(1);
    let space = graph.dims(updates).to_vec();
    let windows = ScatterWindows::new(dims, result.dims(), graph.dims(indices).len(), &space);
    let is_single = count(&pick(&space, &windows.index_axes)) == 1;
    if !replaces || !is_single || graph.element_type(updates) != result.element_type() {
        return None;
    }

    let sizes =
        Vec::from_iter((0..result.rank()).map(|axis| windows.update_axis(axis).map_or(1, |along| space[along])));
    let mut starts = vec![0; result.rank()];
    for (component, &axis) in dims.scatter_dims_to_operand_dims.iter().enumerate() {
        let start = match &graph[indices].op {
            Op::Constant(literal) => literal.to_f64(component),
            _ => graph.splat(indices)?.to_f64(0),
        };
        // A scatter drops a window that does not fit, where an update would move it.
        if !(0.0..=windows.room(axis) as f64).contains(&start) {
            return None;
        }
        starts[axis] = start as i64;
    }
    let mut operands = vec![base, graph.reshape(updates, &sizes)];
    operands.extend(starts.into_iter().map(|start| graph.constant(Literal::scalar(start))));
    Some(graph.add(Op::DynamicUpdateSlice, &operands, result.clone()))
}

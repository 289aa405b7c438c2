//! Turns a scatter of one update a row into a filled array, as in the gradient of a cross-entropy loss, into a one-hot
//! selection. That is elementwise, so it fuses, and the filled array is never stored.

use xlava_hlo::{ComputationId, Direction, Instruction, Op, Scatter, SliceDim};
use xlava_shape::{ArrayShape, ElementType, Literal};

use super::pick;
use crate::analysis::ScatterWindows;
use crate::passes::graph::{Graph, Node};

/// How the updates lie on the result, if each of its elements can be reached by only one.
struct Placement {
    /// For each axis of the updates, that of the result which it runs along. One of a single element may have none.
    axes: Vec<Option<usize>>,
    /// The other indexed axes of the result, each with its starts, whose axes are the updates' index axes.
    hot: Vec<(usize, Node)>,
}

pub(super) fn scatter(
    graph: &mut Graph<'_>,
    new: &Instruction,
    dims: &Scatter,
    combiner: ComputationId,
) -> Option<Node> {
    let &[base, indices, updates] = &new.operands[..] else { return None };
    let result = new.array();
    graph.filling(base).filter(|_| graph.element_type(updates) == result.element_type())?;
    let function = &graph.context.module[combiner];
    let step = &function[function.root()];
    let operator = match step.op {
        Op::Parameter(1) => None,
        Op::Binary(op) if step.operands == function.parameters() => Some(op),
        _ => return None,
    };

    let space = graph.dims(updates).to_vec();
    let windows = ScatterWindows::new(dims, result.dims(), graph.dims(indices).len(), &space);
    let Placement { axes, hot } = place(graph, &windows, indices)?;
    let updates = spread(graph, updates, &axes, result.dims());
    let mut value = operator.map_or(updates, |op| graph.add(op.into(), &[base, updates], result.clone()));
    for (axis, starts) in hot {
        // An index narrower than this might not reach the end of the axis.
        let own = graph.element_type(starts);
        let ty = if own.bit_width() < 32 { ElementType::S32 } else { own };
        let starts = graph.add(Op::Convert, &[starts], ArrayShape::new(ty, graph.dims(starts)));
        let starts = spread(graph, starts, &pick(&axes, &windows.index_axes), result.dims());
        let positions = graph.add(Op::Iota { dimension: axis }, &[], ArrayShape::new(ty, result.dims()));
        let equal = Op::Compare { direction: Direction::Eq, total_order: false };
        let is_hot = graph.add(equal, &[positions, starts], ArrayShape::new(ElementType::Pred, result.dims()));
        value = graph.add(Op::Select, &[is_hot, value, base], result.clone());
    }
    Some(value)
}

fn place(graph: &mut Graph<'_>, windows: &ScatterWindows, indices: Node) -> Option<Placement> {
    let mut placement = Placement { axes: vec![None; windows.space.len()], hot: Vec::new() };
    for (axis, &extent) in windows.whole.iter().enumerate() {
        let window = windows.update_axis(axis).filter(|&along| windows.space[along] > 1);
        let component = windows.scatter.scatter_dims_to_operand_dims.iter().position(|&indexed| indexed == axis);
        let along = match (component, window) {
            (None, _) if windows.room(axis) == 0 => window,
            (Some(component), None) if i32::try_from(extent).is_ok() => {
                let starts = starts(graph, windows, indices, component);
                let counted = counted_axis(graph, starts).map(|counted| windows.index_axes[counted]);
                let along = counted.filter(|&along| windows.space[along] == extent);
                if along.is_none() {
                    placement.hot.push((axis, starts));
                }
                along
            }
            _ => return None,
        };
        if along.is_some_and(|along| placement.axes[along].replace(axis).is_some()) {
            return None;
        }
    }
    let is_placed = |(axis, &extent): (&Option<usize>, &usize)| axis.is_some() || extent == 1;
    placement.axes.iter().zip(windows.space).all(is_placed).then_some(placement)
}

/// One component of every index vector.
fn starts(graph: &mut Graph<'_>, windows: &ScatterWindows, indices: Node, component: usize) -> Node {
    let mut ranges = Vec::from_iter(graph.dims(indices).iter().map(|&extent| SliceDim::from(0..extent)));
    if let Some(vector) = ranges.get_mut(windows.scatter.index_vector_dim) {
        *vector = SliceDim::from(component..component + 1);
    }
    let dims = Vec::from_iter(ranges.iter().map(|range| range.size()));
    let slice = graph.shaped(Op::Slice(ranges), &[indices], &dims);
    graph.reshape(slice, &pick(windows.space, &windows.index_axes))
}

/// Broadcasts `x` to `dims`, with each of its axes at the given one, or dropped.
fn spread(graph: &mut Graph<'_>, x: Node, axes: &[Option<usize>], dims: &[usize]) -> Node {
    let kept = Vec::from_iter(axes.iter().flatten().copied());
    let squeezed = graph.reshape(x, &pick(dims, &kept));
    graph.broadcast(squeezed, dims, kept)
}

/// The axis along which integers count up from zero, if they are the same along all others.
fn counted_axis(graph: &Graph<'_>, x: Node) -> Option<usize> {
    let (dims, operands) = (graph.dims(x), &graph[x].operands);
    let axis = match &graph[x].op {
        Op::Iota { dimension } => *dimension,
        Op::Constant(literal) => (0..dims.len()).find(|&axis| counts_along(literal, axis))?,
        Op::Convert => counted_axis(graph, operands[0])?,
        Op::Broadcast { dimensions } => dimensions[counted_axis(graph, operands[0])?],
        Op::Reshape => {
            let (from, source_axis) = (graph.dims(operands[0]), counted_axis(graph, operands[0])?);
            let stride = |dims: &[usize], axis: usize| dims[axis + 1..].iter().product::<usize>();
            let is_same =
                |&axis: &usize| dims[axis] == from[source_axis] && stride(dims, axis) == stride(from, source_axis);
            (0..dims.len()).find(is_same)?
        }
        // NumPy's indexing adds the extent to a negative index, which a count never is.
        Op::Select if tests_for_negative(graph, operands[0], operands[2]) => counted_axis(graph, operands[2])?,
        _ => return None,
    };
    let (_, greatest) = graph.element_type(x).integer_range()?;
    (dims[axis] as i128 <= greatest + 1).then_some(axis)
}

fn counts_along(literal: &Literal, axis: usize) -> bool {
    let stride: usize = literal.dims()[axis + 1..].iter().product();
    let counts = |at: usize| literal.integer(at) == Some((at / stride % literal.dims()[axis]) as i128);
    literal.dims()[axis] > 1 && (0..literal.shape().element_count()).all(counts)
}

fn tests_for_negative(graph: &Graph<'_>, test: Node, x: Node) -> bool {
    let (Op::Compare { direction: Direction::Lt, .. }, &[tested, limit]) = (&graph[test].op, &graph[test].operands[..])
    else {
        return false;
    };
    tested == x && graph.splat(limit).is_some_and(|limit| limit.integer(0) == Some(0))
}

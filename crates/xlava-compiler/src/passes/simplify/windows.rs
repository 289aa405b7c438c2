//! Folds a pad with holes into the window that slides over it, as in the gradient of average pooling.

use xlava_hlo::{BinaryOp, ComputationId, Instruction, Op, PadDim, WindowDim};

use crate::analysis::operator;
use crate::passes::graph::{Graph, Node};

pub(super) fn reduce_window(
    graph: &mut Graph<'_>,
    new: &Instruction,
    window: &[WindowDim],
    reducer: ComputationId,
) -> Option<Node> {
    let &[padded, init] = &new.operands[..] else { return None };
    let (Op::Pad(padding), &[x, filler]) = (&graph[padded].op, &graph[padded].operands[..]) else { return None };
    let filler_changes_nothing = match operator(&graph.context.module[reducer])? {
        BinaryOp::Maximum | BinaryOp::Minimum | BinaryOp::And | BinaryOp::Or => filler == init,
        // A sum that starts from +0 is never -0.
        BinaryOp::Add => filler == init && graph.splat(init)?.bits(0) == 0 && graph.splat(init)?.to_f64(0) == 0.0,
        _ => false,
    };
    let mut folded = Vec::new();
    for (axis, &extent) in graph.dims(x).iter().enumerate() {
        folded.push(fold(window[axis], padding[axis], extent)?);
    }
    let has_holes = folded.iter().any(|dim| dim.base_dilation > 1);
    let op = Op::ReduceWindow { window: folded, reducer };
    (filler_changes_nothing && has_holes).then(|| graph.add(op, &[x, init], new.shape.clone()))
}

/// The window that covers the same elements of an axis of `extent`, before they are padded.
fn fold(window: WindowDim, pad: PadDim, extent: usize) -> Option<WindowDim> {
    // The window's own padding would uncover what the pad cuts off.
    let uncovers = (pad.low < 0 && window.padding_low > 0) || (pad.high < 0 && window.padding_high > 0);
    // Any distance between elements describes a single one, and this one leaves a single tap.
    let is_single = extent == 1 && window.window_dilation == 1;
    (window.base_dilation == 1 && !uncovers).then_some(WindowDim {
        padding_low: window.padding_low.checked_add(pad.low)?,
        padding_high: window.padding_high.checked_add(pad.high)?,
        base_dilation: if is_single { window.size } else { pad.interior.checked_add(1)? },
        ..window
    })
}

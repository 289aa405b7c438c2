//! Finds the nodes that a kernel's effects depend on.

use crate::ir::{Function, NodeId, Op, Ordered};

/// For each node, whether it must be written out. Control flow always is.
pub(crate) fn find(function: &Function) -> Vec<bool> {
    let ids = (0..function.nodes.len() as u32).map(NodeId);
    let mut pending: Vec<NodeId> = ids.filter(|&id| function[id].op.has_effect()).collect();
    let mut live = vec![false; function.nodes.len()];
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut live[id.0 as usize], true) {
            continue;
        }
        pending.extend(&function[id].operands);
        match &function[id].op {
            Op::Ordered(Ordered::Branch { arms, .. }) => {
                pending.extend(arms.iter().flat_map(|&arm| &function[arm].yields))
            }
            Op::Ordered(Ordered::Loop { body, .. }) => pending.extend(&function[*body].yields),
            _ => {}
        }
    }
    live
}

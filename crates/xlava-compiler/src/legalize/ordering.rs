//! Cuts the operations in which order matters into dispatches: scatters, sorts, scans and very large windows.
//!
//! What plain HLO cannot say becomes an [`Intrinsic`].

use xlava_hlo::{ComputationId, Instruction, Module, Op};
use xlava_target::Target;

use super::{scatter, sort, windows};
use crate::Error;
use crate::analysis::Intrinsic;

/// Runs after [`split_reduction`](super::split_reduction), which widens narrow sums and takes out initial values that are not
/// neutral.
pub(crate) fn run(module: &mut Module, target: &Target) -> Result<(), Error> {
    let is_ordered = |it: &Instruction| matches!(it.op, Op::Scatter { .. } | Op::Sort { .. } | Op::ReduceWindow { .. });
    for id in module.post_order() {
        if !module[id].instructions().iter().any(is_ordered) {
            continue;
        }
        let mut prefixes = sort::prefixes_in_use(&module[id]).into_iter();
        module.rewrite(id, |b, it, operands| {
            let results = match &it.op {
                Op::Scatter { dims, combiner } => scatter::rewrite(target, dims, *combiner, operands)?,
                Op::Sort { dimension, comparator, .. } => {
                    sort::rewrite(target, *dimension, *comparator, operands, prefixes.next()?)
                }
                Op::ReduceWindow { window, reducer } => windows::rewrite(target, window, *reducer, operands)?,
                _ => return None,
            };
            Some(if it.shape.is_tuple() { b.tuple(&results) } else { results[0] })
        })?;
    }
    // Fusion sees through an intrinsic's results only if the tuples that stand for variadic results are gone.
    let has_effect = module.side_effects();
    module.post_order().into_iter().try_for_each(|id| forward_elements(module, id, &has_effect))
}

/// The emitters trust an intrinsic's shapes, so only the compiler may make one.
pub(crate) fn refuse_intrinsics(module: &Module) -> Result<(), Error> {
    let is_reserved =
        |it: &&Instruction| matches!(&it.op, Op::CustomCall(call) if call.target.starts_with(Intrinsic::PREFIX));
    match module.computations().iter().flat_map(|body| body.instructions()).find(is_reserved) {
        Some(it) => {
            Err(Error::unsupported(it, format!("the targets that begin with `{}` are reserved", Intrinsic::PREFIX)))
        }
        None => Ok(()),
    }
}

/// Replaces each element of a `tuple` instruction by the operand that it is.
fn forward_elements(module: &mut Module, id: ComputationId, has_effect: impl Fn(&Op) -> bool) -> Result<(), Error> {
    let body = &module[id];
    let unpacks = |it: &Instruction| matches!(it.op, Op::GetTupleElement(_)) && body[it.operands[0]].op == Op::Tuple;
    if body.instructions().iter().any(unpacks) {
        module.rewrite(id, |_, it, operands| match it.op {
            Op::GetTupleElement(part) if operands[0].op() == Op::Tuple => Some(operands[0].operands()[part]),
            _ => None,
        })?;
        module[id].prune(|it| has_effect(&it.op));
    }
    Ok(())
}

//! Chooses algorithms for the ops that have kernels of their own, but need plain HLO around them: FFTs and top-k.

use xlava_hlo::{Module, Op};
use xlava_target::Target;

use super::{fft, top_k};
use crate::Error;

/// Tells whether anything was rewritten. If so, it leaves views of views and equal constants to be simplified.
pub(crate) fn run(module: &mut Module, target: &Target) -> Result<bool, Error> {
    let mut changed = false;
    for id in module.post_order() {
        if module[id].instructions().iter().any(|it| matches!(it.op, Op::Fft { .. } | Op::TopK { .. })) {
            changed = true;
            module.rewrite(id, |_, it, operands| match it.op {
                Op::Fft { kind, ref lengths } => Some(fft::rewrite(target, kind, lengths, operands[0], it.array())),
                Op::TopK { k, largest } => Some(top_k::rewrite(target, k, largest, operands[0])),
                _ => None,
            })?;
        }
    }
    Ok(changed)
}

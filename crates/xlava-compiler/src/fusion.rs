//! Groups instructions into fusions, each of which becomes one kernel.
//!
//! Every value is either stored, as the root of a fusion, or computed again by each fusion that needs it.
//! [`decide`] chooses by cost, and [`outline`] rewrites the computation to match.

mod cost;
mod decide;
mod outline;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;
use xlava_hlo::{Module, Op};
use xlava_target::Target;

/// Leaves only fusions, views, control flow and the runtime's own operations outside fusions.
///
/// Without `merge`, each operation gets a fusion to itself.
pub(crate) fn run(module: &mut Module, target: &Target, merge: bool) {
    let (mut pending, mut seen) = (vec![module.entry_id()], FxHashSet::default());
    module.set_entry(module.entry_id());
    let has_effect = module.side_effects();
    while let Some(id) = pending.pop() {
        let control =
            module[id].instructions().iter().filter(|it| matches!(it.op, Op::While { .. } | Op::Conditional { .. }));
        pending.extend(control.flat_map(|it| it.op.called()).filter(|&callee| seen.insert(callee)));
        let placements = decide::placements(module, id, target, merge);
        let body = std::mem::take(&mut module[id]);
        module[id] = outline::apply(module, &body, &placements);
        module[id].prune(|it| !matches!(it.op, Op::Fusion(_)) && has_effect(&it.op));
    }
    module.remove_dead_computations();
}

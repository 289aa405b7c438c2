//! Rewrites attention and its gradient as intrinsics that store no scores.
//!
//! A [`region`] is every array the size of the scores that follows, element by element, from a few shallow products.
//! If all that leaves it are sums along its rows or columns, each of those *sinks* becomes one kernel, which computes
//! the scores that it needs afresh. Nothing here knows the algebra of a gradient, so any that a framework derives will do.

mod key_ranges;
mod layout;
mod mask;
mod region;
mod rewrite;
mod sinks;
mod split_keys;
#[cfg(test)]
mod tests;

use rustc_hash::{FxHashMap, FxHashSet};
use xlava_hlo::{Computation, InstructionId, Module};
use xlava_target::Target;

use self::region::Region;
use self::rewrite::Rewriter;
use self::sinks::{Sink, SinkKind};
use crate::Error;
use crate::schedule::attention::{is_worthwhile, uses_matrices};

/// With fewer keys, the scores take little memory and most of a tile would be empty.
const FEWEST_KEYS: usize = 32;
const MOST_PRODUCTS: usize = 2;

/// Tells whether anything was rewritten. If so, it leaves dead code and views of views to be simplified.
pub(crate) fn run(module: &mut Module, target: &Target) -> Result<bool, Error> {
    let mut changed = false;
    for id in module.post_order() {
        let found = find(module, &module[id], target);
        if found.is_empty() {
            continue;
        }
        changed = true;
        let body = module[id].clone();
        let sinks =
            found.iter().flat_map(|(region, sinks)| sinks.iter().map(move |sink| (sink.id, (region, sinks, sink))));
        let sinks = FxHashMap::from_iter(sinks);
        // The rewrite visits each instruction in order. `new_ids` has what became of those that have been used so far.
        let (mut old_ids, mut new_ids) = (body.ids(), FxHashMap::default());
        module.rewrite(id, |b, it, operands| {
            new_ids.extend(it.operands.iter().copied().zip(operands.iter().map(|operand| operand.id())));
            let &(region, all, sink) = sinks.get(&old_ids.next()?)?;
            let avoids_matrices =
                sink.kind != SinkKind::SoftmaxProduct && would_mix_instructions(&body, target, region, all);
            Some(Rewriter { b, body: &body, new_ids: &new_ids, target, region, sink, avoids_matrices }.result())
        })?;
    }
    Ok(changed)
}

fn find(module: &Module, body: &Computation, target: &Target) -> Vec<(Region, Vec<Sink>)> {
    let mut found = Vec::new();
    let (users, mut taken) = (body.users(), FxHashSet::<InstructionId>::default());
    for seed in region::seeds(body) {
        let Some(region) = Region::grow(body, &users, seed) else { continue };
        let Some(sinks) = sinks::find(module, body, &users, &region) else { continue };
        let is_free = region.members().chain(sinks.iter().map(|sink| sink.id)).all(|id| !taken.contains(&id));
        if is_free && pays(body, target, &region, &sinks) {
            taken.extend(region.members().chain(sinks.iter().map(|sink| sink.id)));
            found.push((region, sinks));
        }
    }
    found
}

/// Whether only some of the kernels that share a softmax's statistics could use cooperative matrices. Those round a
/// product differently, so the highest score would no longer cancel against the maximum.
fn would_mix_instructions(body: &Computation, target: &Target, region: &Region, sinks: &[Sink]) -> bool {
    let sharing = sinks.iter().filter(|sink| sink.kind != SinkKind::SoftmaxProduct);
    let choices =
        Vec::from_iter(sharing.map(|it| uses_matrices(target, &it.factor_types(body, region), it.size(body, region))));
    choices.contains(&true) && choices.contains(&false)
}

fn pays(body: &Computation, target: &Target, region: &Region, sinks: &[Sink]) -> bool {
    let has_product = sinks.iter().any(|sink| sink.values.is_some());
    has_product
        && sinks.iter().all(|sink| {
            let size = sink.size(body, region);
            // A gradient computes its scores several times, which is only worth it if they outweigh their factors.
            let outweighs = size.queries * size.keys > (size.queries + size.keys) * size.depth;
            let is_large = if sink.kind.is_softmax() { size.keys >= FEWEST_KEYS } else { outweighs };
            is_large && size.products <= MOST_PRODUCTS && is_worthwhile(target, size)
        })
}

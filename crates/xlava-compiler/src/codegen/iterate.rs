//! The emitter for a batch of loops. Each invocation keeps one member's state in its registers.

use xlava_hlo::{ComputationId, Module};
use xlava_kernel::{Element, Kernel, Threads, Type};
use xlava_shape::ElementType;
use xlava_target::Target;

use super::elemental::Elemental;
use super::walk::distribute;
use crate::schedule::iterate::IteratePlan;

/// Builds one trip to count its loops, since some ops are loops themselves: a remainder, or an emulated division.
pub(crate) fn inner_iterations(module: &Module, trip: ComputationId, target: &Target) -> Option<u64> {
    let k = Kernel::new(target);
    let alone = Threads { count: 1, in_subgroups: false };
    k.launch(1, alone, |_, _| Elemental::new(&k, module, &module[trip]).write(&[Vec::new()]));
    Some(k.finish().ok()?.iterations)
}

pub(super) fn emit(elemental: &Elemental, plan: &IteratePlan) {
    let (k, root, step) = (elemental.k, elemental.root(), plan.step);
    let carried = root.shape.arrays().count() - 1;
    distribute(k, plan.distribution, |member| {
        let at = member.delinearize(elemental.dims());
        let mut state = Vec::from_iter(root.operands.iter().map(|&operand| elemental.get(operand, &at)));
        let fixed = state.split_off(carried);
        // The last test's result goes along with the state.
        state.push(Element::zero(k, ElementType::Pred));

        let start = (state, k.constant(Type::U32, 0));
        let (end, _) = k.repeat_while(step.length as u64, start, |(state, trips)| {
            let next = elemental.call(step.function, state[..carried].iter().chain(&fixed).copied());
            let trips = trips + 1;
            let again = next[carried].value() & trips.lt(step.length);
            ((next, trips), again)
        });
        elemental.store(&member, &[end]);
    });
}

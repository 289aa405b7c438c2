//! The emitter for a selection. In each round, a team finds the first of its row's candidates that comes after the last
//! round's winner. No two candidates tie, since their positions differ.

use xlava_kernel::{Element, Index, Value};
use xlava_shape::ElementType;

use super::elemental::{Elemental, Parts};
use super::lanes::Team;
use super::walk::Walk;
use crate::analysis::dims;
use crate::schedule::top_k::SelectPlan;

/// The candidates that are written out in the body of a loop over memory.
const UNROLL: usize = 4;

pub(super) fn emit<'k>(elemental: &Elemental<'k>, plan: &SelectPlan) {
    let (k, body, SelectPlan { step, threads, lanes, .. }) = (elemental.k, elemental.body, plan);
    let &[keys, positions, values] = &elemental.root().operands[..] else { unreachable!("a selection has 3 operands") };
    let &[rows, candidates] = dims(&body[keys].shape) else { unreachable!("a selection works on matrices") };
    let length = dims(&body[values].shape)[1];
    let team = Team { lanes: *lanes, spacing: 1, threads: threads.count };
    let walk = Walk { extent: candidates, width: 1, lanes: team.lanes, unroll: UNROLL, in_order: false };

    let is_before = |a: &Parts<'k>, b: &Parts<'k>| -> Value<'k> {
        elemental.call(step.function, [a[0], b[0], a[1], b[1]])[0].value()
    };
    let [key_type, position_type] = [keys, positions].map(|id| body[id].array().element_type());
    let greatest = |ty: ElementType| (1 << (ty.bit_width() - 1)) - 1;
    let record =
        |key, position| vec![Element::constant(k, key_type, key), Element::constant(k, position_type, position)];
    let before_all = record(greatest(key_type), greatest(position_type) + 1);
    let after_all = record(greatest(key_type) + 1, greatest(position_type));

    let teams = threads.count / team.lanes;
    k.launch(rows.div_ceil(teams), *threads, |workgroup, thread| {
        let (own_row, lane) = (workgroup * teams + &thread / team.lanes, &thread % team.lanes);
        let row = own_row.within(rows);
        // A lane that runs past the end repeats a candidate, which does no harm.
        let load =
            |column: &Index| [keys, positions].map(|id| elemental.get(id, &[row.clone(), column.clone()])).to_vec();
        let own = (0..walk.steps()).map(|step| load(&walk.run(k, &step.into(), &lane).positions[0]));
        let registers = plan.in_registers.then(|| Vec::from_iter(own));

        k.fold(step.length, before_all, |round, previous| {
            let consider = |best: Parts<'k>, candidate: Parts<'k>| {
                (is_before(&previous, &candidate) & is_before(&candidate, &best)).select(candidate, best)
            };
            let best = match registers {
                Some(registers) => registers.into_iter().fold(after_all, consider),
                None => walk.fold(k, &lane, after_all, |best, run| consider(best, load(&run.positions[0]))),
            };
            let winner = team.all_reduce(k, &thread, best, true, |a, b| is_before(&a, &b).select(a, b));
            k.when(k.same(&lane, 0) & k.below(&own_row, rows), || {
                let value = elemental.get(values, &[row.clone(), winner[1].value().to_index(0, length as i64 - 1)]);
                elemental.store(&(&row * step.length + round), &[vec![value, winner[1]]]);
            });
            if team.lanes > k.subgroup_size() {
                k.barrier();
            }
            winner
        });
    });
}

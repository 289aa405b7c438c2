//! Kernels in which no invocation needs another: whole results, and updates in place.

use xlava_kernel::{Index, Kernel};

use super::elemental::Elemental;
use super::walk::{Block, Walk};
use crate::analysis::{Point, count, dims, update_origin};
use crate::schedule::loops::{Extent, LoopPlan, Order};

pub(super) fn emit(elemental: &Elemental, plan: &LoopPlan) {
    let space = dims(&elemental.body[plan.extent.source(elemental.body)].shape);
    for_each_vector(elemental.k, plan, count(space), |first, offsets| {
        let points = Vec::from_iter(offsets.iter().map(|offset| (&first + offset).delinearize(space)));
        match plan.extent {
            Extent::Whole => elemental.write(&points),
            Extent::Update => write_update(elemental, &points),
        }
    });
}

/// Stores the update of a dynamic-update-slice at some neighbouring `points` of the update.
fn write_update(elemental: &Elemental, points: &[Point]) {
    let root = elemental.root();
    let origin = update_origin(elemental.body, root, &mut |operand, at, max| elemental.start(operand, at, max));
    let first = Vec::from_iter(points[0].iter().zip(origin).map(|(offset, origin)| origin + offset));
    let vector = Vec::from_iter(points.iter().map(|at| elemental.parts(root.operands[1], at)));
    elemental.store(&Index::linearize(&first, elemental.dims()), &vector);
}

/// Calls `visit` with a base and some consecutive offsets, until all of `0..extent` is covered.
fn for_each_vector(k: &Kernel, plan: &LoopPlan, extent: usize, visit: impl Fn(Index, &[Index])) {
    let LoopPlan { threads, vector, .. } = *plan;
    let Order::Lines { length, unroll, steps_per_workgroup } = plan.order else {
        let walk = Walk { extent, width: vector, lanes: threads.count, unroll: 1, in_order: false };
        return k.launch(walk.steps(), threads, |workgroup, thread| {
            let run = walk.run(k, &workgroup, &thread);
            k.when(run.counts, || visit(0.into(), &run.positions));
        });
    };

    let block_size = threads.count * vector * unroll;
    let grid = [extent / length, length.div_ceil(block_size)];
    let blocks = count(&grid);
    let workgroups = blocks.div_ceil(steps_per_workgroup);
    let steps = blocks.div_ceil(workgroups);
    k.launch(workgroups, threads, |workgroup, lane| {
        let first = workgroup * steps;
        let own_steps = (Index::from(blocks) - &first).clamp(0, steps as i64);
        k.repeat(own_steps, |step| {
            let place = (&first + step).within(blocks).delinearize(&grid);
            let block = Block::new(&place[1], block_size, length, vector);
            for turn in 0..unroll {
                let run = block.run(k, (&lane + turn * threads.count) * vector, vector);
                k.when(run.counts, || visit(&place[0] * length, &run.positions));
            }
        });
    });
}

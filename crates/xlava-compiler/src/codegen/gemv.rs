//! Products of a few rows with a large matrix. The matrix goes straight from memory to registers, in the widest loads
//! that its layout allows, and each of its elements serves every row.

use xlava_kernel::{Element, Index, Threads};

use super::elemental::Elemental;
use super::gemm::loader::Operand;
use super::gemm::mma::{Accumulators, outer_product};
use super::gemm::output::Output;
use super::lanes::Team;
use super::summation::Sums;
use super::walk::Walk;
use crate::analysis::{Axis, Gemm, count};
use crate::schedule::gemv::{BLOCK_TERMS, GemvPlan};

pub(super) fn emit<'k>(elemental: &Elemental<'k>, plan: &GemvPlan) {
    let gemm = Gemm::find(elemental.body).expect("the plan is for a product");
    let gemm = if plan.transposed { gemm.transposed() } else { gemm };
    let k = elemental.k;
    let along_n = Walk { extent: gemm.n, width: plan.columns, lanes: plan.column_lanes, unroll: 1, in_order: false };
    let (steps, terms_per_step) = (gemm.k.div_ceil(plan.k_vector * plan.k_lanes), plan.k_vector * plan.k_lanes);
    let blocks = steps.div_ceil(BLOCK_TERMS / plan.k_vector);
    let block_terms = if blocks == 1 { gemm.k } else { steps.div_ceil(blocks) * terms_per_step };
    let along_block =
        Walk { extent: block_terms, width: plan.k_vector, lanes: plan.k_lanes, unroll: plan.unroll, in_order: false };
    // Workgroups that read the same part of the matrix are neighbours.
    let grid = [gemm.batch, along_n.steps(), gemm.m.div_ceil(plan.rows)];

    k.launch(count(&grid), Threads { count: plan.threads(), in_subgroups: true }, |workgroup, thread| {
        let place = workgroup.delinearize(&grid);
        let (k_lane, column_lane) = match plan.contiguous {
            Axis::K => (&thread % plan.k_lanes, &thread / plan.k_lanes),
            Axis::Free => (&thread / plan.column_lanes, &thread % plan.column_lanes),
        };
        let batch = &place[0];
        let rows = Vec::from_iter((0..plan.rows).map(|row| &place[2] * plan.rows + row));
        let columns = along_n.run(k, &place[1], &column_lane);
        let lhs = Operand { elemental, matrix: gemm.lhs(batch), element: gemm.accumulator };
        let rhs = Operand { elemental, matrix: gemm.rhs(batch), element: gemm.accumulator };

        let add_term = |acc: Accumulators<Element<'k>>, term: Index| {
            let left = Vec::from_iter(rows.iter().map(|row| lhs.factor(&row.within(gemm.m), &term)));
            let right = Vec::from_iter(columns.positions.iter().map(|column| rhs.factor(column, &term)));
            outer_product(acc, &left, &right, Element::mul_add)
        };
        let add_block = |acc: Accumulators<Element<'k>>, block: &Index| {
            along_block.fold(k, &k_lane, acc, |acc, run| {
                let (number, runs) =
                    ((block * block_terms + &run.positions[0]) / plan.k_vector, gemm.k / plan.k_vector);
                let terms = (0..plan.k_vector).map(|offset| number.within(runs) * plan.k_vector + offset);
                k.branch(run.counts & k.below(&number, runs), || terms.fold(acc.clone(), add_term), || acc.clone())
            })
        };
        let zeros = vec![vec![lhs.zero(); plan.columns]; plan.rows];
        let is_compensated = blocks > 1 && gemm.reduction.is_float_sum(elemental.module, elemental.body);
        let sums = k
            .fold(blocks, Sums::new(zeros, is_compensated), |block, sums| sums.add_block(|acc| add_block(acc, &block)));
        let partial = sums.totals();

        let team = Team { lanes: plan.k_lanes, spacing: plan.k_spacing(), threads: plan.threads() };
        let totals = team.all_reduce(k, &thread, partial.concat(), true, |earlier, later| {
            earlier.into_iter().zip(later).map(|(a, b)| a + b).collect()
        });
        let output = Output { elemental, gemm: &gemm, batch };
        k.when(columns.counts & k.same(&k_lane, 0), || {
            for (row, results) in rows.iter().zip(totals.chunks(plan.columns)) {
                output.write(row, &columns.positions[0], results);
            }
        });
    });
}

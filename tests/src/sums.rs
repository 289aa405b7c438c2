//! Long sums of like terms, whose roundings all lean the same way, against the product that they should equal.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_hlo::Module;
use xlava_shape::Literal;

use crate::device::{self, Variant};
use crate::trial;

const TERM: f32 = 0.1;

/// A program that sums copies of the scalar `term`.
struct Case {
    name: &'static str,
    instructions: &'static str,
    /// How many there are in the result's element at a position.
    terms: fn(usize) -> usize,
    /// The error allowed, in roundings of f32: the length of a block, for what is summed in blocks.
    roundings: f64,
}

const CASES: &[Case] = &[
    Case {
        name: "whole",
        instructions: "x = f32[300001] broadcast(term), dimensions={}  y = reduce(x, zero), dimensions={0}, to_apply=sum",
        terms: |_| 300_001,
        roundings: 32.0,
    },
    Case {
        name: "columns",
        instructions: "x = f32[1000,7,40] broadcast(term), dimensions={}
                       y = reduce(x, zero), dimensions={0,1}, to_apply=sum",
        terms: |_| 7000,
        roundings: 32.0,
    },
    Case {
        name: "window",
        instructions: "x = f32[4010] broadcast(term), dimensions={}
                       y = reduce-window(x, zero), window={size=4000}, to_apply=sum",
        terms: |_| 4000,
        roundings: 32.0,
    },
    Case {
        name: "scan",
        instructions: "x = f32[100000] broadcast(term), dimensions={}
                       y = reduce-window(x, zero), window={size=100000 pad=99999_0}, to_apply=sum",
        terms: |position| position + 1,
        roundings: 32.0,
    },
    Case {
        name: "scan_of_columns",
        instructions: "x = f32[3000,64] broadcast(term), dimensions={}
                       y = reduce-window(x, zero), window={size=3000x1 pad=0_2999x0_0}, to_apply=sum",
        terms: |position| 3000 - position / 64,
        roundings: 32.0,
    },
    Case {
        name: "matrix_vector",
        instructions: "x = f32[5,60000] broadcast(term), dimensions={}  v = f32[60000] broadcast(one), dimensions={}
                       y = dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        terms: |_| 60_000,
        roundings: 32.0,
    },
    Case {
        name: "deep_product",
        instructions:
            "x = f32[16,20000] broadcast(term), dimensions={}  w = f32[20000,16] broadcast(one), dimensions={}
                       y = dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        terms: |_| 20_000,
        roundings: 64.0,
    },
    Case {
        name: "scatter",
        instructions: "x = f32[2] broadcast(zero), dimensions={}  updates = f32[2000,2] broadcast(term), dimensions={}
                       i = s32[2000,2] iota(), iota_dimension=1
                       y = scatter(x, i, updates), inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
                         index_vector_dim=2, to_apply=sum",
        terms: |_| 2000,
        roundings: 2.0,
    },
    Case {
        name: "scatter_in_a_tree",
        instructions: "x = f32[3] broadcast(zero), dimensions={}  updates = f32[12001,3] broadcast(term), dimensions={}
                       i = s32[12001,3] iota(), iota_dimension=1
                       y = scatter(x, i, updates), inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
                         index_vector_dim=2, to_apply=sum",
        terms: |_| 12_001,
        roundings: 2.0,
    },
];

pub(crate) fn trials() -> Vec<Trial> {
    let in_each_variant = |case: &'static Case| {
        Variant::ALL
            .map(|variant| trial(format!("sums::{}::{}", case.name, variant.name()), move || check(case, variant)))
    };
    CASES.iter().flat_map(in_each_variant).collect()
}

fn check(case: &Case, variant: Variant) -> Result<()> {
    let module = Module::parse(&format!(
        "sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }}
         ENTRY main {{ term = f32[] parameter(0)  zero = f32[] constant(0)  one = f32[] constant(1)  {} }}",
        case.instructions
    ))?;
    let program = compile(&module, &variant.target()?, &Options::default())?;
    let run = |term: f32| anyhow::Ok(device::run(Ok(program.clone()), &[Literal::scalar(term).into()])?.remove(0));
    let (sums, infinities) = (run(TERM)?, run(f32::INFINITY)?);
    for position in 0..sums.shape().element_count() {
        let expected = f64::from(TERM) * (case.terms)(position) as f64;
        let roundings = (sums.to_f64(position) / expected - 1.0).abs() / f64::from(f32::EPSILON / 2.0);
        ensure!(roundings <= case.roundings, "element {position} is {roundings:.1} roundings out");
        ensure!(infinities.to_f64(position) == f64::INFINITY, "element {position} of a sum of infinities is not one");
    }
    Ok(())
}

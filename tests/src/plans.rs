//! Every plan that the tuner may choose gives the interpreter's results, at sizes that reach full and ragged tiles.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile_choosing, optimize};
use xlava_eval::{Tolerance, Value, compare, evaluate};
use xlava_hlo::{Module, Op};
use xlava_target::Target;

use crate::device::{self, Variant};
use crate::inputs::Inputs;
use crate::{programs, trial};

/// Programs, and what some of their plans must say with the GPU schedules.
const CASES: [(&str, &[&str]); 9] = [
    ("dot/large_tiles", &["tile=128x128x16 stages=1", "tile=64x64x16 stages=2", "tile=32x32x16"]),
    ("dot/large_tiles_f16", &["tile=128x128"]),
    ("dot/large_tiles_s8", &["tile=128x128"]),
    ("dot/few_rows", &["vectors_along=n", "vectors_along=k"]),
    ("attention/gradient_by_hand", &["tile=64x", "tile=16x"]),
    ("attention/sliding_window", &["tile=64x32", "tile=32x64", "tile=16x64"]),
    ("reduce/softmax", &["row-reduce"]),
    ("reduce/columns", &["column-reduce"]),
    ("elementwise/whole_vectors", &["loop vector=1", "loop vector=4"]),
];

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (name, expected) in CASES {
        trials.push(trial(format!("plans::{name}::gpu"), move || check(name, Variant::Gpu.target()?, expected)));
    }
    trials.push(trial("plans::dot/large_tiles::software", || {
        check("dot/large_tiles", Variant::Software.target()?, &["registers=6x1", "registers=6x4"])
    }));
    // Whether the device's own target has chains depends on the CPU.
    for (name, serializes_sums) in [("chains", true), ("whole_sums", false)] {
        trials.push(trial(format!("plans::dot/narrow_factors::{name}"), move || {
            let mut target = Variant::Software.target()?;
            target.tuning.serializes_sums = serializes_sums;
            // Only a plan that has no broadcasts is unrolled so far.
            target.tuning.cheap_uniform_loads = true;
            check("dot/narrow_factors", target, if serializes_sums { &["chain=4"] } else { &["unroll=16"] })
        }));
    }
    trials.push(trial("plans::dot/packed::software", packed_operands));
    for name in ["dot/narrow_factors", "attention/decode"] {
        trials.push(trial(format!("plans::{name}::staged_as_stored"), move || {
            let mut target = Variant::Gpu.target()?;
            target.tuning.transposing_matrix_loads = true;
            let (module, arguments) = load(name)?;
            device::check(&module, &arguments, &target, &Options::default(), Tolerance::usual_for)
        }));
    }
    trials
}

fn load(name: &str) -> Result<(Module, Vec<Value>)> {
    let module = Module::parse(&std::fs::read_to_string(programs::path(&format!("{name}.hlo")))?)?;
    let arguments = Inputs::Ordinary.arguments(&module, &mut fastrand::Rng::with_seed(0));
    Ok((module, arguments))
}

fn packed_operands() -> Result<()> {
    let mut target = Variant::Software.target()?;
    // Any product is then large enough.
    target.tuning.dispatch_cost = 0;
    let (module, arguments) = load("dot/packed")?;
    let fused = optimize(&module, &target, &Options::default())?;
    let copies = fused.entry().instructions().iter().filter(|it| it.op == Op::OptBarrier).count();
    ensure!(copies == 7, "{copies} operands were copied:\n{fused}");
    device::check(&module, &arguments, &target, &Options::default(), Tolerance::usual_for)
}

/// Runs the program with each fusion's first plan, then with each one's second, and so on.
fn check(name: &str, mut target: Target, wanted: &[&str]) -> Result<()> {
    // Any fusion is then worth tuning.
    target.tuning.dispatch_cost = 0;
    let (module, arguments) = load(name)?;
    let expected = evaluate(&module, &arguments)?.into_leaves();

    let mut tried = BTreeSet::new();
    for position in 0.. {
        let mut chosen = Vec::new();
        let program = compile_choosing(&module, &target, &Options::default(), |candidates| {
            chosen.extend(candidates.plans.get(position).cloned());
            if position < candidates.plans.len() { position } else { 0 }
        });
        if chosen.is_empty() {
            break;
        }
        let results = device::run(program, &arguments).with_context(|| format!("{chosen:#?}"))?;
        for (actual, expected) in results.iter().zip(&expected) {
            compare(actual, expected, Tolerance::usual_for(expected)).with_context(|| format!("{chosen:#?}"))?;
        }
        tried.extend(chosen);
    }

    ensure!(!tried.is_empty(), "no fusion had a choice of plans");
    for words in wanted {
        ensure!(tried.iter().any(|plan| plan.contains(words)), "no plan has `{words}`: {tried:#?}");
    }
    Ok(())
}

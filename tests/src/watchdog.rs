//! No submission holds more work than the device's watchdog allows, and splitting changes no result.

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile, optimize};
use xlava_executor::{Device, DeviceOptions, Executor};
use xlava_hlo::Module;
use xlava_program::{Program, Sequence, ThunkKind};
use xlava_target::Target;

use crate::device::{self, Variant};
use crate::inputs::Inputs;
use crate::programs;

/// A product, a reduction, a transpose, a scatter, a sort, and a loop with an update in place.
const EMITTERS: &str = "
    HloModule emitters
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
    more {
      state = (s32[], f32[160,160]) parameter(0)
      trip = s32[] get-tuple-element(state), index=0
      trips = s32[] constant(3)
      ROOT more = pred[] compare(trip, trips), direction=LT
    }
    step {
      state = (s32[], f32[160,160]) parameter(0)
      trip = s32[] get-tuple-element(state), index=0
      x = f32[160,160] get-tuple-element(state), index=1
      one = s32[] constant(1)
      next = s32[] add(trip, one)
      y = f32[160,160] add(x, x)
      ROOT result = (s32[], f32[160,160]) tuple(next, y)
    }
    ENTRY main {
      x = f32[160,160] parameter(0)
      rows = s32[160] parameter(1)
      zero = f32[] constant(0)
      product = f32[160,160] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      sums = f32[160] reduce(x, zero), dimensions={1}, to_apply=add
      turned = f32[160,160] transpose(x), dimensions={1,0}
      scattered = f32[160,160] scatter(product, rows, x), update_window_dims={1}, inserted_window_dims={0},
        scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add
      sorted = f32[160,160] sort(x), dimensions={1}, to_apply=less
      start = s32[] constant(0)
      state = (s32[], f32[160,160]) tuple(start, turned)
      looped = (s32[], f32[160,160]) while(state), condition=more, body=step
      doubled = f32[160,160] get-tuple-element(looped), index=1
      ROOT result = tuple(sums, scattered, sorted, doubled)
    }";

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = vec![
        crate::trial("watchdog::a_tiny_budget_gives_the_same_bits", a_tiny_budget_gives_the_same_bits),
        crate::trial("watchdog::f64_weighs_more_on_a_gpu", f64_weighs_more_on_a_gpu),
        crate::trial("watchdog::a_long_scatter_is_cut_on_a_gpu", a_long_scatter_is_cut_on_a_gpu),
    ];
    for name in ["gradient", "sliding_window"] {
        trials.push(crate::trial(format!("watchdog::attention_in_ranges_of_keys::{name}"), move || in_ranges(name)));
    }
    trials
}

fn a_tiny_budget_gives_the_same_bits() -> Result<()> {
    let module = Module::parse(EMITTERS)?;
    let arguments = Inputs::Ordinary.arguments(&module, &mut fastrand::Rng::with_seed(0));
    let mut target = Variant::Gpu.target()?;
    // Grids then spill onto all three axes.
    target.limits.workgroup_count = [4, 3, 65_535];
    let program = compile(&module, &target, &Options::default())?;
    let workgroups: u64 = kernels(&program.body).map(|(groups, _)| groups).sum();
    let whole = device::run(Ok(program.clone()), &arguments)?;

    let executor = Executor::new(Device::open(&DeviceOptions::default().guards(true).work_per_submission(1))?);
    let split = device::run_loaded(&executor, &executor.load(program)?, &arguments)?;
    ensure!(split == whole, "the results differ");
    // It ran twice.
    let submissions = executor.device().submissions();
    ensure!(workgroups > 100 && submissions >= 2 * workgroups, "{workgroups} workgroups in {submissions} submissions");
    Ok(())
}

/// The workgroups and work of each kernel outside loops.
fn kernels(sequence: &Sequence) -> impl Iterator<Item = (u64, u64)> {
    sequence.levels.iter().flatten().filter_map(|thunk| match thunk.kind {
        ThunkKind::Kernel { workgroups, work, .. } => Some((workgroups.into_iter().map(u64::from).product(), work)),
        _ => None,
    })
}

fn compile_for(target: &str, text: &str) -> Result<Program> {
    Ok(compile(&Module::parse(text)?, &Target::named(target).context("no such target")?, &Options::default())?)
}

fn work(program: &Program) -> u64 {
    kernels(&program.body).map(|(_, work)| work).sum()
}

fn f64_weighs_more_on_a_gpu() -> Result<()> {
    let product = |ty: &str| {
        let text = format!(
            "HloModule product ENTRY main {{ x = {ty}[1024,1024] parameter(0)
               ROOT y = {ty}[1024,1024] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}} }}"
        );
        compile_for("nvidia", &text).map(|program| work(&program))
    };
    let (single, double) = (product("f32")?, product("f64")?);
    ensure!(single >= 1 << 30 && double >= 32 << 30, "the work is {single} in f32 and {double} in f64");
    Ok(())
}

/// All the indices may be equal, and products of floats must then be formed one after another.
fn a_long_scatter_is_cut_on_a_gpu() -> Result<()> {
    let scatter = |updates: u64| {
        let text = format!(
            "HloModule scatter
             multiply {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] multiply(a, b) }}
             ENTRY main {{ bins = f32[1000] parameter(0)  at = s32[{updates}] parameter(1)  x = f32[{updates}] parameter(2)
               ROOT y = f32[1000] scatter(bins, at, x), update_window_dims={{}}, inserted_window_dims={{0}},
                 scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply=multiply }}"
        );
        compile_for("nvidia", &text)
    };
    let loops = |program: &Program| {
        program.body.levels.iter().flatten().any(|thunk| matches!(thunk.kind, ThunkKind::While { .. }))
    };
    let (short, long) = (scatter(100_000)?, scatter(10_000_000)?);
    ensure!(!loops(&short) && loops(&long), "only the long one should be a loop over chunks");
    ensure!(work(&short) < 100_000 * 100_000, "each invocation is counted as if it walked every update");
    Ok(())
}

/// Runs a program of `programs/attention` on a device whose workgroups may go through 64 keys only.
fn in_ranges(name: &str) -> Result<()> {
    let file = programs::path(&format!("attention/{name}.hlo"));
    let mut target = Variant::Gpu.target()?;
    // Nothing is then gained by cutting the keys into parts.
    target.tuning.parallelism = 1;
    let module = Module::parse(&std::fs::read_to_string(&file)?)?;
    let calls = |target: &Target| {
        let fused = optimize(&module, target, &Options::default())?.to_string();
        anyhow::Ok(fused.matches("custom_call_target=\"xlava.attention").count())
    };
    let whole = calls(&target)?;
    target.tuning.serial_steps = Some(64);
    let cut = calls(&target)?;
    ensure!(whole > 0 && cut >= 2 * whole, "{whole} kernels became {cut}");
    programs::run(&file, |_| Ok(target.clone()))
}

//! What is counted. Each count stands in for a time that only a GPU could measure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::Better::{Higher, Lower};
use super::compiled::{Compiled, Compiler};
use super::machine_code::{MachineCode, bytes_stored, is_fma, is_matrix, multiply_adds};
use super::mesa::Chip::{self, Ampere, AppleM1, Rdna3, Rdna4};
use crate::process::in_parallel;

/// Written by `xtask/gpu/programs.py`.
const PROGRAMS: &str = "xtask/gpu/programs";

#[derive(Clone, Copy)]
pub(super) enum Better {
    Higher,
    Lower,
}

pub(super) struct Count {
    pub(super) label: String,
    pub(super) better: Better,
    /// To one decimal place, as the table holds it.
    pub(super) value: f64,
}

/// The chip, what is counted, which way is better, the programs that it takes, and how to count.
type Row = (Chip, &'static str, Better, &'static [&'static str], fn(&[&Compiled]) -> Result<f64>);

#[rustfmt::skip]
const ROWS: [Row; 21] = [
    (Ampere, "device-coherent loads in add and matmul", Lower, &["add", "matmul_f32"], coherent_loads),
    (Rdna3, "addresses that add fetches by vector loads", Lower, &["add"], addresses_from_vector_loads),
    (Rdna3, "% FMA in the loop of an f32 matmul", Higher, &["matmul_f32"], fma_share),
    (Rdna3, "% matrix instructions, f16 matmul", Higher, &["matmul_f16"], matrix_share),
    (Rdna4, "% matrix instructions, f16 matmul", Higher, &["matmul_f16"], matrix_share),
    (Rdna4, "% matrix instructions, bf16 matmul", Higher, &["matmul_bf16"], matrix_share),
    (Rdna4, "% matrix instructions, bf16 convolution", Higher, &["conv_bf16"], matrix_share),
    (Rdna3, "% matrix instructions, f16 attention", Higher, &["attention_f16"], matrix_share),
    (Rdna4, "% matrix instructions, bf16 attention", Higher, &["attention_bf16"], matrix_share),
    (Rdna4, "registers, bf16 attention", Lower, &["attention_bf16"], registers),
    (AppleM1, "spills, f16 attention", Lower, &["attention_f16"], spills),
    (Rdna3, "workgroups for x @ W", Higher, &["matvec_bf16"], workgroups),
    (Rdna3, "instructions an int8 weight, f32 x @ W", Lower, &["int8_f32"], instructions_a_weight),
    (Rdna3, "instructions an int8 weight, f32 x @ W.T", Lower, &["int8_f32_transposed"], instructions_a_weight),
    (Rdna3, "instructions an int8 weight, bf16 x @ W", Lower, &["int8_bf16"], instructions_a_weight),
    (Rdna3, "instructions an int8 weight, bf16 x @ W.T", Lower, &["int8_bf16_transposed"], instructions_a_weight),
    (Rdna3, "instructions an element, f32 gelu", Lower, &["gelu_f32"], instructions_an_element::<4>),
    (Rdna3, "instructions an element, bf16 gelu", Lower, &["gelu_bf16"], instructions_an_element::<2>),
    (Rdna3, "instructions an element, f16 gelu", Lower, &["gelu_f16"], instructions_an_element::<2>),
    (Rdna3, "dispatches in a decode layer", Lower, &["decode_2", "decode_4"], dispatches_a_layer),
    (Rdna3, "growth of temporaries in attention's gradient, at 4 times the tokens", Lower,
        &["attention_gradient_2048", "attention_gradient_8192"], growth_of_temporaries),
];

pub(super) fn measure(compiler: &Compiler) -> Result<Vec<Count>> {
    let mut jobs = BTreeSet::new();
    for (chip, _, _, names, _) in ROWS {
        jobs.extend(names.iter().map(|&name| (name, chip)));
    }
    let source = |name: &str| Path::new(PROGRAMS).join(name).with_extension("mlir");
    let compiled = in_parallel(jobs.iter(), |_, &(name, chip)| compiler.compile(&source(name), chip))?;
    let compiled = BTreeMap::from_iter(jobs.into_iter().zip(compiled));
    eprintln!("The machine code is in {}", compiler.folder.display());

    let mut counts = Vec::new();
    for (chip, what, better, names, count) in ROWS {
        let label = format!("{chip:?}: {what}");
        let programs = Vec::from_iter(names.iter().map(|&name| &compiled[&(name, chip)]));
        let value = count(&programs).with_context(|| label.clone())?;
        counts.push(Count { label, better, value: (value * 10.0).round() / 10.0 });
    }
    Ok(counts)
}

/// NVK's loads bypass the nearest cache unless their memory is known to be read-only.
fn coherent_loads(programs: &[&Compiled]) -> Result<f64> {
    let words = programs.iter().flat_map(|program| program.code()).flat_map(str::split_whitespace);
    let loads = Vec::from_iter(words.filter(|word| word.starts_with("ld")));
    ensure!(!loads.is_empty(), "the machine code has no loads");
    Ok(loads.iter().filter(|load| load.starts_with("ld.global") && load.contains(".strong.gpu")).count() as f64)
}

/// An address that came by a vector load has to be moved to a scalar register.
fn addresses_from_vector_loads(programs: &[&Compiled]) -> Result<f64> {
    let kernels = machine_code(programs[0])?;
    let instructions = kernels.iter().flat_map(|kernel| &kernel.instructions);
    Ok(instructions.filter(|instruction| instruction.starts_with("v_readfirstlane")).count() as f64)
}

fn fma_share(programs: &[&Compiled]) -> Result<f64> {
    let hot = hot_code(programs[0], |instruction| is_fma(instruction).into())?;
    Ok(hot.map_or(0.0, |hot| hot.percentage()))
}

fn matrix_share(programs: &[&Compiled]) -> Result<f64> {
    let hot = hot_code(programs[0], |instruction| is_matrix(instruction).into())?;
    Ok(hot.map_or(0.0, |hot| hot.percentage()))
}

/// With one row of activations, each weight takes part in one multiply-add.
fn instructions_a_weight(programs: &[&Compiled]) -> Result<f64> {
    let hot = hot_code(programs[0], multiply_adds)?.context("no kernel has a multiply-add")?;
    Ok(hot.instructions as f64 / hot.work as f64)
}

fn instructions_an_element<const BYTES: usize>(programs: &[&Compiled]) -> Result<f64> {
    let hot = hot_code(programs[0], bytes_stored)?.context("no kernel stores anything")?;
    Ok((hot.instructions * BYTES) as f64 / hot.work as f64)
}

fn registers(programs: &[&Compiled]) -> Result<f64> {
    Ok(programs[0].most("VGPRs")? as f64)
}

fn spills(programs: &[&Compiled]) -> Result<f64> {
    Ok(programs[0].most("Spills")? as f64)
}

fn workgroups(programs: &[&Compiled]) -> Result<f64> {
    Ok(programs[0].dispatches().max().context("nothing is dispatched")?.into())
}

/// The second program has two layers more than the first.
fn dispatches_a_layer(programs: &[&Compiled]) -> Result<f64> {
    Ok((programs[1].dispatches().count() as f64 - programs[0].dispatches().count() as f64) / 2.0)
}

fn growth_of_temporaries(programs: &[&Compiled]) -> Result<f64> {
    Ok(programs[1].program.temporary_bytes() as f64 / programs[0].program.temporary_bytes().max(1) as f64)
}

/// A run of instructions, and how much of some work they do.
struct HotCode {
    work: usize,
    instructions: usize,
}

impl HotCode {
    fn percentage(&self) -> f64 {
        100.0 * self.work as f64 / self.instructions as f64
    }
}

/// The loop that does the most work, and of equals the innermost. If no loop does any, the kernel that does the most.
fn hot_code(program: &Compiled, work: fn(&str) -> usize) -> Result<Option<HotCode>> {
    let kernels = machine_code(program)?;
    let hottest = |runs: Vec<&[&str]>| {
        let measure = |run: &[&str]| HotCode { work: run.iter().copied().map(work).sum(), instructions: run.len() };
        let working = runs.into_iter().map(measure).filter(|code| code.work > 0);
        working.max_by_key(|code| (code.work, std::cmp::Reverse(code.instructions)))
    };
    let in_loops = hottest(kernels.iter().flat_map(MachineCode::loops).collect());
    Ok(in_loops.or_else(|| hottest(kernels.iter().map(|kernel| &kernel.instructions[..]).collect())))
}

fn machine_code(program: &Compiled) -> Result<Vec<MachineCode<'_>>> {
    let kernels = Vec::from_iter(program.code().map(MachineCode::parse));
    ensure!(kernels.iter().all(|kernel| !kernel.instructions.is_empty()), "the driver shows no machine code");
    Ok(kernels)
}

//! Kernels for MoltenVK, whose rewrites must leave the arithmetic as it was on any other driver.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_eval::Tolerance;
use xlava_hlo::Module;
use xlava_program::Program;

use crate::device::{self, Variant};
use crate::inputs::Inputs;

/// Without `NoContraction`, Mesa folds `rounded` to `x`. The sine of a huge angle takes the high words of products.
const PROGRAM: &str = "
    HloModule strict
    ENTRY main {
      x = f32[64] parameter(0)
      large = f32[] constant(12582912)
      shifter = f32[64] broadcast(large), dimensions={}
      shifted = f32[64] add(x, shifter)
      rounded = f32[64] subtract(shifted, shifter)
      angle = f32[64] multiply(x, shifter)
      sine = f32[64] sine(angle)
      ROOT result = tuple(rounded, sine)
    }";

// From the SPIR-V specification.
const HEADER_WORDS: usize = 5;
const LOAD: u32 = 61;
const STORE: u32 = 62;
const DECORATE: u32 = 71;
const F_ADD: u32 = 129;
const F_SUB: u32 = 131;
const F_MUL: u32 = 133;
const U_MUL_EXTENDED: u32 = 151;
const NO_CONTRACTION: u32 = 42;

pub(crate) fn trials() -> Vec<Trial> {
    vec![crate::trial("metal::kernels_are_rewritten_and_stay_strict_elsewhere", rewritten_and_strict)]
}

/// The opcode and operands of each instruction.
fn instructions(spirv: &[u32]) -> Vec<(u32, &[u32])> {
    let mut rest = &spirv[HEADER_WORDS..];
    let mut instructions = Vec::new();
    while let Some(&first) = rest.first() {
        let (own, later) = rest.split_at(first as usize >> 16);
        instructions.push((first & 0xffff, &own[1..]));
        rest = later;
    }
    instructions
}

fn suits_metal(program: &Program) -> bool {
    program.kernels.iter().all(|kernel| {
        let code = instructions(&kernel.spirv);
        code.windows(2).all(|pair| match pair[0] {
            (F_ADD | F_SUB | F_MUL, &[_, id, ..]) if code.contains(&(DECORATE, &[id, NO_CONTRACTION])) => false,
            (F_MUL, &[_, id, ..]) | (LOAD, &[_, id, _, _, _]) => pair[1].0 == STORE && pair[1].1[1] == id,
            _ => true,
        })
    })
}

fn rewritten_and_strict() -> Result<()> {
    let module = Module::parse(PROGRAM)?;
    let mut plain = Variant::Gpu.target()?;
    plain.quirks.translates_to_metal = false;
    let mut metal = plain.clone();
    metal.quirks.translates_to_metal = true;

    let mut loaded = compile(&module, &plain, &Options::default())?;
    ensure!(!suits_metal(&loaded), "other drivers need the decoration");
    loaded.adapt_to(&metal);
    ensure!(suits_metal(&loaded), "a program for another target is not adapted");

    let compiled = compile(&module, &metal, &Options::default())?;
    ensure!(suits_metal(&compiled), "a program for Metal is not adapted");
    let mut code = compiled.kernels.iter().flat_map(|kernel| instructions(&kernel.spirv));
    ensure!(code.any(|(opcode, _)| opcode == U_MUL_EXTENDED) != metal.features.int64, "an unoptimised product");
    ensure!(Program::from_bytes(&compiled.to_bytes())? == compiled, "a file forgets the rewrite");

    let arguments = Inputs::Ordinary.arguments(&module, &mut fastrand::Rng::with_seed(0));
    device::check(&module, &arguments, &metal, &Options::default(), Tolerance::usual_for)
}

//! What the benchmark's kernels take of an AMD chip.

use anyhow::Result;

use super::compiled::Compiler;
use super::mesa::Chip;
use crate::process::{files, in_parallel};

pub(super) fn report(compiler: &Compiler) -> Result<()> {
    let sources = files("xtask/bench/programs", "hlo")?;
    let programs = in_parallel(sources.iter(), |_, source| compiler.compile(source, Chip::Rdna2))?;
    println!("On RDNA2, the worst of each program's kernels:");
    println!("{:16}kernels  vector registers  scalar registers  shared bytes  waves on a SIMD", "");
    for (source, compiled) in sources.iter().zip(programs) {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        let kernels = compiled.program.kernels.len();
        let vector = compiled.most("VGPRs")?;
        let scalar = compiled.most("SGPRs")?;
        let shared = compiled.most("LDS size")?;
        let waves = compiled.least("Subgroups per SIMD")?;
        println!("{name:16}{kernels:7}{vector:18}{scalar:18}{shared:14}{waves:17}");
    }
    Ok(())
}

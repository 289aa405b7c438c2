//! `cargo xtask spirv`: every kernel that the project ships or generates is valid for Vulkan 1.2.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use xlava_target::Target;

use crate::process::{Checked, files, in_parallel, step};
use crate::tools;

/// What to do about each `X.spv` that is checked in beside an `X.comp`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Glsl {
    Rebuild,
    Check,
}

pub(crate) fn run(cli: &Path, glsl: Glsl) -> Result<()> {
    let validator = Validator { program: tools::SPIRV_VAL.get()?, seen: Mutex::default() };
    step("GLSL kernels", || files(".", "comp")?.iter().try_for_each(|source| build_glsl(source, glsl, &validator)))?;
    step("generated kernels", || {
        let programs = files("tests/programs", "hlo")?;
        let targets: Vec<_> = Target::names().filter_map(Target::named).collect();
        let jobs = programs.iter().flat_map(|program| targets.iter().map(move |target| (program, target)));
        in_parallel(jobs, |worker, (program, target)| compile(cli, program, target, worker, &validator))?;
        let kernels = validator.seen.lock().expect("no worker panicked").len();
        ensure!(kernels > 0, "no kernels were written");
        eprintln!("{kernels} distinct kernels are valid: {} programs for {} targets", programs.len(), targets.len());
        Ok(())
    })?;
    step("GPU drivers' compilers", || crate::gpu::check(cli))
}

/// Runs spirv-val once on each distinct module. Most kernels are the same for several targets.
struct Validator {
    program: PathBuf,
    seen: Mutex<HashSet<Vec<u8>>>,
}

impl Validator {
    fn validate(&self, module: &Path) -> Result<()> {
        let bytes = fs::read(module).with_context(|| format!("cannot read {}", module.display()))?;
        if self.seen.lock().expect("no worker panicked").insert(bytes) {
            Command::new(&self.program).args(["--target-env", "vulkan1.2"]).arg(module).read()?;
        }
        Ok(())
    }
}

fn compile(cli: &Path, program: &Path, target: &Target, worker: usize, validator: &Validator) -> Result<()> {
    let folder = tools::private_folder(format!("kernels-{worker}"))?;
    let mut command = Command::new(cli);
    command.arg("compile").arg(program).args(["--target", &target.name, "--emit", "spirv", "--output"]).arg(&folder);
    command.read()?;
    let validated = files(&folder, "spv")?.iter().try_for_each(|kernel| validator.validate(kernel));
    validated.with_context(|| format!("{} for {}", program.display(), target.name))
}

fn build_glsl(source: &Path, glsl: Glsl, validator: &Validator) -> Result<()> {
    let (kept, fresh) = (source.with_extension("spv"), tools::private_folder("glsl")?.join("fresh.spv"));
    let mut glslang = Command::new(tools::GLSLANG.get()?);
    glslang.args(["-V", "--target-env", "vulkan1.2", "-o"]).arg(&fresh).arg(source).read()?;
    validator.validate(&fresh)?;
    let fresh = fs::read(fresh)?;
    if glsl == Glsl::Rebuild {
        eprintln!("{}", kept.display());
        return Ok(fs::write(kept, fresh)?);
    }
    validator.validate(&kept)?;
    if fs::read(&kept)? != fresh {
        // Versions of glslang order and decorate a module differently, so bytes prove staleness only when it is the
        // source that changed last.
        if changed_after(source, &kept) {
            bail!("{} is older than its source. Run `cargo xtask spirv`", kept.display());
        }
        eprintln!("note: {} is valid, but this version of glslang builds it differently", kept.display());
    }
    Ok(())
}

/// Whether git has seen `source` change since `product` last did. File times mean nothing in a fresh clone.
fn changed_after(source: &Path, product: &Path) -> bool {
    let git =
        |arguments: &[&str], path| Command::new("git").args(arguments).arg("--").arg(path).read().unwrap_or_default();
    let is_modified = |path| !git(&["status", "--porcelain"], path).is_empty();
    let built = git(&["log", "-1", "--format=%H"], product);
    !is_modified(product) && !git(&["diff", "--name-only", built.trim()], source).is_empty()
}

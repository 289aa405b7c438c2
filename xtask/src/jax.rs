//! Builds the Python wheel, and runs JAX against it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Checked, files};
use crate::python;
use crate::tools::{self, Environment};

const PACKAGE: &str = "crates/xlava-pjrt/python";
const LLAMA: &str = "examples/llama";

pub(crate) fn test(environment: &Environment) -> Result<()> {
    let mut pytest = python_with_wheel(environment)?;
    pytest.args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"]);
    pytest.args([PACKAGE, LLAMA].map(|folder| Path::new(folder).join("tests"))).run()
}

/// Runs the example's comparison with JAX's CPU back end, on a real checkpoint.
pub(crate) fn compare_llama(arguments: &[&str], environment: &Environment) -> Result<()> {
    python_with_wheel(environment)?.arg(Path::new(LLAMA).join("against_cpu.py")).args(arguments).run()
}

/// An interpreter that finds today's wheel, which is kept out of the environment that all checkouts share.
fn python_with_wheel(environment: &Environment) -> Result<Command> {
    let for_llama = format!("--requirement={LLAMA}/requirements.txt");
    let python = python::environment(&[python::JAX, "maturin", "cffi", "pytest", &for_llama])?;
    let site = tools::private_folder("site")?;
    python::pip_install(&python).args(["--no-deps", "--target"]).arg(&site).arg(build_wheel(&python)?).run()?;
    let mut command = Command::new(python);
    command.env("PYTHONPATH", site).envs(environment.clone());
    Ok(command)
}

fn build_wheel(python: &Path) -> Result<PathBuf> {
    let wheels = tools::private_folder("wheels")?;
    let mut maturin = Command::new(python.with_file_name("maturin"));
    crate::cargo::forget_xtask(&mut maturin);
    // The debug profile shares what the other steps have built.
    maturin.args(["build", "--quiet", "--profile=dev", "--auditwheel=skip", "--compression-method=stored"]);
    maturin.arg("--interpreter").arg(python).arg("--out").arg(&wheels).current_dir(PACKAGE).run()?;
    files(&wheels, "whl")?.pop().context("maturin built no wheel")
}

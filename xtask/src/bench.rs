//! `cargo xtask bench`: xlava beside IREE and XLA, on the best device. The work is done in `xtask/bench`.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::Checked;
use crate::{demo, jax, python};

pub(crate) fn run(cli: &Path, workloads: &[&str]) -> Result<()> {
    let python = python::environment(&[python::JAX, "iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0"])?;
    let mut compare = Command::new(python);
    compare.args(["-B", "xtask/bench/compare.py", "--xlava"]).arg(cli).args(workloads);
    compare.envs(demo::with_a_device(cli)?).run()?;
    if workloads.is_empty() { run_from_jax(cli, &[]) } else { Ok(()) }
}

/// Times more workloads through the Python package, with their first calls.
pub(crate) fn run_from_jax(cli: &Path, workloads: &[&str]) -> Result<()> {
    let environment = demo::with_a_device(cli)?;
    let devices = Command::new(cli).arg("devices").envs(environment.clone()).read()?;
    let is_gpu = devices.lines().next().is_some_and(|best| !best.contains("software driver"));

    let mut python = jax::python_with_wheel("release", &environment)?;
    python.args(["-B", "xtask/bench/from_jax.py"]).args(is_gpu.then_some("--large")).args(workloads);
    // A first call must find nothing compiled, and XLA must leave room on a GPU that both use.
    python.env("XLAVA_CACHE_DIR", "off").env("MESA_SHADER_CACHE_DISABLE", "true").env("__GL_SHADER_DISK_CACHE", "0");
    python.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false").env_remove("JAX_PLATFORMS").run()
}

//! A program after xlava and then a chip's driver have compiled it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xlava_program::{Program, ThunkKind};

use super::STATISTICS;
use super::mesa::{Chip, Mesa};
use crate::process::Checked;
use crate::tools::{self, Environment};

pub(super) enum Driver<'a> {
    Mesa(&'a Mesa),
    /// An older RADV, whose own stand-in for RDNA2 compiles kernels but cannot be opened as a device.
    SystemRadv(Environment),
}

pub(super) struct Compiler<'a> {
    cli: &'a Path,
    driver: Driver<'a>,
    /// Keeps each program and its machine code, for whoever wants to know why a count changed.
    pub(super) folder: PathBuf,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(cli: &'a Path, driver: Driver<'a>) -> Result<Self> {
        Ok(Self { cli, driver, folder: tools::private_folder("gpu")? })
    }

    /// Fails if a kernel spills on an AMD chip.
    pub(super) fn compile(&self, source: &Path, chip: Chip) -> Result<Compiled> {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        let file = self.folder.join(format!("{name}.{chip:?}.xlava"));
        let xtask = std::env::current_exe()?;
        let (mut xlava, target, mut driver) = match &self.driver {
            Driver::Mesa(mesa) => (mesa.command(chip, self.cli), "local", mesa.command(chip, &xtask)),
            Driver::SystemRadv(environment) => {
                ensure!(chip == Chip::Rdna2, "the system's RADV cannot stand in for {chip:?}");
                let mut driver = Command::new(xtask);
                driver.envs(environment.clone()).env("RADV_FORCE_FAMILY", "navi21");
                (Command::new(self.cli), "amd", driver)
            }
        };
        xlava.arg("compile").arg(source).args(["--target", target, "--output"]).arg(&file).read()?;
        let kernels = serde_json::from_str(&driver.arg(STATISTICS).arg(&file).read()?)?;
        let compiled = Compiled { program: Program::from_bytes(&fs::read(&file)?)?, kernels };
        fs::write(file.with_extension("txt"), compiled.listing())?;

        if chip.is_amd() {
            let spilled = compiled.most("Spilled VGPRs")? + compiled.most("Spilled SGPRs")?;
            ensure!(spilled == 0, "a kernel of {name} spills {spilled} registers on {chip:?}");
        }
        Ok(compiled)
    }
}

pub(super) struct Compiled {
    pub(super) program: Program,
    /// What [`super::print_statistics`] says of each kernel.
    kernels: Vec<Value>,
}

impl Compiled {
    /// The greatest value of one of the driver's statistics, over the kernels.
    pub(super) fn most(&self, statistic: &str) -> Result<u64> {
        self.values(statistic).max().with_context(|| format!("the driver gives no `{statistic}`"))
    }

    pub(super) fn least(&self, statistic: &str) -> Result<u64> {
        self.values(statistic).min().with_context(|| format!("the driver gives no `{statistic}`"))
    }

    fn values(&self, statistic: &str) -> impl Iterator<Item = u64> {
        self.kernels.iter().filter_map(move |kernel| kernel["statistics"][statistic].as_u64())
    }

    /// Each kernel's machine code.
    pub(super) fn code(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().filter_map(|kernel| kernel["code"].as_str())
    }

    /// The workgroups of each dispatch.
    pub(super) fn dispatches(&self) -> impl Iterator<Item = u32> {
        self.program.body.walk().filter_map(|thunk| match &thunk.kind {
            ThunkKind::Kernel { workgroups, .. } => Some(workgroups.iter().product()),
            _ => None,
        })
    }

    fn listing(&self) -> String {
        let mut text = String::new();
        for (kernel, (report, code)) in self.program.kernels.iter().zip(self.kernels.iter().zip(self.code())) {
            text += &format!("kernel {}: {:#}\n{code}\n", kernel.name, report["statistics"]);
        }
        text
    }
}

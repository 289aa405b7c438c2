//! `cargo xtask counts`: what the compilers of real GPU drivers make of our kernels. They need no card.

mod benchmark;
mod compiled;
mod counts;
mod machine_code;
mod mesa;
mod statistics;
mod table;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xlava_target::Target;

use self::compiled::{Compiler, Driver};
use self::mesa::{Chip, Mesa};
pub(crate) use self::statistics::print_statistics;
use crate::process::Checked;
use crate::tools;

/// The hidden command that runs [`print_statistics`], in a process whose environment chooses the driver and the chip.
pub(crate) const STATISTICS: &str = "kernel-statistics";

/// The named targets that stand for one of the chips.
const NAMED_TARGETS: [(&str, Chip); 3] =
    [("amd-rdna3", Chip::Rdna3), ("amd-rdna4", Chip::Rdna4), ("nvidia", Chip::Ampere)];

/// Fails if a kernel spills registers on an AMD chip, or a count is worse than the table's.
pub(crate) fn check(cli: &Path) -> Result<()> {
    let mesa = match Mesa::get() {
        Ok(mesa) => mesa,
        Err(error) => {
            eprintln!("note: the counts are not checked, since Mesa's drivers for GPUs cannot be had here: {error:#}");
            eprintln!("Only the benchmark's kernels are compiled, by the system's RADV.");
            let environment = [tools::loader()?, tools::driver(&tools::RADV)?].concat();
            return benchmark::report(&Compiler::new(cli, Driver::SystemRadv(environment))?);
        }
    };
    let version = mesa_version(cli, &mesa)?;
    let compiler = Compiler::new(cli, Driver::Mesa(&mesa))?;
    benchmark::report(&compiler)?;
    if table::compare(&version, &counts::measure(&compiler)?)? {
        NAMED_TARGETS.into_iter().try_for_each(|(name, chip)| has_the_matrices_of(cli, &mesa, name, chip))?;
    }
    Ok(())
}

/// Makes today's counts the ones to keep.
pub(crate) fn rewrite(cli: &Path) -> Result<()> {
    let mesa = Mesa::get()?;
    let counts = counts::measure(&Compiler::new(cli, Driver::Mesa(&mesa))?)?;
    table::write(&mesa_version(cli, &mesa)?, &counts)
}

/// Such as `26.1.6`, without the distribution's suffix.
fn mesa_version(cli: &Path, mesa: &Mesa) -> Result<String> {
    let devices = list_devices(mesa.command(Chip::Rdna3, cli))?;
    let (_, rest) = devices.split_once("Mesa ").with_context(|| format!("no Mesa driver is listed:\n{devices}"))?;
    Ok(rest.chars().take_while(|&c| c.is_ascii_digit() || c == '.').collect())
}

fn has_the_matrices_of(cli: &Path, mesa: &Mesa, name: &str, chip: Chip) -> Result<()> {
    let target = Target::named(name).context("there is no such target")?;
    let forms = Vec::from_iter(target.features.matrices.iter().map(|form| form.to_string())).join(", ");
    let devices = list_devices(mesa.command(chip, cli))?;
    ensure!(devices.contains(&format!("matrices: {forms}\n")), "`{name}` has {forms}, unlike its chip:\n{devices}");
    Ok(())
}

fn list_devices(mut cli: Command) -> Result<String> {
    cli.arg("devices").read()
}

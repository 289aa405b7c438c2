//! `xlava check`

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use xlava::check::Options;

use crate::settings::{Compiler, Device};
use crate::status::Status;

#[derive(Args)]
pub(crate) struct Check {
    /// Run only what has this in its name, such as gemm, /f16 or speed
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print each step before it starts, to find the one in which a driver crashes
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    device: Device,
}

impl Check {
    pub(crate) fn run(self, compiler: &Compiler, out: &mut impl Write) -> Result<()> {
        let status = Status::default();
        let client = self.device.open(compiler, None, &status)?;
        let options = Options::default().only(self.only.unwrap_or_default());
        let report = if self.verbose {
            client.check(&options.on_step(|step| eprintln!("{step}")))?
        } else {
            let line = status.clone();
            let options = options.on_step(move |step| line.set(step));
            status.during("checking", || client.check(&options))?
        };
        let text = if self.json { report.to_json() } else { report.to_string() };
        writeln!(out, "{text}")?;
        ensure!(report.passed(), "the device failed the check");
        Ok(())
    }
}

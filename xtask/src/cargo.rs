//! Building with cargo, and learning what it built.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Checked;
use crate::tools::Environment;

/// One selection for every build, since another would unify features differently and compile everything again.
/// The running xtask is left out because Windows cannot replace it.
pub(crate) const WORKSPACE: [&str; 4] = ["--workspace", "--exclude", "xtask", "--all-features"];

pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    forget_xtask(command.arg(subcommand));
    command
}

/// `cargo run` describes xtask in variables, and build scripts that watch them would run again.
pub(crate) fn forget_xtask(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
}

/// A program that cargo built.
pub(crate) struct Executable {
    pub(crate) path: PathBuf,
    /// The folder of its package.
    pub(crate) package: PathBuf,
    pub(crate) is_test: bool,
    pub(crate) name: String,
}

impl Executable {
    /// Runs it as `cargo test` would.
    pub(crate) fn test(&self, arguments: &[&str], environment: &Environment) -> Result<()> {
        eprintln!("     Running {}", self.path.display());
        let mut command = Command::new(&self.path);
        command.arg("--quiet").args(arguments).current_dir(&self.package).env("CARGO_MANIFEST_DIR", &self.package);
        command.envs(environment.clone()).run()
    }
}

/// Runs `cargo build` with these arguments.
pub(crate) fn build(arguments: &[&str]) -> Result<Vec<Executable>> {
    let mut command = cargo("build");
    command.args(arguments).arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let output = command.output().context("cannot start cargo")?;
    ensure!(output.status.success(), "`{}` failed", command.line());
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Executable {
            path: message["executable"].as_str()?.into(),
            package: PathBuf::from(message["manifest_path"].as_str()?).parent()?.into(),
            // Benchmarks are built as tests too.
            is_test: message["profile"]["test"].as_bool()? && message["target"]["kind"][0] != "bench",
            name: message["target"]["name"].as_str()?.into(),
        })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(executable).collect())
}

/// The `xlava` command among what was built.
pub(crate) fn cli(built: &[Executable]) -> Result<PathBuf> {
    let cli = built.iter().find(|executable| executable.name == "xlava" && !executable.is_test);
    Ok(cli.context("cargo did not build the xlava command")?.path.clone())
}

pub(crate) fn build_cli(profile: &str) -> Result<PathBuf> {
    cli(&build(&["--package", "xlava-cli", "--profile", profile])?)
}

/// The folders of a package and of those that depend on it.
pub(crate) fn dependents(package: &str) -> Result<Vec<PathBuf>> {
    let tree = cargo("tree").args(["--workspace", "--prefix=none", "--no-dedupe", "--invert", package]).read()?;
    // Each line is `name version (folder)`.
    Ok(tree.lines().filter_map(|line| Some(line.split_once(" (")?.1.strip_suffix(')')?.into())).collect())
}

//! What can be checked of Windows and macOS without either: that the workspace type-checks, and that the workflow which
//! builds and tests there is well formed.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{cargo, forget_xtask};
use crate::process::{Checked, files};
use crate::tools;

const TARGETS: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

/// Fails on any error or warning that only another system's build has. Nothing is linked.
pub(crate) fn type_check() -> Result<()> {
    let Some(mut check) = cargo_check() else { return Ok(()) };
    check.args(["--workspace", "--all-features", "--all-targets"]).args(TARGETS.map(|it| format!("--target={it}")));
    // Another compiler would otherwise replace the build scripts and macros that the other steps have built.
    let folder = tools::own_files()?.join("other-systems");
    check.arg("--target-dir").arg(folder).env("RUSTFLAGS", "-D warnings").run()
}

/// `cargo check` of a toolchain with the standard libraries of [`TARGETS`]: the user's own, or else conda-forge's.
fn cargo_check() -> Option<Command> {
    if TARGETS.into_iter().all(has_standard_library) {
        return Some(cargo("check"));
    }
    match tools::RUST_FOR_OTHER_SYSTEMS.get_with_conda() {
        Ok(rustc) => {
            let mut check = Command::new(rustc.with_file_name("cargo"));
            forget_xtask(check.arg("check").env("RUSTC", rustc));
            Some(check)
        }
        Err(error) => {
            eprintln!("note: the workspace is not type-checked for Windows and macOS: {error:#}");
            eprintln!("To have it checked, run:\n\n    rustup target add {}\n", TARGETS.join(" "));
            None
        }
    }
}

fn has_standard_library(target: &str) -> bool {
    let folder = Command::new("rustc").args(["--print=target-libdir", "--target", target]).read();
    folder.is_ok_and(|folder| Path::new(folder.trim()).is_dir())
}

pub(crate) fn lint_workflows() -> Result<()> {
    match tools::ACTIONLINT.get() {
        Ok(actionlint) => Command::new(actionlint).args(files(".github/workflows", "yml")?).run(),
        Err(error) => {
            eprintln!("note: the GitHub workflow is not checked: {error:#}");
            Ok(())
        }
    }
}

//! The rules of the architecture. A compiled program is all that passes between the compiler and the runtime, and the
//! compiler's imports run one way.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;

use crate::trial;

/// The compiler's folders. Each may import only those that follow it.
const LAYERS: [&str; 8] = ["pipeline", "dispatch", "codegen", "fusion", "legalize", "schedule", "passes", "analysis"];

pub(crate) fn trials() -> Vec<Trial> {
    vec![
        trial("repository::the_compiler_never_reaches_ash", || never_reaches("xlava-compiler", "ash")),
        trial("repository::the_executor_never_reaches_hlo", || never_reaches("xlava-executor", "xlava-hlo")),
        trial("repository::the_compilers_imports_run_one_way", imports_run_one_way),
        trial("repository::only_schedules_read_tuning", only_schedules_read_tuning),
    ]
}

fn imports_run_one_way() -> Result<()> {
    for (depth, layer) in LAYERS.into_iter().enumerate() {
        for (path, text) in sources(layer)? {
            // Whatever follows `crate::` up to the end of the statement, which covers grouped imports.
            let imports = text.split("crate::").skip(1).filter_map(|rest| rest.split([';', '(']).next());
            let mut names = imports.flat_map(|import| import.split(|c: char| !c.is_alphanumeric() && c != '_'));
            let higher = names.find(|name| LAYERS[..depth].contains(name));
            ensure!(higher.is_none(), "{} imports {higher:?}, which is above it", path.display());
        }
    }
    Ok(())
}

fn only_schedules_read_tuning() -> Result<()> {
    for layer in LAYERS.into_iter().filter(|&layer| layer != "schedule") {
        for (path, text) in sources(layer)? {
            ensure!(!text.contains(".tuning") && !text.contains("Tuning"), "{} reads the tuning", path.display());
        }
    }
    Ok(())
}

/// The files of one of the compiler's layers with their text, but for its tests.
fn sources(layer: &str) -> Result<Vec<(PathBuf, String)>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/xlava-compiler/src").join(layer);
    let (mut pending, mut found) = (vec![folder.with_extension("rs"), folder], Vec::new());
    while let Some(path) = pending.pop() {
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            for entry in path.read_dir()? {
                pending.push(entry?.path());
            }
        } else if path.is_file() {
            let text = std::fs::read_to_string(&path)?;
            found.push((path, text));
        }
    }
    ensure!(!found.is_empty(), "the compiler has no `{layer}`");
    Ok(found)
}

fn never_reaches(package: &str, forbidden: &str) -> Result<()> {
    let arguments =
        ["tree", "--offline", "--all-features", "--edges=normal,build", "--prefix=none", "--package", package];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
    let tree = String::from_utf8(output.stdout)?;
    let reaches = |name| tree.lines().any(|line| line.split(' ').next() == Some(name));
    ensure!(reaches("xlava-program"), "cargo tree failed: {}", String::from_utf8_lossy(&output.stderr));
    ensure!(!reaches(forbidden), "{package} depends on {forbidden}");
    Ok(())
}

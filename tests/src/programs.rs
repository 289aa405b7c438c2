//! Each `programs/TOPIC/NAME.hlo` runs on seeded inputs in several [`Variant`]s, and must agree with the interpreter.
//! It runs once more with the limit for one allocation lowered, so that its larger arrays are paged.
//!
//! A file opens with a comment that says what it is for. These lines may follow:
//!
//! - `// inputs: extreme`, for special values and the whole range of each type. The bound is then relative alone.
//! - `// tolerance: 0`, or another relative bound, in place of the usual one for the type.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use libtest_mimic::Trial;
use xlava_compiler::Options;
use xlava_eval::Tolerance;
use xlava_hlo::Module;
use xlava_shape::{ElementType, Literal};
use xlava_target::Target;

use crate::device::{self, Variant};
use crate::inputs::Inputs;
use crate::paging;

/// The topics whose kernels depend most on subgroups, the loop budget or emulated types.
const PORTABLE_TOPICS: [&str; 6] = ["fft", "linear_algebra", "reduce", "sizes", "types", "window"];

pub(crate) fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(name)
}

pub(crate) fn trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for topic in path("").read_dir()? {
        for file in topic?.path().read_dir()? {
            let file = file?.path();
            let name = file.strip_prefix(path(""))?.with_extension("");
            let is_portable = PORTABLE_TOPICS.iter().any(|topic| name.starts_with(topic));
            let name = name.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            for variant in Variant::ALL.into_iter().filter(|it| is_portable || !matches!(it, Variant::Portable)) {
                let file = file.clone();
                let test = move || run(&file, |_| variant.target());
                trials.push(crate::trial(format!("{name}::{}", variant.name()), test));
            }
            trials.push(crate::trial(format!("{name}::paged"), move || run(&file, paging::target_for)));
        }
    }
    ensure!(!trials.is_empty(), "there are no programs");
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(trials)
}

pub(crate) fn run(file: &Path, target_for: impl Fn(&Module) -> Result<Target>) -> Result<()> {
    let text = std::fs::read_to_string(file)?;
    let module = Module::parse(&text)?;
    let target = target_for(&module)?;
    let setting = |name: &str| text.lines().find_map(|line| line.strip_prefix(&format!("// {name}: ")));
    let inputs = match setting("inputs") {
        None => Inputs::Ordinary,
        Some("extreme") => Inputs::Extreme,
        Some(other) => bail!("unknown inputs `{other}`"),
    };
    let relative = setting("tolerance").map(str::parse).transpose()?;
    let tolerance = |expected: &Literal| {
        let usual = Tolerance::usual_for(expected);
        // A driver may flush a subnormal result to zero.
        let flushed =
            if expected.element_type() == ElementType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        match (relative, inputs) {
            (Some(relative), _) => Tolerance { relative, absolute: flushed },
            (None, Inputs::Extreme) => Tolerance { absolute: flushed, ..usual },
            (None, _) => usual,
        }
    };
    let arguments = inputs.arguments(&module, &mut fastrand::Rng::with_seed(0));
    device::check(&module, &arguments, &target, &Options::default(), tolerance)
}

//! What a client's compile options ask of the plugin.

use crate::error::{Error, Result};
use crate::protobuf::{self, CompileOptions};

const EXCESS_PRECISION: &str = "xla_allow_excess_precision";

/// The word after `xla_` in the options of XLA's own compiler. Scripts pass them whatever the platform, and all but
/// [`EXCESS_PRECISION`] have no bearing here.
const XLA_OPTION_FAMILIES: &[&str] = &[
    "allow",
    "backend",
    "cmd",
    "compile",
    "cpu",
    "debug",
    "deduplicate",
    "detailed",
    "detect",
    "disable",
    "dump",
    "early",
    "eliminate",
    "embed",
    "enable",
    "flags",
    "force",
    "gpu",
    "hlo",
    "keep",
    "llvm",
    "multiheap",
    "partitioning",
    "pjrt",
    "recognize",
    "reduce",
    "run",
    "sdy",
    "spmd",
    "step",
    "syntax",
    "test",
    "tpu",
    "unsupported",
    "while",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Placement {
    /// Where the program runs unless a run names a device.
    pub(crate) device: i64,
    /// Whether a run may name another.
    pub(crate) is_portable: bool,
}

impl Placement {
    /// Reads and checks a `CompileOptionsProto`.
    pub(crate) fn from_options(bytes: &[u8]) -> Result<Self> {
        let options: CompileOptions = protobuf::decode(bytes)?;
        if let Some(name) = options.env_option_overrides.keys().find(|name| !is_xla_option(name)) {
            return Err(Error::invalid(format!("No such compile option: '{name}'")));
        }
        let build = options.executable_build_options.unwrap_or_default();
        let computations = build.device_assignment.unwrap_or_default().computation_devices;
        let assigned: Vec<i64> = computations.into_iter().flat_map(|it| it.replica_device_ids).collect();
        let copies = build.num_replicas.max(1).saturating_mul(build.num_partitions.max(1));
        let count = copies.max(assigned.len() as i64);
        if count > 1 {
            return Err(Error::unimplemented(format!("one program on {count} devices")));
        }
        // An ordinal of -1 leaves the choice open.
        let device = assigned.first().copied().unwrap_or(build.device_ordinal).max(0);
        Ok(Self { device, is_portable: options.compile_portable_executable })
    }
}

/// What a `CompileOptionsProto` asks of the compiler.
pub(crate) fn compiler_options(bytes: &[u8]) -> Result<xlava::compiler::Options> {
    let overrides = protobuf::decode::<CompileOptions>(bytes)?.env_option_overrides;
    let mut options = xlava::compiler::Options::default();
    if let Some(value) = overrides.get(EXCESS_PRECISION) {
        let spelt_out = value.string_field.as_ref().and_then(|text| text.to_lowercase().parse().ok());
        let not_a_truth = || Error::invalid(format!("the compile option '{EXCESS_PRECISION}' must be true or false"));
        options.allow_excess_precision = value.bool_field.or(spelt_out).ok_or_else(not_a_truth)?;
    }
    Ok(options)
}

fn is_xla_option(name: &str) -> bool {
    let family = name.strip_prefix("xla_").and_then(|rest| rest.split_once('_'));
    family.is_some_and(|(family, _)| XLA_OPTION_FAMILIES.contains(&family))
}

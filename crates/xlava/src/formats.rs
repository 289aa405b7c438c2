//! Reading a module in whatever format it has.

use xlava_hlo::{Error, ErrorKind};
use xlava_stablehlo::Format;

use crate::{Module, Result};

/// Reads HLO text, StableHLO text, portable StableHLO bytecode or a `jax.export` file, telling which from the content.
pub fn read_module(bytes: &[u8]) -> Result<Module> {
    read_module_for::<&[usize]>(bytes, &[])
}

/// As [`read_module`], for a program that may have symbolic dimensions.
///
/// `inputs` has the dimensions of each array that the program takes, in order. Fixed shapes are not checked here.
pub fn read_module_for<D: AsRef<[usize]>>(bytes: &[u8], inputs: &[D]) -> Result<Module> {
    read_entry(bytes, None, inputs)
}

pub(crate) fn read_entry<D: AsRef<[usize]>>(bytes: &[u8], entry: Option<&str>, inputs: &[D]) -> Result<Module> {
    const UNKNOWN: &str = "this is not a program: expected HLO or StableHLO text in UTF-8 or UTF-16, StableHLO \
                           bytecode, or a whole jax.export file";
    if Format::of(bytes).is_some() {
        return Ok(xlava_stablehlo::import_entry(bytes, entry, inputs)?);
    }
    let text = xlava_stablehlo::decode(bytes).ok_or_else(|| Error::new(ErrorKind::Syntax, UNKNOWN))?;
    if entry.is_some() {
        return Err(Error::new(ErrorKind::Invalid, "HLO text marks its own entry, so no other can be chosen").into());
    }
    Ok(Module::parse(&text)?)
}

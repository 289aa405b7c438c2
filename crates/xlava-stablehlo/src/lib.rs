//! Reads StableHLO as HLO, without LLVM: portable bytecode, text in its pretty and generic forms, and `jax.export`
//! files.
//!
//! Each reader makes the same generic ops, which are then lowered once. Source locations become
//! [`Metadata`](xlava_hlo::Metadata), argument names become the parameters' names, and donation becomes the module's
//! aliases and donors. An entry with one result returns it as it is, and any other entry returns a tuple.
//!
//! ```
//! let text = r#"
//!     func.func @main(%x: tensor<?x3xf32> loc("x")) -> tensor<?x3xf32> {
//!       %0 = stablehlo.tanh %x : tensor<?x3xf32>
//!       return %0 : tensor<?x3xf32>
//!     }"#;
//! let module = xlava_stablehlo::import_for(text.as_bytes(), &[[8, 3]])?;
//! assert_eq!(module.entry().result_shape().to_string(), "f32[8,3]");
//! # Ok::<(), xlava_stablehlo::Error>(())
//! ```
#![forbid(unsafe_code)]

mod bytecode;
mod error;
mod export;
mod lower;
mod mlir;
mod text;
mod version;

use std::borrow::Cow;

pub use version::Version;
pub use xlava_hlo::Error;
use xlava_hlo::Module;

use crate::error::{Result, syntax};
use crate::export::Export;
use crate::lower::Request;

/// A way of storing StableHLO.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// MLIR bytecode, of which the portable kind can be read.
    Bytecode,
    /// MLIR text.
    Text,
    /// What `jax.export.Exported.serialize` returns.
    Export,
}

impl Format {
    /// The format that `bytes` appear to have, if they appear to be StableHLO.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(bytecode::MAGIC) {
            Some(Self::Bytecode)
        } else if Export::recognises(bytes) {
            Some(Self::Export)
        } else {
            decode(bytes).is_some_and(|text| text::recognises(&text)).then_some(Self::Text)
        }
    }
}

/// Reads and verifies a program, in any [`Format`], whose inputs have fixed dimensions.
pub fn import(bytes: &[u8]) -> Result<Module> {
    import_for::<&[usize]>(bytes, &[])
}

/// Reads and verifies a program, in any [`Format`], for inputs of the given dimensions.
///
/// `inputs` has an entry for each array that the program takes, in order. Only those of arrays with a symbolic
/// dimension are read. Every other shape follows from them, and the program's assertions about shapes are checked.
pub fn import_for<D: AsRef<[usize]>>(bytes: &[u8], inputs: &[D]) -> Result<Module> {
    import_entry(bytes, None, inputs)
}

/// As [`import_for`], with a choice of the function that is the entry.
///
/// `entry` names a function or a module, with as many of the modules around it as it takes: `predict`, `model` or
/// `model::predict`. Modules without a name of their own go by their number, from 0. With `None`, the entry is `main`
/// or the only public function.
pub fn import_entry<D: AsRef<[usize]>>(bytes: &[u8], entry: Option<&str>, inputs: &[D]) -> Result<Module> {
    let inputs: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
    let request = Request { entry, inputs: &inputs, source_bytes: bytes.len(), text: None, export: None };
    match Format::of(bytes) {
        Some(Format::Bytecode) => lower::module(&bytecode::read(bytes)?, request),
        Some(Format::Export) => {
            let export = Export::read(bytes)?;
            lower::module(&bytecode::read(export.bytecode)?, Request { export: Some(&export), ..request })
        }
        _ => {
            let unknown = || syntax("this is neither StableHLO bytecode, StableHLO text nor a whole jax.export file");
            let text = decode(bytes).ok_or_else(unknown)?;
            lower::module(&text::read(&text)?, Request { text: Some(&text), ..request })
        }
    }
}

/// A program's bytes as text: UTF-8, or what a byte-order mark says.
///
/// Not part of the API: `xlava` reads HLO text with it too.
#[doc(hidden)]
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

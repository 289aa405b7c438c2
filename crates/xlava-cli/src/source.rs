//! The program's file, its entry, and the sizes of its symbolic dimensions.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use xlava::ProgramFile;
use xlava::arrays::StoredArray;

use crate::status::Status;

#[derive(Args)]
pub(crate) struct Source {
    /// HLO text, StableHLO text or bytecode, a jax.export file, or a compiled program
    pub program: PathBuf,
    /// Dimensions for inputs with symbolic ones, in order or by number: 8x3,3 or 2=8x3 [default: those of --inputs]
    #[arg(long, value_name = "[N=]DIMS", value_delimiter = ',', value_parser = shape)]
    shapes: Vec<(Option<u16>, Vec<usize>)>,
    /// The function or module to run, of several in StableHLO: predict, model or model::predict [default: main]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
}

impl Source {
    pub(crate) fn read(&self, arrays: &[StoredArray], status: &Status) -> Result<ProgramFile> {
        let (mut dims, mut next) = (Vec::from_iter(arrays.iter().map(|array| array.shape().dims())), 0);
        for (number, given) in &self.shapes {
            let position = number.map_or(next, usize::from);
            next = position + 1;
            dims.resize(dims.len().max(next), &[]);
            dims[position] = given;
        }
        Ok(status.during("reading", || ProgramFile::read_entry(&self.program, self.entry.as_deref(), &dims))?)
    }
}

fn shape(text: &str) -> Result<(Option<u16>, Vec<usize>), &'static str> {
    let (number, dims) = text.split_once('=').map_or((None, text), |(number, dims)| (Some(number), dims));
    let dims: Option<_> = dims.split_terminator('x').map(|dim| dim.parse().ok()).collect();
    number.map(str::parse).transpose().ok().zip(dims).ok_or("expected dimensions such as 8x3, or 2=8x3")
}

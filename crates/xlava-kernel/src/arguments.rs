//! Which of a kernel's arguments can be declared read-only.
//!
//! `NonWritable` lets a driver use scalar and non-coherent loads. It also lets it delay a load past any store, or repeat
//! it there. An input is never written under its own name, but its memory may be, in two ways:
//!
//! - A persistent kernel's parts read what earlier parts wrote. So nothing is read-only in a kernel that synchronises
//!   its arguments, except the address table, which only the host writes.
//! - A result may take the memory of an input of the same size. The memory plan allows that only if each element that
//!   is overwritten is needed for nothing but the results at its own position. With one result, then, whatever uses an
//!   element feeds the very store that overwrites it, and no driver can put the load later. With several, a load for
//!   one result could be delayed past the store of another, so an input with the size of any of them is left unmarked.
//!
//! The independent parts of a kernel that does not synchronise never write what another reads.

use crate::ir::Function;

/// An argument's place in [`Function::arguments`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArgumentId(u32);

/// An argument of the kernel, or of one of its parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Argument {
    /// The number of its part, or `None` for the kernel's own.
    pub part: Option<usize>,
    pub position: usize,
    pub bytes: usize,
    pub is_output: bool,
}

impl Function {
    pub(crate) fn declare_argument(&mut self, argument: Argument) -> ArgumentId {
        let known = self.arguments.iter().rposition(|&other| other == argument);
        let number = known.unwrap_or_else(|| {
            self.arguments.push(argument);
            self.arguments.len() - 1
        });
        ArgumentId(number as u32)
    }

    pub(crate) fn is_read_only(&self, id: ArgumentId) -> bool {
        let input = self.arguments[id.0 as usize];
        let outputs = || self.arguments.iter().filter(|other| other.is_output && other.part == input.part);
        let is_written = outputs().any(|output| output.position == input.position);
        let may_be_overwritten_early = outputs().count() > 1 && outputs().any(|output| output.bytes == input.bytes);
        !self.coherent && !is_written && !may_be_overwritten_early
    }
}

//! From a byte of an argument to its address.
//!
//! An argument's entry in the address table is the address of its first byte. That of a [paged](xlava_target::Paging)
//! argument is the address of a list of its pages. No access is wider than its alignment, so none spans two pages.

use crate::ir::Pure;
use crate::{Index, Kernel, Type, Value};

const ENTRY_BYTES: usize = 8;

/// Where an argument is.
#[derive(Clone, Copy)]
pub(crate) enum Location<'k> {
    Contiguous { start: Value<'k> },
    Paged { list: Value<'k>, pages: usize, page_bytes: usize },
}

impl Kernel {
    pub(crate) fn table(&self) -> Value<'_> {
        self.intern(Pure::Table, Type::U64, &[])
    }

    /// The location of the argument of `bytes` bytes whose entry is at `slot` in the kernel's row.
    pub(crate) fn locate(&self, slot: Index, bytes: usize) -> Location<'_> {
        let offset = self.unsigned_offset(&(slot * ENTRY_BYTES));
        let address = self.entry(self.table() + offset);
        let paging = self.target().limits.paging();
        if !paging.applies_to(bytes as u64) {
            return Location::Contiguous { start: address };
        }
        let page_bytes = paging.page_bytes as usize;
        Location::Paged { list: address, pages: bytes.div_ceil(page_bytes), page_bytes }
    }

    /// The address that the table holds at `address`.
    fn entry<'k>(&'k self, address: Value<'k>) -> Value<'k> {
        let words = self.intern(Pure::Entry, Type::U32.vector(2), &[address]);
        Value::join(words.component(0), words.component(1), Type::U64)
    }

    fn unsigned_offset(&self, offset: &Index) -> Value<'_> {
        self.index_value(offset).to_bits().cast(Type::U64)
    }
}

impl<'k> Location<'k> {
    pub(crate) fn kernel(&self) -> &'k Kernel {
        match self {
            Location::Contiguous { start: address } | Location::Paged { list: address, .. } => address.kernel,
        }
    }

    /// The address of byte `offset`. It is safe to compute for any offset, but to use only for one within the argument.
    pub(crate) fn address(&self, offset: &Index) -> Value<'k> {
        let k = self.kernel();
        let (list, pages, page_bytes) = match *self {
            Location::Contiguous { start } => return displace(start, offset),
            Location::Paged { list, pages, page_bytes } => (list, pages, page_bytes),
        };
        // The terms with short strides reach at most two pages. Which two follows from the other terms, such as a
        // layer's number, so it is looked up outside the inner loops and in 64 bits only there.
        let (far, near) = offset.split_by_reach(page_bytes);
        let page = |number: Index| k.entry(list + k.unsigned_offset(&(number.within(pages) * ENTRY_BYTES)));
        let first = &far / page_bytes;
        let from_first = far % page_bytes + near;
        let start = k.below(&from_first, page_bytes).select(page(first.clone()), page(first + 1));
        displace(start, &(from_first % page_bytes))
    }
}

/// The offset's least value is added last, where hardware has an immediate field for it.
fn displace<'k>(start: Value<'k>, offset: &Index) -> Value<'k> {
    start + start.kernel.unsigned_offset(&(offset - offset.min())) + offset.min()
}

//! The entries through which kernels find slices, in one piece or page by page.

use xlava_program::Slice;
use xlava_vulkan::Entry;

use crate::plan::Planner;
use crate::{Error, Result};

impl Planner<'_> {
    /// Whether this device keeps the slice in one piece.
    pub(crate) fn is_contiguous(&self, slice: Slice) -> bool {
        let paging = self.runtime.device().target().limits.paging();
        let allocation = &self.program.allocations[slice.allocation.index()];
        !(paging.applies_to(allocation.size) && paging.straddles(slice.offset, slice.size))
    }

    /// The entry for the first byte of a slice that a kernel needs in one piece.
    pub(crate) fn address(&self, slice: Slice) -> Result<Entry> {
        if !self.is_contiguous(slice) {
            let limit = self.runtime.device().target().limits.allocation_bytes;
            return Err(Error::NotContiguous { bytes: self.program.allocations[slice.allocation.index()].size, limit });
        }
        Ok(Entry::Range { buffer: slice.allocation.index(), offset: slice.offset, size: slice.size })
    }

    /// The entry for an argument of one of the program's own kernels.
    pub(crate) fn argument(&mut self, slice: Slice) -> Result<Entry> {
        let Some(paging) = self.program.paging.filter(|paging| paging.applies_to(slice.size)) else {
            return self.address(slice);
        };
        if let Some(&list) = self.page_lists.get(&slice) {
            return Ok(Entry::Position(list));
        }
        let list = self.plan.entries.len();
        for (offset, size) in paging.pages(slice.size) {
            let page = self.address(slice.part(offset, size))?;
            self.plan.entries.push(page);
        }
        self.page_lists.insert(slice, list);
        Ok(Entry::Position(list))
    }
}

//! Keeping a buffer at one address.

use std::sync::atomic::Ordering;

use crate::memory::Demand;
use crate::{Buffer, Error, Result};

/// While this lives, its buffer is not freed, swapped out, moved by compaction or overwritten by a donation.
#[derive(Debug)]
#[must_use = "dropping it lets the buffer move again"]
pub struct Pinned {
    buffer: Buffer,
    address: u64,
}

impl Buffer {
    /// Brings it to the device if it is swapped out, and keeps it at its address there.
    ///
    /// An array above the device's limit for one allocation has no one address, and is refused.
    pub fn pin(&self) -> Result<Pinned> {
        let limits = &self.executor().device().target().limits;
        if limits.paging().applies_to(self.storage.size) {
            return Err(Error::Paged { bytes: self.storage.size, limit: limits.allocation_bytes });
        }
        let demand = || Demand { pinned: vec![self.storage.clone()], fresh: 0 };
        let (memory, _access) = self.executor().with_room(demand, || self.storage.resident())?;
        self.storage.pins.fetch_add(1, Ordering::Relaxed);
        Ok(Pinned { buffer: self.clone(), address: memory.address() })
    }
}

impl Pinned {
    /// The buffer's address on the device.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.buffer.storage.pins.fetch_sub(1, Ordering::Relaxed);
    }
}

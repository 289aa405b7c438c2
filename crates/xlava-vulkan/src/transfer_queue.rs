//! Staged copies on a queue of their own, where they neither wait for kernels nor hold them up.
//!
//! The host keeps the order between the two queues. A copy starts only after the work before it has finished, and has
//! finished itself when the call returns. So streams and events count on the main queue's timeline alone.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::buffer::Extent;
use crate::memory::Heap;
use crate::queue::Queue;
use crate::staging::Ring;
use crate::{Options, Result};

pub(crate) struct TransferQueue {
    /// First, so that its work has finished before the rings go.
    queue: Queue,
    upload_ring: Mutex<Ring>,
    download_ring: Mutex<Ring>,
}

impl TransferQueue {
    /// The one beside `main`, if the device has one or `options` force it. MoltenVK never gets one.
    pub(crate) fn new(main: &Queue, heap: &Arc<Heap>, options: &Options) -> Result<Option<Self>> {
        let context = &main.context;
        let queue = match context.physical.report.transfer_queue() {
            Some((family, index)) => Queue::new(context.clone(), family, index)?,
            None if options.force_transfer_queue && !context.target.quirks.frees_need_idle_queue => main.duplicate()?,
            None => return Ok(None),
        };
        let ring = || Mutex::new(Ring::new(heap.clone(), options.staging_bytes));
        Ok(Some(Self { queue, upload_ring: ring(), download_ring: ring() }))
    }

    /// Blocks until `destination` holds `data`.
    pub(crate) fn upload(&self, destination: &Extent, data: &[u8]) -> Result<()> {
        let submitted = self.upload_ring.lock().upload(&self.queue, destination, data);
        submitted.and_then(|last| self.queue.wait(last)).inspect_err(|_| self.settle())
    }

    /// Blocks until `data` holds `source`.
    pub(crate) fn download(&self, source: &Extent, data: &mut [u8]) -> Result<()> {
        let copied = self.download_ring.lock().download(&self.queue, source, data);
        copied.inspect_err(|_| self.settle())
    }

    /// Waits for the pieces of a copy that failed, which nothing else would keep apart from later work.
    fn settle(&self) {
        self.queue.if_idle(true, || {});
        self.queue.poll();
    }
}

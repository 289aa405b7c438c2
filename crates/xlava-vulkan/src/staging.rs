//! Copies between the host and memory that it cannot reach, through a ring of bounded size.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;

use crate::Result;
use crate::buffer::Extent;
use crate::memory::{ALIGNMENT, Block, Heap, Purpose};
use crate::queue::Queue;

/// A copy moves in pieces of this fraction of the ring, so that the host and the device work at the same time.
const PIECES: u64 = 4;

pub(crate) struct Ring {
    heap: Arc<Heap>,
    capacity: u64,
    /// Allocated on first use.
    block: Option<Arc<Block>>,
    /// Positions count up for ever; the offset is the position modulo the capacity.
    head: u64,
    /// The position and submission of each piece that the device may still be using.
    pieces: VecDeque<(u64, u64)>,
}

impl Ring {
    pub(crate) fn new(heap: Arc<Heap>, capacity: u64) -> Self {
        let capacity = capacity.clamp(1, 1 << 30).next_multiple_of(PIECES * ALIGNMENT);
        Self { heap, capacity, block: None, head: 0, pieces: VecDeque::new() }
    }

    /// Returns the submission after which `destination` holds `data`.
    pub(crate) fn upload(&mut self, queue: &Queue, destination: &Extent, data: &[u8]) -> Result<u64> {
        let (mut done, mut last) = (0, 0);
        for piece in data.chunks((self.capacity / PIECES) as usize) {
            let size = piece.len() as u64;
            let (ring, offset) = self.reserve(queue, size)?;
            ring.write(offset, piece)?;
            let region =
                vk::BufferCopy { src_offset: ring.start + offset, dst_offset: destination.raw_offset() + done, size };
            last = self.copy(queue, (ring.raw, destination.block.raw), region, destination)?;
            done += size;
        }
        Ok(last)
    }

    pub(crate) fn download(&mut self, queue: &Queue, source: &Extent, data: &mut [u8]) -> Result<()> {
        let finish = |(ring, offset, submission, piece): (Arc<Block>, u64, u64, &mut [u8])| {
            queue.wait(submission).and_then(|()| ring.read(offset, piece))
        };
        let (mut done, mut previous) = (0, None);
        // Two pieces in a row never overlap, so the host reads one while the device fills the next.
        for piece in data.chunks_mut((self.capacity / PIECES) as usize) {
            let size = piece.len() as u64;
            let (ring, offset) = self.reserve(queue, size)?;
            let region =
                vk::BufferCopy { src_offset: source.raw_offset() + done, dst_offset: ring.start + offset, size };
            let submission = self.copy(queue, (source.block.raw, ring.raw), region, source)?;
            previous.replace((ring, offset, submission, piece)).map_or(Ok(()), finish)?;
            done += size;
        }
        previous.map_or(Ok(()), finish)
    }

    /// Moves the head to a free range of `size` bytes, waiting for the device if the ring is full.
    fn reserve(&mut self, queue: &Queue, size: u64) -> Result<(Arc<Block>, u64)> {
        let block = match &self.block {
            Some(block) => block.clone(),
            None => self.block.insert(Arc::new(self.heap.allocate(self.capacity, Purpose::Staging)?)).clone(),
        };
        if self.head % self.capacity + size > self.capacity {
            self.head = self.head.next_multiple_of(self.capacity);
        }
        while let Some(&(position, submission)) = self.pieces.front()
            && position + self.capacity < self.head + size
        {
            queue.wait(submission)?;
            self.pieces.pop_front();
        }
        Ok((block, self.head % self.capacity))
    }

    /// Submits the copy of the piece at the head, and moves the head past it.
    fn copy(
        &mut self,
        queue: &Queue,
        (from, to): (vk::Buffer, vk::Buffer),
        region: vk::BufferCopy,
        buffer: &Extent,
    ) -> Result<u64> {
        // SAFETY: the region lies inside the ring and the buffer, and both are held.
        let submission = unsafe {
            queue.run((self.block.clone(), buffer.clone()), |device, commands| {
                device.cmd_copy_buffer(commands.raw, from, to, &[region]);
            })?
        };
        self.pieces.push_back((self.head, submission));
        // Whole atoms, so that flushing one piece cannot touch another.
        self.head += region.size.next_multiple_of(ALIGNMENT);
        Ok(submission)
    }
}

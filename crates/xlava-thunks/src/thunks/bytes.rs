//! The kernel behind copies and fills. Vulkan's own commands name their buffers, so they could not be replayed.

use xlava_program::{ALIGNMENT, Slice};
use xlava_vulkan::{DeviceKind, Entry, Pipeline};

use crate::Result;
use crate::plan::Planner;

pub(super) enum Source {
    Memory(Slice),
    /// Eight bytes, repeated from the start of the destination's first block.
    Pattern(Entry),
}

/// Whether Vulkan's own command is worth a submission of its own: a software driver runs it as `memcpy` or `memset`,
/// some ten times as fast as any kernel. On any device it takes what has too many blocks for the kernel's 32 bits.
pub(super) fn prefers_command(device: DeviceKind, size: u64) -> bool {
    size >= if device == DeviceKind::Software { 256 << 10 } else { ALIGNMENT << 31 }
}

/// Sets exactly the bytes of `destination`. The row is described in `bytes.comp`.
pub(super) fn plan(planner: &mut Planner<'_>, source: Source, destination: Slice) -> Result<()> {
    if destination.size == 0 {
        return Ok(());
    }
    let (device, kernel) = (planner.runtime.device(), &planner.runtime.0.bytes_kernel);
    let pipeline = match kernel.get() {
        Some(pipeline) => pipeline,
        None => {
            let built = Pipeline::from_trusted_spirv(device, include_bytes!("bytes.spv"), None)?;
            kernel.get_or_init(|| built)
        }
    };

    let first_block = |slice: Slice| {
        let head = slice.offset % ALIGNMENT;
        planner.address(Slice::new(slice.allocation, slice.offset - head, head + slice.size))
    };
    let (source, skew, is_fill) = match source {
        Source::Memory(slice) => (first_block(slice)?, slice.offset % ALIGNMENT, 0),
        Source::Pattern(pattern) => (pattern, 0, 1),
    };
    let (head, tail) = (destination.offset % ALIGNMENT, (destination.end() - 1) % ALIGNMENT + 1);
    let blocks = (head + destination.size).div_ceil(ALIGNMENT);
    // Starting a workgroup costs a CPU far more than a GPU.
    let least_span = if device.info().kind == DeviceKind::Software { 4096 } else { 256 };
    let span = blocks.div_ceil(device.target().limits.workgroup_count[0].into()).next_multiple_of(least_span);

    let pair = |low: u64, high: u64| Entry::Value(low | high << 32);
    let row = [first_block(destination)?, source, pair(blocks, span), pair(head, tail), pair(skew, is_fill)];
    let work = destination.size / 2 * u64::from(device.target().tuning.store_cost);
    planner.dispatch(pipeline.clone(), row, [blocks.div_ceil(span) as u32, 1, 1], work)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_never_gets_more_blocks_than_it_can_count() {
        let sizes = [1 << 30, u64::from(u32::MAX) * ALIGNMENT];
        assert_eq!(sizes.map(|size| prefers_command(DeviceKind::Discrete, size)), [false, true]);
    }
}

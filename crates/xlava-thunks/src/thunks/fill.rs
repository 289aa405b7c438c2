//! A fill with four repeating bytes.

use xlava_program::Slice;
use xlava_vulkan::Entry;

use super::bytes::{self, Source};
use crate::Result;
use crate::plan::Planner;

pub(super) fn plan(planner: &mut Planner<'_>, pattern: u32, destination: Slice) -> Result<()> {
    let is_paged = !planner.is_contiguous(destination);
    if is_paged || bytes::prefers_command(planner.runtime.device().info().kind, destination.size) {
        planner.transfer(move |run| Ok(run.stream()?.fill(&run.buffer(destination)?, pattern)?));
        return Ok(());
    }
    // The pattern starts at the slice, and the kernel's at the block.
    let word = u64::from(pattern.rotate_left(8 * (destination.offset % 4) as u32));
    bytes::plan(planner, Source::Pattern(Entry::Value(word << 32 | word)), destination)
}

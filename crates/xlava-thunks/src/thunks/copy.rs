//! A copy from device to device.

use xlava_program::Slice;

use super::bytes::{self, Source};
use crate::Result;
use crate::plan::Planner;

pub(super) fn plan(planner: &mut Planner<'_>, source: Slice, destination: Slice) -> Result<()> {
    let is_paged = !planner.is_contiguous(source) || !planner.is_contiguous(destination);
    if is_paged || bytes::prefers_command(planner.runtime.device().info().kind, source.size) {
        planner.transfer(move |run| Ok(run.stream()?.copy(&run.buffer(destination)?, &run.buffer(source)?)?));
        return Ok(());
    }
    bytes::plan(planner, Source::Memory(source), destination)
}

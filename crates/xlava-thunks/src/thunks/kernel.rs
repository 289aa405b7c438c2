//! One dispatch of one of the program's kernels.

use xlava_program::{Access, KernelId, Slice};

use crate::Result;
use crate::plan::Planner;

pub(super) fn plan(
    planner: &mut Planner<'_>,
    kernel: KernelId,
    arguments: &[(Slice, Access)],
    groups: [u32; 3],
    work: u64,
) -> Result<()> {
    let row = arguments.iter().map(|&(slice, _)| planner.argument(slice)).collect::<Result<Vec<_>>>()?;
    let pipeline = (*planner.pipelines[kernel.index()]).clone();
    if planner.program.kernels[kernel.index()].reads_grid_size() {
        return planner.dispatch(pipeline, row, groups, work);
    }
    planner.dispatch_in_parts(pipeline, row, groups, work)
}

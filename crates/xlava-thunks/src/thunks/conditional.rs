//! A choice among branches, made on the host.

use xlava_program::{Selector, Sequence};

use crate::plan::Planner;
use crate::{Error, Result};

pub(super) fn plan(planner: &mut Planner<'_>, selector: Selector, branches: &[Sequence]) -> Result<()> {
    let branches = branches.iter().map(|branch| planner.steps(branch)).collect::<Result<Vec<_>>>()?;
    planner.host(move |run| {
        let chosen = match selector {
            Selector::Predicate(slice) => usize::from(run.read(slice)? == [0]),
            // Read as unsigned, a negative index is out of range too.
            Selector::Index(slice) => (u32::from_le_bytes(run.read(slice)?) as usize).min(branches.len() - 1),
            _ => return Err(Error::Unimplemented("selector")),
        };
        run.steps(&branches[chosen])
    });
    Ok(())
}

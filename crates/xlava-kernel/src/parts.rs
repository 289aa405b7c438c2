//! Several kernels in one. Each *part* is written as if it were a whole kernel, and runs on some of the workgroups.

use crate::ir::{Barrier, NodeId, Ordered};
use crate::{Index, Kernel, Shader, Threads, Type, Value};

/// The invocations that run a part.
#[derive(Clone)]
pub struct Assignment {
    /// How many workgroups they form. If the part has more, they take them in turns.
    pub workgroups: usize,
    /// Which of those this one is.
    pub workgroup: Index,
    /// This invocation's number within it.
    pub thread: Index,
}

/// The part that is being built.
#[derive(Clone)]
pub(crate) struct Part {
    /// Different for each part of the kernel.
    pub number: usize,
    /// Where each of its arguments is in the address table's row.
    pub arguments: Vec<Index>,
    pub subgroup_size: Option<u32>,
    /// Whether this invocation's stores count.
    stores: NodeId,
    /// The invocations of a workgroup that have work of their own.
    width: usize,
    assignment: Assignment,
    cooperates: bool,
}

impl Shader {
    /// The invocations of a workgroup of `threads` that can do this kernel's work. A barrier stops the whole
    /// workgroup, so a kernel that has one cannot share it.
    fn width_among(&self, threads: usize) -> usize {
        if self.cooperates { self.threads } else { threads }
    }

    /// The workgroups of `threads` that it takes to run this kernel as a part, in one turn.
    pub fn workgroups_of(&self, threads: usize) -> usize {
        (self.workgroups.iter().product::<u32>() as usize * self.threads).div_ceil(self.width_among(threads))
    }
}

impl Kernel {
    /// Builds a part. `build` must make the calls that made `alone`, whose threads must divide this kernel's.
    ///
    /// No load is shared with another part or moved out of this one, so it sees what earlier parts stored.
    pub fn part(&self, alone: &Shader, arguments: Vec<Index>, assignment: Assignment, build: impl FnOnce()) {
        let width = alone.width_among(self.grid.get().threads as usize);
        // Invocations beyond the width must reach the barriers too, so they mirror the first ones and store nothing.
        let stores = self.below(&assignment.thread, width).id;
        let Shader { subgroup_size, cooperates, .. } = *alone;
        let number = self.state.borrow().function.blocks.len();
        self.part.replace(Some(Part { number, arguments, subgroup_size, stores, width, assignment, cooperates }));
        self.either(self.boolean(true), build, || ());
        self.part.replace(None);
    }

    /// What [`Kernel::launch`] does within `part`.
    pub(crate) fn launch_part(&self, part: Part, workgroups: usize, threads: Threads, body: impl FnOnce(Index, Index)) {
        let (Assignment { workgroups: assigned, workgroup, thread }, invocations) =
            (&part.assignment, workgroups * threads.count);
        self.repeat(invocations.div_ceil(part.width * assigned), |turn| {
            let invocation = (turn * *assigned + workgroup) * part.width + thread % part.width;
            let (group, thread) = (&invocation / threads.count, &invocation % threads.count);
            self.when(self.below(&group, workgroups), || body(group.within(workgroups), thread));
            if part.cooperates && invocations > part.width * assigned {
                self.barrier();
            }
        });
    }

    /// Whether this invocation's stores count.
    pub(crate) fn stores(&self) -> Value<'_> {
        self.part.borrow().as_ref().map_or_else(|| self.boolean(true), |part| self.value(part.stores))
    }

    /// Waits for the whole workgroup, and makes what it stored in its arguments visible.
    pub fn synchronize(&self) {
        self.state.borrow_mut().function.coherent = true;
        self.push(Ordered::Barrier(Barrier::Arguments), Type::Bool, &[]);
    }
}

//! The grid that a kernel runs on, and shuffles within its subgroups.

use crate::ir::{Builtin, NodeId, Ordered, Pure};
use crate::{Bundle, Index, Kernel, Type, Value};

/// The invocations of one workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    /// How many there are.
    pub count: usize,
    /// Whether they are to form full subgroups of the target's size, which shuffles need. Has no effect where the
    /// target has no such size, or it does not divide `count`.
    pub in_subgroups: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Grid {
    pub workgroups: [u32; 3],
    pub threads: u32,
    pub subgroup_size: Option<u32>,
}

impl Kernel {
    fn builtin(&self, builtin: Builtin, extent: usize) -> Index {
        self.intern(Pure::Builtin(builtin), Type::U32, &[]).assume_index(0, extent as i64 - 1)
    }

    /// Makes `body` the kernel. It gets the number of its workgroup, and its own number within that.
    pub fn launch(&self, workgroups: usize, threads: Threads, body: impl FnOnce(Index, Index)) {
        let part = self.part.borrow().clone();
        if let Some(part) = part {
            return self.launch_part(part, workgroups, threads, body);
        }
        let limits = &self.target().limits;
        let subgroup_size =
            limits.subgroup_size.filter(|&size| threads.in_subgroups && threads.count.is_multiple_of(size as usize));

        // More workgroups than one axis takes spill onto the next, and the few in excess do nothing.
        let [most_x, most_y, most_z] = limits.workgroup_count.map(|most| most as usize);
        let rows = workgroups.div_ceil(most_x).max(1);
        let z = rows.div_ceil(most_y);
        let extents = [workgroups.div_ceil(rows), rows.div_ceil(z), z];
        self.check_limit("layers of workgroups", z as u64, most_z as u64);
        self.check_limit("invocations in a workgroup", threads.count as u64, limits.workgroup_size.into());
        self.grid.set(Grid { workgroups: extents.map(|n| n as u32), threads: threads.count as u32, subgroup_size });
        if workgroups == 0 {
            return;
        }

        let axis = |axis: usize| self.builtin(Builtin::Workgroup(axis as u32), extents[axis]);
        let group = (axis(2) * extents[1] + axis(1)) * extents[0] + axis(0);
        // Vulkan does not say which invocations share a subgroup, so number them by their subgroups.
        let thread = match subgroup_size.map(|size| size as usize) {
            Some(size) => {
                self.builtin(Builtin::Subgroup, threads.count / size) * size + self.builtin(Builtin::Lane, size)
            }
            None => self.builtin(Builtin::Thread, threads.count),
        };
        self.when(self.below(&group, workgroups), || body(group.within(workgroups), thread));
    }

    /// The lane's number, if `index` varies with that alone and the target prefers uniform addresses.
    pub(crate) fn lane_of(&self, index: &Index) -> Option<Value<'_>> {
        if !self.target().tuning.cheap_uniform_loads || self.subgroup_size() == 1 {
            return None;
        }
        let lane = self.intern(Pure::Builtin(Builtin::Lane), Type::U32, &[]);
        let varies = |id| id != lane.id.0 && !self.state.borrow().function[NodeId(id)].uniform;
        (index.mentions(&|id| id == lane.id.0) && !index.mentions(&varies)).then_some(lane)
    }

    /// The lanes that a shuffle spans: one, unless the kernel was launched in subgroups.
    pub fn subgroup_size(&self) -> usize {
        let size = self.part.borrow().as_ref().map_or(self.grid.get().subgroup_size, |part| part.subgroup_size);
        size.map_or(1, |size| size as usize)
    }

    /// The values of the lane whose number differs from this one's by the bits of `mask`. All lanes must take part.
    pub fn shuffle_xor<'k, T: Bundle<'k>>(&'k self, values: &T, mask: usize) -> T {
        self.across_lanes(Ordered::ShuffleXor, values, mask)
    }

    /// The values of lane `lane`. All lanes must take part.
    pub fn broadcast<'k, T: Bundle<'k>>(&'k self, values: &T, lane: usize) -> T {
        self.across_lanes(Ordered::Broadcast, values, lane)
    }

    /// Moves word by word, since wider types need a feature of their own.
    fn across_lanes<'k, T: Bundle<'k>>(&'k self, op: Ordered, values: &T, lane: usize) -> T {
        assert!(lane < self.subgroup_size(), "a shuffle stays within its subgroup");
        let word = |x: Value<'k>| self.push(op.clone(), x.ty, &[x, self.constant(Type::U32, lane)]);
        values.map_values(&mut |x| match x.ty.bits() {
            1 => word(x.cast(Type::U32)).cast(Type::Bool),
            32 => word(x),
            _ => Value::join(word(x.low()), word(x.high()), x.ty),
        })
    }
}

//! Compiled kernels.

use std::sync::Arc;

use xlava_target::Features;

/// A position in [`Program::kernels`](crate::Program::kernels).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelId(pub u32);

impl KernelId {
    /// The position as an index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A SPIR-V compute shader with the entry point `main`, a one-dimensional workgroup and no descriptors.
///
/// Its one push constant is the 64-bit device address of a row that holds one 64-bit device address for each argument.
/// That of a [paged](crate::Program::paging) argument leads to a list of such addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Kernel {
    /// A name for messages and profiles.
    pub name: String,
    /// The module's words.
    pub spirv: Arc<[u32]>,
    /// What the device must support.
    pub features: Features,
    /// The subgroup size that the kernel is written for, if it depends on one.
    pub subgroup_size: Option<u32>,
}

impl Kernel {
    /// A kernel that needs no optional feature and runs at any subgroup size.
    pub fn new(name: impl Into<String>, spirv: impl Into<Arc<[u32]>>) -> Self {
        Self { name: name.into(), spirv: spirv.into(), features: Features::default(), subgroup_size: None }
    }

    /// The same kernel, needing `features`.
    #[must_use]
    pub fn with_features(self, features: Features) -> Self {
        Self { features, ..self }
    }

    /// The same kernel, needing subgroups of that size if one is given.
    #[must_use]
    pub fn with_subgroup_size(self, subgroup_size: Option<u32>) -> Self {
        Self { subgroup_size, ..self }
    }

    /// Whether it reads `NumWorkgroups`, and so cannot run on a part of its grid. Not part of the API.
    #[doc(hidden)]
    pub fn reads_grid_size(&self) -> bool {
        const FUNCTION: u32 = 54;
        const DECORATE: u32 = 71;
        const BUILT_IN: u32 = 11;
        const NUM_WORKGROUPS: u32 = 24;
        let mut declarations = crate::needs::instructions(&self.spirv).take_while(|&(_, opcode, _)| opcode != FUNCTION);
        declarations
            .any(|(_, opcode, operands)| matches!((opcode, operands), (DECORATE, [_, BUILT_IN, NUM_WORKGROUPS])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_num_workgroups_ties_a_kernel_to_its_grid() {
        // A header, and `OpDecorate %1 BuiltIn` with `NumWorkgroups` or `WorkgroupId`.
        let decorated = |builtin| Kernel::new("k", [0x0723_0203, 0x0001_0500, 0, 2, 0, 4 << 16 | 71, 1, 11, builtin]);
        assert_eq!([24, 26].map(|builtin| decorated(builtin).reads_grid_size()), [true, false]);
    }
}

//! What a device can do, beyond the floor of Vulkan 1.2 with device addresses and timeline semaphores.

use crate::{MatrixUnits, Paging};

/// Optional abilities. The default has none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Features {
    /// 64-bit integer arithmetic (`shaderInt64`). Emulated where missing.
    pub int64: bool,
    /// 16-bit float arithmetic (`shaderFloat16`).
    pub float16: bool,
    /// 64-bit float arithmetic (`shaderFloat64`). Emulated where missing.
    pub float64: bool,
    /// Loads and stores of single bytes (`storageBuffer8BitAccess`). Emulated where missing.
    pub storage8: bool,
    /// Loads and stores of 16-bit values (`storageBuffer16BitAccess`). Emulated where missing.
    pub storage16: bool,
    /// Kernels can ask that f32 keep signed zeros, infinities and NaN (`shaderSignedZeroInfNanPreserveFloat32`).
    pub preserve_specials32: bool,
    /// The same for f64.
    pub preserve_specials64: bool,
    /// The same for f16.
    pub preserve_specials16: bool,
    /// Kernels can ask that f16 keep its subnormals (`shaderDenormPreserveFloat16`).
    pub preserve_subnormals16: bool,
    /// Kernels can ask that f16 round to nearest even (`shaderRoundingModeRTEFloat16`). With the two before it and
    /// `float16`, the hardware rounds f16 results. Otherwise that is emulated.
    pub round_to_even16: bool,
    /// Cooperative matrices (`VK_KHR_cooperative_matrix`).
    pub matrices: MatrixUnits,
}

impl Features {
    /// The Vulkan names of the features that `self` has and `available` lacks.
    pub fn missing_from(&self, available: &Features) -> Vec<&'static str> {
        let (mut wanted, mut available) = (*self, *available);
        let pairs = wanted.by_name().zip(available.by_name());
        pairs.filter(|((_, wanted), (_, present))| **wanted && !**present).map(|((name, _), _)| name).collect()
    }

    /// These features and the one of that Vulkan name, if it is known.
    pub fn with(mut self, name: &str) -> Option<Features> {
        *self.by_name().find(|entry| entry.0 == name)?.1 = true;
        Some(self)
    }

    /// The features that either side has.
    #[must_use]
    pub fn union(mut self, mut other: Features) -> Features {
        self.by_name().zip(other.by_name()).for_each(|((_, own), (_, other))| *own |= *other);
        self
    }

    /// Compiled programs store these names.
    fn by_name(&mut self) -> impl Iterator<Item = (&'static str, &mut bool)> {
        let scalars = [
            ("shaderInt64", &mut self.int64),
            ("shaderFloat16", &mut self.float16),
            ("shaderFloat64", &mut self.float64),
            ("storageBuffer8BitAccess", &mut self.storage8),
            ("storageBuffer16BitAccess", &mut self.storage16),
            ("shaderSignedZeroInfNanPreserveFloat32", &mut self.preserve_specials32),
            ("shaderSignedZeroInfNanPreserveFloat64", &mut self.preserve_specials64),
            ("shaderSignedZeroInfNanPreserveFloat16", &mut self.preserve_specials16),
            ("shaderDenormPreserveFloat16", &mut self.preserve_subnormals16),
            ("shaderRoundingModeRTEFloat16", &mut self.round_to_even16),
        ];
        scalars.into_iter().chain(self.matrices.by_name())
    }
}

/// Sizes that kernels and buffers must stay within. The default is what Vulkan guarantees of every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// Invocations in a one-dimensional workgroup.
    pub workgroup_size: u32,
    /// Workgroups of one dispatch along each axis.
    pub workgroup_count: [u32; 3],
    /// Bytes of shared memory for a workgroup.
    pub shared_memory_bytes: u32,
    /// Bytes in one allocation. A larger array is [paged](Self::paging).
    pub allocation_bytes: u64,
    /// The lanes in a subgroup, if compute kernels have subgroup shuffles and ballots and the size is certain:
    /// fixed by the hardware, or pinned for each pipeline. Kernels use no subgroup operation without it.
    pub subgroup_size: Option<u32>,
}

impl Limits {
    /// How arrays above [`allocation_bytes`](Self::allocation_bytes) are cut up.
    pub fn paging(&self) -> Paging {
        Paging::new(self.allocation_bytes)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            workgroup_size: 128,
            workgroup_count: [65_535; 3],
            shared_memory_bytes: 16 << 10,
            allocation_bytes: 1 << 30,
            subgroup_size: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_features_are_named_as_vulkan_names_them() {
        let wanted =
            Features { int64: true, ..Features::default() }.union(Features { float64: true, ..Features::default() });
        let available = Features { int64: true, storage8: true, ..Features::default() };
        assert_eq!(wanted.missing_from(&available), ["shaderFloat64"]);
    }
}

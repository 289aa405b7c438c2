//! Targets that can be named without a device.

use crate::{Family, Features, Limits, MatrixInput, MatrixUnits, Target};

const EVERY_TYPE: Features = Features {
    int64: true,
    float16: true,
    float64: true,
    storage8: true,
    storage16: true,
    preserve_specials32: true,
    preserve_specials64: true,
    preserve_specials16: false,
    preserve_subnormals16: false,
    round_to_even16: false,
    matrices: MatrixUnits::NONE,
};
const EXACT_F16: Features =
    Features { preserve_specials16: true, preserve_subnormals16: true, round_to_even16: true, ..EVERY_TYPE };
const NO_F64: Features = Features { float64: false, preserve_specials64: false, ..EVERY_TYPE };
const WORDS_ONLY: Features = Features { int64: false, float16: false, storage8: false, storage16: false, ..NO_F64 };
const NOTHING: Features = Features { preserve_specials32: false, ..WORDS_ONLY };

const fn limits(workgroup_size: u32, shared_kib: u32, allocation_gib: u64, subgroup_size: Option<u32>) -> Limits {
    Limits {
        workgroup_size,
        workgroup_count: [65_535; 3],
        shared_memory_bytes: shared_kib << 10,
        allocation_bytes: allocation_gib << 30,
        subgroup_size,
    }
}

/// A vendor's entry holds what its whole recent range has in common, on every driver. RADV gives AMD's chips 64 KiB of
/// shared memory, but AMD's driver for Windows only 32.
const NAMED: [(&str, Family, Features, Limits); 11] = [
    ("portable", Family::Unknown, NOTHING, limits(128, 16, 1, None)),
    ("nvidia", Family::Nvidia, EVERY_TYPE, limits(1024, 48, 2, Some(32))),
    ("amd", Family::Amd, EVERY_TYPE, limits(1024, 32, 2, Some(64))),
    ("amd-rdna3", Family::Amd, EXACT_F16, limits(1024, 32, 2, Some(64))),
    ("amd-rdna4", Family::Amd, EXACT_F16, limits(1024, 32, 2, Some(64))),
    ("intel", Family::Intel, NO_F64, limits(512, 32, 2, Some(16))),
    ("apple", Family::Apple, NO_F64, limits(1024, 32, 2, Some(32))),
    ("mobile", Family::Mobile, NOTHING, limits(256, 16, 1, None)),
    ("lavapipe", Family::Lavapipe { major: 26 }, EVERY_TYPE, limits(1024, 32, 2, Some(8))),
    ("lavapipe-22", Family::Lavapipe { major: 22 }, EVERY_TYPE, limits(1024, 32, 2, Some(8))),
    ("swiftshader", Family::OtherSoftware, WORDS_ONLY, limits(256, 32, 1, Some(4))),
];

/// The forms of cooperative matrices that each target has.
const MATRICES: [(&str, MatrixInput, [u32; 3]); 9] = [
    ("nvidia", MatrixInput::F16, [16, 16, 16]),
    ("nvidia", MatrixInput::S8, [16, 16, 32]),
    ("amd-rdna3", MatrixInput::F16, [16, 16, 16]),
    ("amd-rdna3", MatrixInput::S8, [16, 16, 16]),
    ("amd-rdna4", MatrixInput::F16, [16, 16, 16]),
    ("amd-rdna4", MatrixInput::S8, [16, 16, 16]),
    ("amd-rdna4", MatrixInput::Bf16, [16, 16, 16]),
    ("lavapipe", MatrixInput::F16, [8, 8, 8]),
    ("lavapipe", MatrixInput::S8, [8, 8, 8]),
];

impl Target {
    /// The target of that name. `portable` runs on every device that meets the floor.
    pub fn named(name: &str) -> Option<Target> {
        let &(name, family, mut features, limits) = NAMED.iter().find(|entry| entry.0.eq_ignore_ascii_case(name))?;
        for &(_, input, size) in MATRICES.iter().filter(|entry| entry.0 == name) {
            features.matrices = features.matrices.with(input, size);
        }
        Some(Target::new(name, family, features, limits))
    }

    /// Every name that [`Target::named`] knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|entry| entry.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn portable_asks_for_no_more_than_vulkan_guarantees() {
        let portable = Target::named("portable").unwrap();
        assert_eq!((portable.features, portable.limits), (Features::default(), Limits::default()));
    }

    #[test]
    fn every_listed_name_resolves_and_no_other() {
        assert!(Target::names().all(|name| Target::named(name).is_some_and(|target| target.name == name)));
        assert_eq!(Target::named("cuda"), None);
    }
}

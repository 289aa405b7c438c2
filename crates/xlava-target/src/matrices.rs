//! Cooperative matrices: small products that a whole subgroup does at once, on hardware made for it.

use std::fmt;

/// What the factors of a cooperative product are. Its sums have 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixInput {
    /// 16-bit IEEE floats.
    F16,
    /// Signed bytes.
    S8,
    /// bfloat16 (`VK_KHR_shader_bfloat16`).
    Bf16,
}

/// One form of cooperative product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MatrixUnit {
    /// The type of the factors.
    pub input: MatrixInput,
    /// The rows and columns of the sums, and the products in each.
    pub size: [u32; 3],
}

/// Such as `16x16x16 bf16`.
impl fmt::Display for MatrixUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [m, n, k] = self.size;
        let input = match self.input {
            MatrixInput::F16 => "f16",
            MatrixInput::S8 => "s8",
            MatrixInput::Bf16 => "bf16",
        };
        write!(f, "{m}x{n}x{k} {input}")
    }
}

/// The forms that kernels can use, each type's largest first. Compiled programs store these names, so none may change.
const KNOWN: [(&str, MatrixInput, [u32; 3]); 11] = [
    ("cooperativeMatrix 16x16x16 f16", MatrixInput::F16, [16, 16, 16]),
    ("cooperativeMatrix 8x16x16 f16", MatrixInput::F16, [8, 16, 16]),
    ("cooperativeMatrix 8x8x16 f16", MatrixInput::F16, [8, 8, 16]),
    ("cooperativeMatrix 8x8x8 f16", MatrixInput::F16, [8, 8, 8]),
    ("cooperativeMatrix 16x16x32 s8", MatrixInput::S8, [16, 16, 32]),
    ("cooperativeMatrix 16x16x16 s8", MatrixInput::S8, [16, 16, 16]),
    ("cooperativeMatrix 8x16x32 s8", MatrixInput::S8, [8, 16, 32]),
    ("cooperativeMatrix 8x8x8 s8", MatrixInput::S8, [8, 8, 8]),
    ("cooperativeMatrix 16x16x16 bf16", MatrixInput::Bf16, [16, 16, 16]),
    ("cooperativeMatrix 8x16x16 bf16", MatrixInput::Bf16, [8, 16, 16]),
    ("cooperativeMatrix 8x8x16 bf16", MatrixInput::Bf16, [8, 8, 16]),
];

/// A set of [`MatrixUnit`]s. A device that has one also has Vulkan's memory model, and the factors' type in kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MatrixUnits([bool; KNOWN.len()]);

impl MatrixUnits {
    pub(crate) const NONE: Self = Self([false; KNOWN.len()]);

    /// These and one more, if it is a form that kernels can use.
    #[must_use]
    pub fn with(mut self, input: MatrixInput, size: [u32; 3]) -> Self {
        self.0.iter_mut().zip(KNOWN).for_each(|(has, known)| *has |= (known.1, known.2) == (input, size));
        self
    }

    /// These, less one.
    #[must_use]
    pub fn without(self, unit: MatrixUnit) -> Self {
        let others = self.iter().filter(|&other| other != unit);
        others.fold(Self::NONE, |units, other| units.with(other.input, other.size))
    }

    /// Every one, with each type's largest first.
    pub fn iter(&self) -> impl Iterator<Item = MatrixUnit> + use<> {
        let present = self.0.into_iter().zip(KNOWN).filter(|&(has, _)| has);
        present.map(|(_, (_, input, size))| MatrixUnit { input, size })
    }

    /// The largest one for factors of that type.
    pub fn best(&self, input: MatrixInput) -> Option<MatrixUnit> {
        self.iter().find(|unit| unit.input == input)
    }

    pub(crate) fn by_name(&mut self) -> impl Iterator<Item = (&'static str, &mut bool)> {
        KNOWN.iter().map(|known| known.0).zip(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_name_spells_its_form() {
        for (name, input, size) in KNOWN {
            assert_eq!(name, format!("cooperativeMatrix {}", MatrixUnit { input, size }));
        }
    }

    #[test]
    fn without_the_largest_form_the_next_is_best() {
        let units = MatrixUnits::NONE.with(MatrixInput::Bf16, [8, 16, 16]).with(MatrixInput::Bf16, [16, 16, 16]);
        let largest = units.best(MatrixInput::Bf16).unwrap();
        assert_eq!(largest.size, [16, 16, 16]);
        assert_eq!(units.without(largest).best(MatrixInput::Bf16).unwrap().size, [8, 16, 16]);
        assert_eq!(units.best(MatrixInput::F16), None);
    }
}

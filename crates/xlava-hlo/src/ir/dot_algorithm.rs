//! What each [`DotAlgorithm`] means.

use xlava_shape::ElementType;

use crate::DotAlgorithm;

/// The arithmetic that a `dot` of real floats asks for.
///
/// Each factor is split into `parts` numbers that sum to about its value. All but the last are cut toward zero, and the
/// last is rounded. The result is the sum of the products of parts `i` and `j` for which `i + j < orders`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DotArithmetic {
    /// The type of a part.
    pub factor: ElementType,
    /// The mantissa bits of a part. Only TensorFloat-32 has fewer than its type.
    pub mantissa_bits: u32,
    /// The type that the whole sum is rounded to.
    pub sum: ElementType,
    /// How many parts a factor has.
    pub parts: usize,
    /// How many orders of magnitude of the products are kept.
    pub orders: usize,
}

impl DotAlgorithm {
    /// What the algorithm asks for, or `None` if it takes the operands as they are.
    pub fn arithmetic(self) -> Option<DotArithmetic> {
        use ElementType::{BF16, F16, F32, F64};
        let (factor, mantissa_bits, sum, parts, orders) = match self {
            Self::Unset | Self::AnyF8F32 | Self::AnyF8F32FastAccumulation => return None,
            Self::F16F16 => (F16, 10, F16, 1, 1),
            Self::F16F32 => (F16, 10, F32, 1, 1),
            Self::Bf16Bf16 => (BF16, 7, BF16, 1, 1),
            Self::Bf16F32 => (BF16, 7, F32, 1, 1),
            Self::Bf16F32X3 => (BF16, 7, F32, 2, 2),
            Self::Bf16F32X6 => (BF16, 7, F32, 3, 3),
            Self::Bf16F32X9 => (BF16, 7, F32, 3, 5),
            Self::Tf32F32 => (F32, 10, F32, 1, 1),
            Self::Tf32F32X3 => (F32, 10, F32, 2, 2),
            Self::F32F32 => (F32, 23, F32, 1, 1),
            Self::F64F64 => (F64, 52, F64, 1, 1),
        };
        Some(DotArithmetic { factor, mantissa_bits, sum, parts, orders })
    }
}

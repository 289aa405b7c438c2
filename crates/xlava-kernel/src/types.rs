//! The types of the kernel IR.

use std::fmt;

use xlava_target::{MatrixInput, MatrixUnit};

/// A machine type. Every element type is computed in one of the scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    U32,
    S32,
    U64,
    S64,
    /// Only for the conversions and arithmetic that round an `f16` element, which is otherwise held as an `F32`.
    F16,
    F32,
    F64,
    /// Two or four scalars, which memory is accessed by. Arithmetic is on their components.
    Vector(&'static Type, u32),
    /// A cooperative matrix.
    Matrix(MatrixUnit, MatrixRole),
}

/// What a cooperative matrix is to a product: M by K, K by N, or M by N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum MatrixRole {
    Lhs,
    Rhs,
    Accumulator,
}

/// Whether a matrix's rows or its columns are contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum MatrixOrder {
    RowMajor,
    ColumnMajor,
}

impl MatrixRole {
    /// The rows and columns of such a matrix.
    pub(crate) fn size(self, unit: MatrixUnit) -> [u32; 2] {
        let [m, n, k] = unit.size;
        match self {
            MatrixRole::Lhs => [m, k],
            MatrixRole::Rhs => [k, n],
            MatrixRole::Accumulator => [m, n],
        }
    }

    /// The width of such a matrix's components.
    pub(crate) fn component_bits(self, unit: MatrixUnit) -> u32 {
        match (self, unit.input) {
            (MatrixRole::Accumulator, _) => 32,
            (_, MatrixInput::S8) => 8,
            _ => 16,
        }
    }
}

impl Type {
    /// Whether it is a scalar float.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64)
    }

    /// Whether it is `S32` or `S64`.
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S32 | Type::S64)
    }

    /// The width of a value, or of one component of a matrix.
    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::F16 => 16,
            Type::U32 | Type::S32 | Type::F32 => 32,
            Type::U64 | Type::S64 | Type::F64 => 64,
            Type::Vector(component, width) => component.bits() * width,
            Type::Matrix(unit, role) => role.component_bits(unit),
        }
    }

    /// The unsigned type that holds this one's bits.
    #[must_use]
    pub fn unsigned(self) -> Type {
        if self.bits() == 64 { Type::U64 } else { Type::U32 }
    }

    /// The signed type that holds this one's bits.
    #[must_use]
    pub fn signed(self) -> Type {
        if self.bits() == 64 { Type::S64 } else { Type::S32 }
    }

    pub(crate) fn is_wide_integer(self) -> bool {
        matches!(self, Type::U64 | Type::S64)
    }

    pub(crate) fn is_scalar(self) -> bool {
        !matches!(self, Type::Vector(..) | Type::Matrix(..))
    }

    /// A vector of `width` such scalars. One alone stays a scalar.
    pub(crate) fn vector(self, width: usize) -> Type {
        let component = match self {
            _ if width == 1 => return self,
            Type::U32 => &Type::U32,
            Type::S32 => &Type::S32,
            Type::U64 => &Type::U64,
            Type::S64 => &Type::S64,
            Type::F16 => &Type::F16,
            Type::F32 => &Type::F32,
            Type::F64 => &Type::F64,
            Type::Bool | Type::Vector(..) | Type::Matrix(..) => unreachable!("there are no vectors of {self}"),
        };
        Type::Vector(component, width as u32)
    }

    /// The scalars of a vector, and how many it has. A scalar is its own one component.
    pub(crate) fn components(self) -> (Type, u32) {
        match self {
            Type::Vector(component, width) => (*component, width),
            _ => (self, 1),
        }
    }

    /// The scalar type whose arithmetic applies: its own, or that of an accumulator's components.
    pub(crate) fn arithmetic(self) -> Type {
        match self {
            Type::Matrix(MatrixUnit { input: MatrixInput::S8, .. }, _) => Type::S32,
            Type::Matrix(..) => Type::F32,
            _ => self,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Vector(component, width) => write!(f, "{component}x{width}"),
            Type::Matrix(unit, MatrixRole::Lhs) => write!(f, "lhs<{unit}>"),
            Type::Matrix(unit, MatrixRole::Rhs) => write!(f, "rhs<{unit}>"),
            Type::Matrix(unit, MatrixRole::Accumulator) => write!(f, "acc<{unit}>"),
            scalar => f.write_str(&format!("{scalar:?}").to_lowercase()),
        }
    }
}

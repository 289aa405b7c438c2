//! How a workgroup multiplies tiles in shared memory. GEMMs and attention are both made of this.

use std::fmt;

use xlava_shape::ElementType;
use xlava_target::{MatrixInput, MatrixUnit, Target};

use crate::analysis::Axis;

/// The widest access to shared memory, and to the arguments.
pub(crate) const VECTOR_BYTES: usize = 16;

/// A workgroup computes `m` × `n` results, and takes `k` terms of each at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tile {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GemmConfig {
    pub tile: Tile,
    /// The buffers for each operand. With two, one K tile is stored while the other is multiplied.
    pub stages: usize,
    pub mma: Mma,
    /// The axis along which each operand is contiguous in shared memory.
    pub lhs_contiguous: Axis,
    pub rhs_contiguous: Axis,
}

/// The instruction that multiplies and accumulates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mma {
    /// Each invocation has `m` × `n` accumulators, whose rows and columns come in runs of up to `run`.
    Fma { accumulator: ElementType, m: usize, n: usize, run: usize },
    /// Each subgroup of `lanes` has `m` × `n` cooperative matrices.
    Matrix { unit: MatrixUnit, lanes: usize, m: usize, n: usize },
}

/// How a `free` × `k` tile of an operand lies in shared memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SharedLayout {
    pub element: ElementType,
    pub free: usize,
    pub k: usize,
    pub contiguous: Axis,
    /// The elements in one access: 4, 8 or 16 bytes of them.
    pub vector: usize,
}

impl SharedLayout {
    pub(crate) fn extent(&self, axis: Axis) -> usize {
        if axis == Axis::Free { self.free } else { self.k }
    }

    /// The vectors from one line to the next. Sixteen spare bytes put the same place in different lines in different
    /// banks, and keep matrices aligned.
    pub(crate) fn pitch(&self) -> usize {
        match self.extent(self.contiguous) / self.vector {
            1 => 1,
            vectors => vectors + VECTOR_BYTES / self.vector_bytes(),
        }
    }

    /// The vectors in the whole tile.
    pub(crate) fn length(&self) -> usize {
        self.pitch() * self.extent(self.contiguous.other())
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        self.vector * self.element.byte_size()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.length() * self.vector_bytes()
    }
}

impl GemmConfig {
    /// How many invocations, or for matrices how many subgroups, lie along M and along N.
    pub(crate) fn grid(&self) -> [usize; 2] {
        match self.mma {
            Mma::Fma { m, n, .. } => [self.tile.m / m, self.tile.n / n],
            Mma::Matrix { unit, m, n, .. } => {
                let size = unit_size(unit);
                [self.tile.m / (m * size.m), self.tile.n / (n * size.n)]
            }
        }
    }

    pub(crate) fn threads(&self) -> usize {
        let [down, across] = self.grid();
        match self.mma {
            Mma::Fma { .. } => down * across,
            Mma::Matrix { lanes, .. } => down * across * lanes,
        }
    }

    pub(crate) fn lhs_layout(&self) -> SharedLayout {
        let (Mma::Fma { m, .. } | Mma::Matrix { m, .. }) = self.mma;
        self.operand_layout(self.tile.m, m, self.lhs_contiguous)
    }

    pub(crate) fn rhs_layout(&self) -> SharedLayout {
        let (Mma::Fma { n, .. } | Mma::Matrix { n, .. }) = self.mma;
        self.operand_layout(self.tile.n, n, self.rhs_contiguous)
    }

    fn operand_layout(&self, free: usize, owned: usize, contiguous: Axis) -> SharedLayout {
        let (element, most) = match self.mma {
            Mma::Fma { accumulator, run, .. } => (accumulator, run.min(owned)),
            // Each matrix must start on a vector.
            Mma::Matrix { unit, .. } => (factor_type(unit), unit_size(unit).k),
        };
        SharedLayout { element, free, k: self.tile.k, contiguous, vector: most.min(VECTOR_BYTES / element.byte_size()) }
    }

    /// Where a subgroup puts one row of its matrices of results, `columns` wide, for its lanes to read.
    pub(crate) fn staging_layout(&self, unit: MatrixUnit, columns: usize) -> SharedLayout {
        let element = if unit.input == MatrixInput::S8 { ElementType::S32 } else { ElementType::F32 };
        let vector = self.lhs_layout().vector_bytes() / element.byte_size();
        SharedLayout { element, free: unit_size(unit).m, k: columns, contiguous: Axis::K, vector }
    }

    pub(crate) fn shared_bytes(&self) -> usize {
        let operands = self.stages * (self.lhs_layout().bytes() + self.rhs_layout().bytes());
        match self.mma {
            Mma::Fma { .. } => operands,
            // The results are staged where the operands were.
            Mma::Matrix { unit, lanes, n, .. } => {
                operands.max(self.threads() / lanes * self.staging_layout(unit, n * unit_size(unit).n).bytes())
            }
        }
    }
}

pub(crate) fn unit_size(unit: MatrixUnit) -> Tile {
    let [m, n, k] = unit.size.map(|side| side as usize);
    Tile { m, n, k }
}

fn factor_type(unit: MatrixUnit) -> ElementType {
    match unit.input {
        MatrixInput::F16 => ElementType::F16,
        MatrixInput::Bf16 => ElementType::BF16,
        _ => ElementType::S8,
    }
}

/// The cooperative matrix that holds factors of all these types exactly, and the lanes of its subgroup.
pub(super) fn matrix_unit(
    target: &Target,
    factors: &[ElementType],
    accumulator: ElementType,
) -> Option<(MatrixUnit, usize)> {
    let float = factors.iter().copied().find(|ty| ty.is_float());
    let input = match (float, accumulator) {
        (Some(ElementType::F16), ElementType::F32) => MatrixInput::F16,
        (Some(ElementType::BF16), ElementType::F32) => MatrixInput::Bf16,
        (None, ElementType::S32) => MatrixInput::S8,
        _ => return None,
    };
    // Either kind of 16-bit float holds every whole number up to 256.
    let (least, greatest) = if float.is_some() { (-256, 256) } else { (i8::MIN.into(), i8::MAX.into()) };
    let is_exact = |ty: &ElementType| {
        Some(*ty) == float || ty.integer_range().is_some_and(|(min, max)| least <= min && max <= greatest)
    };
    let unit = target.features.matrices.best(input).filter(|_| factors.iter().all(is_exact))?;
    Some((unit, target.limits.subgroup_size? as usize))
}

/// The axis that should be contiguous in shared memory, for a factor of `unit` that is stored along `stored`.
pub(super) fn matrix_layout(target: &Target, unit: MatrixUnit, stored: Axis) -> Axis {
    // No hardware transposes bytes as it loads them.
    if target.tuning.transposing_matrix_loads && unit.input != MatrixInput::S8 { stored } else { Axis::K }
}

impl fmt::Display for GemmConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tile { m, n, k } = self.tile;
        let name = |axis, free| if axis == Axis::K { 'k' } else { free };
        let (lhs, rhs) = (name(self.lhs_contiguous, 'm'), name(self.rhs_contiguous, 'n'));
        write!(f, "tile={m}x{n}x{k} stages={} shared_layout={lhs}{rhs} ", self.stages)?;
        match self.mma {
            Mma::Fma { m, n, .. } => write!(f, "fma={m}x{n}"),
            Mma::Matrix { unit, m, n, .. } => write!(f, "matrices={m}x{n} of ({unit})"),
        }
    }
}

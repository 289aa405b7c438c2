//! Tiles in shared memory. They hold raw words, and are read and written in whole vectors.

use xlava_kernel::{Element, Index, Kernel, MatrixOrder, MatrixRole, Shared, Type, Value};
use xlava_target::MatrixUnit;

use crate::analysis::Axis;
use crate::schedule::tiling::{GemmConfig, Mma, SharedLayout};

#[derive(Clone)]
pub(crate) struct SharedTile<'k> {
    array: Shared<'k>,
    /// The position of its first vector.
    start: Index,
    pub layout: SharedLayout,
}

impl<'k> SharedTile<'k> {
    /// A tile at the start of a new array of `length` vectors.
    pub(crate) fn new(k: &'k Kernel, layout: SharedLayout, length: usize) -> Self {
        SharedTile { array: k.shared_vectors(Type::U32, layout.vector_bytes() / 4, length), start: 0.into(), layout }
    }

    /// The first stage of each operand of a GEMM.
    pub(super) fn for_operands(k: &'k Kernel, config: &GemmConfig) -> [Self; 2] {
        let (lhs, rhs) = (config.lhs_layout(), config.rhs_layout());
        match config.mma {
            Mma::Fma { .. } => [lhs, rhs].map(|layout| Self::new(k, layout, config.stages * layout.length())),
            // One array, all of which then serves to stage the results.
            Mma::Matrix { .. } => {
                let first = Self::new(k, lhs, config.shared_bytes() / lhs.vector_bytes());
                let second = first.alias(rhs, config.stages * lhs.length());
                [first, second]
            }
        }
    }

    /// Another tile in the same array, `offset` vectors further on. Its vectors must have as many bytes.
    pub(crate) fn alias(&self, layout: SharedLayout, offset: impl Into<Index>) -> Self {
        debug_assert_eq!(layout.vector_bytes(), self.layout.vector_bytes());
        SharedTile { array: self.array, start: &self.start + offset, layout }
    }

    /// The buffer of that number, where several follow one another.
    pub(super) fn stage(&self, number: &Index) -> Self {
        self.alias(self.layout, number * self.layout.length())
    }

    /// The part of this tile from `k` on.
    pub(crate) fn starting_at(&self, k: &Index) -> Self {
        SharedTile { start: self.position(&0.into(), k), ..self.clone() }
    }

    fn position(&self, free: &Index, k: &Index) -> Index {
        let (along, across) = if self.layout.contiguous == Axis::Free { (free, k) } else { (k, free) };
        &self.start + across * self.layout.pitch() + along / self.layout.vector
    }

    /// The vector that begins at this place.
    pub(crate) fn load(&self, free: &Index, k: &Index) -> Vec<Element<'k>> {
        Element::unpack(self.layout.element, &self.array.load_vector(&self.position(free, k)))
    }

    pub(crate) fn store(&self, free: &Index, k: &Index, vector: &[Element<'k>]) {
        self.store_words(free, k, &Element::pack(vector));
    }

    pub(super) fn store_words(&self, free: &Index, k: &Index, words: &[Value<'k>]) {
        self.array.store_vector(&self.position(free, k), words);
    }

    /// The cooperative matrix that begins at this place. An accumulator's rows are free, and its columns are K.
    pub(crate) fn load_matrix(&self, unit: MatrixUnit, role: MatrixRole, free: &Index, k: &Index) -> Value<'k> {
        // The rows of a right operand run along K, and those of the others along the free axis.
        let rows = if role == MatrixRole::Rhs { Axis::K } else { Axis::Free };
        let order = if self.layout.contiguous == rows { MatrixOrder::ColumnMajor } else { MatrixOrder::RowMajor };
        self.array.load_matrix(unit, role, order, &self.position(free, k), self.layout.pitch())
    }

    /// Stores an accumulator in the first rows, from `column` on.
    pub(crate) fn store_matrix(&self, column: usize, accumulator: Value<'k>) {
        self.array.store_matrix(&self.position(&0.into(), &column.into()), self.layout.pitch(), accumulator);
    }
}

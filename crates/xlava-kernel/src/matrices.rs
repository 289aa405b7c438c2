//! Cooperative matrices. Each is a value that a whole subgroup holds, so all its lanes must take part in every step.
//!
//! Two accumulators of one form can also be multiplied component by component, with `*`.

use xlava_target::MatrixUnit;

use crate::ir::Ordered;
use crate::{Index, Kernel, MatrixOrder, MatrixRole, Shared, Type, Value};

impl Kernel {
    /// An accumulator of zeros.
    pub fn zero_matrix(&self, unit: MatrixUnit) -> Value<'_> {
        self.constant_bits(Type::Matrix(unit, MatrixRole::Accumulator), 0)
    }
}

impl<'k> Value<'k> {
    /// This accumulator, with the product of two matrices added.
    #[must_use]
    pub fn add_product(self, lhs: Value<'k>, rhs: Value<'k>) -> Self {
        self.kernel.push(Ordered::MultiplyMatrices, self.ty, &[lhs, rhs, self])
    }
}

impl<'k> Shared<'k> {
    /// The matrix whose first line (a row or a column, by `order`) is at `first`, and whose lines are `pitch` apart.
    ///
    /// Both count this array's vectors, whose bits are the components, packed as in memory. Both must be aligned to a
    /// line, or to 16 bytes if that is less. So to reach each line of 8 bytes, an array needs vectors of 8 bytes.
    pub fn load_matrix(
        &self,
        unit: MatrixUnit,
        role: MatrixRole,
        order: MatrixOrder,
        first: &Index,
        pitch: usize,
    ) -> Value<'k> {
        let operands = self.lines(unit, role, order, first, pitch);
        self.kernel.push(Ordered::LoadMatrix(self.array, order), Type::Matrix(unit, role), &operands)
    }

    /// Stores an accumulator row by row, with `first` and `pitch` as in [`Shared::load_matrix`].
    pub fn store_matrix(&self, first: &Index, pitch: usize, accumulator: Value<'k>) {
        let Type::Matrix(unit, role) = accumulator.ty else { panic!("a {} is not a matrix", accumulator.ty) };
        let [first, pitch] = self.lines(unit, role, MatrixOrder::RowMajor, first, pitch);
        self.kernel.push(Ordered::StoreMatrix(self.array), Type::Bool, &[first, pitch, accumulator]);
    }

    /// The position and the pitch of an access, clamped so that the whole matrix is in the array.
    fn lines(
        &self,
        unit: MatrixUnit,
        role: MatrixRole,
        order: MatrixOrder,
        first: &Index,
        pitch: usize,
    ) -> [Value<'k>; 2] {
        let [rows, columns] = role.size(unit);
        let (lines, line_length) = if order == MatrixOrder::RowMajor { (rows, columns) } else { (columns, rows) };
        let line_vectors = (line_length * role.component_bits(unit)).div_ceil(self.stored_type().bits());
        let span = (lines as usize - 1) * pitch + line_vectors as usize;
        assert!(span <= self.length, "a matrix of {span} vectors is in an array of {}", self.length);
        let first = first.within(self.length - span + 1);
        [self.kernel.index_value(&first), self.kernel.constant(Type::U32, pitch)]
    }
}

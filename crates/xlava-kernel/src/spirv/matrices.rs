//! The types and instructions of `SPV_KHR_cooperative_matrix`.

use rspirv::dr::Operand;
use rspirv::spirv::{
    Capability, CooperativeMatrixLayout as Layout, CooperativeMatrixOperands as Signs, CooperativeMatrixUse as Use,
    FPEncoding, Scope, Word,
};
use xlava_target::{MatrixInput, MatrixUnit};

use super::{Declared, Writer, placed};
use crate::{MatrixOrder, MatrixRole, Type};

impl Writer<'_> {
    fn component_type(&mut self, unit: MatrixUnit, role: MatrixRole) -> Word {
        match (role, unit.input) {
            (MatrixRole::Accumulator, MatrixInput::S8) => self.builder.type_int(32, 1),
            (MatrixRole::Accumulator, _) => self.type_id(Type::F32),
            (_, MatrixInput::S8) => {
                self.require(Capability::Int8);
                self.builder.type_int(8, 1)
            }
            (_, MatrixInput::F16) => self.declare(Declared::Float(16)),
            (_, MatrixInput::Bf16) => {
                self.require(Capability::BFloat16TypeKHR);
                self.require(Capability::BFloat16CooperativeMatrixKHR);
                self.builder.type_float(16, Some(FPEncoding::BFloat16KHR))
            }
            (_, input) => unreachable!("no kernel asks for matrices of {input:?}"),
        }
    }

    pub(super) fn matrix_type(&mut self, unit: MatrixUnit, role: MatrixRole) -> Word {
        let component = self.component_type(unit, role);
        let [rows, columns] = role.size(unit);
        let usage = match role {
            MatrixRole::Lhs => Use::MatrixAKHR,
            MatrixRole::Rhs => Use::MatrixBKHR,
            MatrixRole::Accumulator => Use::MatrixAccumulatorKHR,
        };
        let [scope, rows, columns, usage] =
            [Scope::Subgroup as u32, rows, columns, usage as u32].map(|word| self.word_constant(word));
        self.builder.type_cooperative_matrix_khr(component, scope, rows, columns, usage)
    }

    pub(super) fn zero_matrix(&mut self, unit: MatrixUnit, role: MatrixRole) -> Word {
        let matrix = self.matrix_type(unit, role);
        let component = self.component_type(unit, role);
        let zero = self.declare(Declared::Constant(component, 0));
        self.builder.constant_composite(matrix, [zero])
    }

    pub(super) fn load_matrix(&mut self, array: u32, order: MatrixOrder, ty: Type, operands: &[Word]) -> Word {
        let layout = match order {
            MatrixOrder::RowMajor => Layout::RowMajorKHR,
            MatrixOrder::ColumnMajor => Layout::ColumnMajorKHR,
        };
        let ty = self.type_id(ty);
        let pointer = self.shared_pointer(array, operands[0]);
        let layout = self.word_constant(layout as u32);
        let (access, none) = (self.shared_access(), std::iter::empty::<Operand>());
        placed(self.builder.cooperative_matrix_load_khr(ty, None, pointer, layout, Some(operands[1]), access, none))
    }

    pub(super) fn store_matrix(&mut self, array: u32, operands: &[Word]) {
        let &[first, pitch, matrix] = operands else { unreachable!("a store of a matrix has three operands") };
        let pointer = self.shared_pointer(array, first);
        let layout = self.word_constant(Layout::RowMajorKHR as u32);
        let (access, none) = (self.shared_access(), std::iter::empty::<Operand>());
        placed(self.builder.cooperative_matrix_store_khr(pointer, matrix, layout, Some(pitch), access, none));
    }

    pub(super) fn multiply_matrices(&mut self, ty: Type, operands: &[Word]) -> Word {
        let all_signed = Signs::all() - Signs::SATURATING_ACCUMULATION_KHR;
        let signs = ty.arithmetic().is_signed().then_some(all_signed);
        let ty = self.type_id(ty);
        placed(self.builder.cooperative_matrix_mul_add_khr(ty, None, operands[0], operands[1], operands[2], signs))
    }
}

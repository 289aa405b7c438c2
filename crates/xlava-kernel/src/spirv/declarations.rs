//! Types, constants and global variables, each declared when first needed.

use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, Capability, Decoration, StorageClass, Word};

use super::Writer;
use crate::Type;

/// A SPIR-V type. Integers are all unsigned: operations carry the sign.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Declared {
    Bool,
    Integer(u32),
    Float(u32),
    Vector(Word, u32),
    Array(Word, u32),
    Pair(Word),
    Pointer(StorageClass, Word),
    Constant(Word, u64),
    Builtin(BuiltIn, Word),
    /// The push constant block, whose one member has this type.
    Table(Word),
    /// A block whose one member has this type and this decoration.
    Decorated(Word, Decoration),
    /// The shared array of this number and type.
    Shared(u32, Word),
    Glsl,
}

impl Writer<'_> {
    pub(super) fn declare(&mut self, what: Declared) -> Word {
        if let Some(&id) = self.declared.get(&what) {
            return id;
        }
        let id = match what {
            Declared::Bool => self.builder.type_bool(),
            Declared::Integer(bits) => {
                match bits {
                    8 => self.require(Capability::StorageBuffer8BitAccess),
                    16 => self.require(Capability::StorageBuffer16BitAccess),
                    64 => self.require(Capability::Int64),
                    _ => {}
                }
                self.builder.type_int(bits, 0)
            }
            Declared::Float(bits) => {
                match bits {
                    16 => self.require(Capability::Float16),
                    64 => self.require(Capability::Float64),
                    _ => {}
                }
                self.builder.type_float(bits, None)
            }
            Declared::Vector(part, 1) => part,
            Declared::Vector(part, count) => self.builder.type_vector(part, count),
            Declared::Array(part, length) => {
                let length = self.word_constant(length);
                self.builder.type_array(part, length)
            }
            Declared::Pair(part) => self.builder.type_struct([part, part]),
            Declared::Pointer(class, pointee) => self.builder.type_pointer(None, class, pointee),
            Declared::Constant(ty, bits) => self.builder.constant_bit32(ty, bits as u32),
            Declared::Builtin(builtin, ty) => {
                let variable = self.global(StorageClass::Input, ty);
                self.builder.decorate(variable, Decoration::BuiltIn, [Operand::BuiltIn(builtin)]);
                variable
            }
            Declared::Table(address) => {
                let block = self.block_of(address);
                self.global(StorageClass::PushConstant, block)
            }
            Declared::Decorated(member, decoration) => {
                let block = self.block_of(member);
                self.builder.member_decorate(block, 0, decoration, []);
                block
            }
            Declared::Shared(_, array) => self.global(StorageClass::Workgroup, array),
            Declared::Glsl => self.builder.ext_inst_import("GLSL.std.450"),
        };
        self.declared.insert(what, id);
        id
    }

    fn block_of(&mut self, member: Word) -> Word {
        let id = self.builder.id();
        let block = self.builder.type_struct_id(Some(id), [member]);
        self.builder.decorate(block, Decoration::Block, []);
        self.builder.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
        block
    }

    fn global(&mut self, class: StorageClass, ty: Word) -> Word {
        let (pointer, id) = (self.declare(Declared::Pointer(class, ty)), self.builder.id());
        let operands = vec![Operand::StorageClass(class)];
        let variable = rspirv::dr::Instruction::new(rspirv::spirv::Op::Variable, Some(pointer), Some(id), operands);
        self.builder.module_mut().types_global_values.push(variable);
        self.interface.push(id);
        id
    }

    /// The type of `count` 32-bit words.
    pub(super) fn words(&mut self, count: u32) -> Word {
        let word = self.declare(Declared::Integer(32));
        self.declare(Declared::Vector(word, count))
    }

    pub(super) fn is_pair(&self, ty: Type) -> bool {
        (ty.is_wide_integer() || self.is_soft_float(ty)) && !self.target.features.int64
    }

    fn is_soft_float(&self, ty: Type) -> bool {
        ty == Type::F64 && !self.target.features.float64
    }

    pub(super) fn type_id(&mut self, ty: Type) -> Word {
        match ty {
            Type::Bool => self.declare(Declared::Bool),
            Type::Vector(&component, width) => {
                let component = self.type_id(component);
                self.declare(Declared::Vector(component, width))
            }
            Type::Matrix(unit, role) => self.matrix_type(unit, role),
            _ if ty.is_float() && !self.is_soft_float(ty) => self.declare(Declared::Float(ty.bits())),
            _ if self.is_pair(ty) => self.words(2),
            _ => self.declare(Declared::Integer(ty.bits())),
        }
    }

    pub(super) fn word_constant(&mut self, word: u32) -> Word {
        self.constant(Type::U32, word.into())
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Word {
        if let Type::Matrix(unit, role) = ty {
            return self.zero_matrix(unit, role);
        }
        let type_id = self.type_id(ty);
        match ty.bits() {
            1 if bits != 0 => self.builder.constant_true(type_id),
            1 => self.builder.constant_false(type_id),
            16 | 32 => self.declare(Declared::Constant(type_id, bits)),
            _ if self.is_pair(ty) => {
                let words = [bits, bits >> 32].map(|word| self.word_constant(word as u32));
                self.builder.constant_composite(type_id, words)
            }
            _ => self.builder.constant_bit64(type_id, bits),
        }
    }
}

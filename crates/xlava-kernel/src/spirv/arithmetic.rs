//! The instruction for each pure operation.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{BuiltIn, Capability, Decoration, GlslStd450Op as Glsl, Op, StorageClass, Word};

use super::{Declared, Writer, placed};
use crate::Type;
use crate::ir::{Builtin, Node, Pure};

enum Opcode {
    Core(Op),
    Glsl(Glsl),
}

/// The instruction for `op` on operands of type `from`, where it is a single one.
fn opcode(op: Pure, from: Type, to: Type) -> Opcode {
    let by_kind = |float, signed, unsigned| match from {
        _ if from.is_float() => float,
        _ if from.is_signed() => signed,
        _ => unsigned,
    };
    let core = |float, signed, unsigned| Opcode::Core([float, signed, unsigned][by_kind(0, 1, 2)]);
    let glsl = |float, signed, unsigned| Opcode::Glsl([float, signed, unsigned][by_kind(0, 1, 2)]);
    let logical = |on_truths, on_bits| Opcode::Core(if from == Type::Bool { on_truths } else { on_bits });
    match op {
        Pure::Convert if to.is_float() => core(Op::FConvert, Op::ConvertSToF, Op::ConvertUToF),
        Pure::Convert if to.is_signed() => core(Op::ConvertFToS, Op::SConvert, Op::UConvert),
        Pure::Convert => core(Op::ConvertFToU, Op::SConvert, Op::UConvert),
        Pure::Add => core(Op::FAdd, Op::IAdd, Op::IAdd),
        Pure::Sub => core(Op::FSub, Op::ISub, Op::ISub),
        Pure::Mul => core(Op::FMul, Op::IMul, Op::IMul),
        Pure::Div => core(Op::FDiv, Op::SDiv, Op::UDiv),
        Pure::Equal => core(Op::FOrdEqual, Op::IEqual, Op::IEqual),
        Pure::NotEqual => core(Op::FUnordNotEqual, Op::INotEqual, Op::INotEqual),
        Pure::Less => core(Op::FOrdLessThan, Op::SLessThan, Op::ULessThan),
        Pure::LessOrEqual => core(Op::FOrdLessThanEqual, Op::SLessThanEqual, Op::ULessThanEqual),
        Pure::ShiftRight => core(Op::ShiftRightLogical, Op::ShiftRightArithmetic, Op::ShiftRightLogical),
        Pure::Min => glsl(Glsl::FMin, Glsl::SMin, Glsl::UMin),
        Pure::Max => glsl(Glsl::FMax, Glsl::SMax, Glsl::UMax),
        Pure::And => logical(Op::LogicalAnd, Op::BitwiseAnd),
        Pure::Or => logical(Op::LogicalOr, Op::BitwiseOr),
        Pure::Xor => logical(Op::LogicalNotEqual, Op::BitwiseXor),
        Pure::Not => Opcode::Core(Op::LogicalNot),
        Pure::Rem => Opcode::Core(Op::UMod),
        Pure::ShiftLeft => Opcode::Core(Op::ShiftLeftLogical),
        Pure::Negate => Opcode::Core(Op::FNegate),
        Pure::CountOnes => Opcode::Core(Op::BitCount),
        Pure::Select => Opcode::Core(Op::Select),
        Pure::Bitcast => Opcode::Core(Op::Bitcast),
        Pure::MulAdd => Opcode::Glsl(Glsl::Fma),
        Pure::Abs => Opcode::Glsl(Glsl::FAbs),
        Pure::Sqrt => Opcode::Glsl(Glsl::Sqrt),
        Pure::InverseSqrt => Opcode::Glsl(Glsl::InverseSqrt),
        Pure::Exp2 => Opcode::Glsl(Glsl::Exp2),
        Pure::Floor => Opcode::Glsl(Glsl::Floor),
        Pure::Ceil => Opcode::Glsl(Glsl::Ceil),
        Pure::RoundEven => Opcode::Glsl(Glsl::RoundEven),
        Pure::HighestBit => Opcode::Glsl(Glsl::FindUMsb),
        _ => unreachable!("{op:?} takes more than one instruction"),
    }
}

impl Writer<'_> {
    pub(super) fn instruction(&mut self, op: Op, ty: Word, operands: &[Word]) -> Word {
        let id = self.builder.id();
        let operands = operands.iter().copied().map(Operand::IdRef).collect();
        placed(
            self.builder
                .insert_into_block(rspirv::dr::InsertPoint::End, Instruction::new(op, Some(ty), Some(id), operands)),
        );
        id
    }

    fn extended(&mut self, op: Glsl, ty: Word, operands: &[Word]) -> Word {
        let set = self.declare(Declared::Glsl);
        placed(self.builder.ext_inst(ty, None, set, op as u32, operands.iter().copied().map(Operand::IdRef)))
    }

    fn extract(&mut self, ty: Word, composite: Word, part: u32) -> Word {
        placed(self.builder.composite_extract(ty, None, composite, [part]))
    }

    pub(super) fn pure(&mut self, op: Pure, node: &Node, operands: &[Word]) -> Word {
        let ty = self.type_id(node.ty);
        let first = node.operands.first().map(|&id| &self.function[id]);
        let from = first.map_or(node.ty, |first| first.ty);
        match op {
            Pure::Constant(bits) => self.constant(node.ty, bits),
            Pure::Builtin(builtin) => self.builtin(builtin),
            Pure::Table => {
                let (table, member) = (self.declare(Declared::Table(ty)), self.word_constant(0));
                let pointer = self.declare(Declared::Pointer(StorageClass::PushConstant, ty));
                let pointer = self.instruction(Op::AccessChain, pointer, &[table, member]);
                self.instruction(Op::Load, ty, &[pointer])
            }
            Pure::Entry => self.load(node.ty, operands[0], Some(Decoration::NonWritable)),
            Pure::Read(argument) if self.function.is_read_only(argument) => {
                self.load(node.ty, operands[0], Some(Decoration::NonWritable))
            }
            Pure::Read(_) => self.load(node.ty, operands[0], self.coherence()),
            Pure::Vector => self.instruction(Op::CompositeConstruct, ty, operands),
            Pure::Component(number) => self.extract(ty, operands[0], number),
            Pure::Join => {
                let pair = self.words(2);
                let words = self.instruction(Op::CompositeConstruct, pair, operands);
                if ty == pair { words } else { self.instruction(Op::Bitcast, ty, &[words]) }
            }
            Pure::Half(half) => {
                let pair = self.words(2);
                let words =
                    if self.is_pair(from) { operands[0] } else { self.instruction(Op::Bitcast, pair, operands) };
                self.extract(ty, words, half)
            }
            // In Metal, the extended product is an unoptimised call.
            Pure::MulHigh if self.target.quirks.translates_to_metal && self.target.features.int64 => {
                let wide = self.type_id(Type::U64);
                let factors = [operands[0], operands[1]].map(|word| self.instruction(Op::UConvert, wide, &[word]));
                let product = self.instruction(Op::IMul, wide, &factors);
                let pair = self.words(2);
                let words = self.instruction(Op::Bitcast, pair, &[product]);
                self.extract(ty, words, 1)
            }
            Pure::MulHigh => {
                let pair = self.declare(Declared::Pair(ty));
                let product = self.instruction(Op::UMulExtended, pair, operands);
                self.extract(ty, product, 1)
            }
            Pure::FromHalf => {
                let pair = self.declare(Declared::Vector(ty, 2));
                let halves = self.extended(Glsl::UnpackHalf2x16, pair, operands);
                self.extract(ty, halves, 0)
            }
            Pure::PackHalves => {
                let float = self.type_id(from);
                let pair = self.declare(Declared::Vector(float, 2));
                let halves = self.instruction(Op::CompositeConstruct, pair, operands);
                if from == Type::F16 {
                    self.instruction(Op::Bitcast, ty, &[halves])
                } else {
                    self.extended(Glsl::PackHalf2x16, ty, &[halves])
                }
            }
            Pure::Bitcast if self.type_id(from) == ty => operands[0],
            _ => {
                let id = match opcode(op, from.arithmetic(), node.ty) {
                    Opcode::Core(op) => self.instruction(op, ty, operands),
                    Opcode::Glsl(op) => self.extended(op, ty, operands),
                };
                // Mesa would otherwise skip the rounding in a conversion there and back, from an integer too.
                let converts = matches!(op, Pure::Convert) && (from.is_float() || node.ty.is_float());
                if converts || from.is_float() && !matches!(op, Pure::Bitcast) && node.ty.is_float() {
                    self.builder.decorate(id, Decoration::NoContraction, []);
                }
                id
            }
        }
    }

    fn builtin(&mut self, builtin: Builtin) -> Word {
        let (name, axis) = match builtin {
            Builtin::Workgroup(axis) => (BuiltIn::WorkgroupId, Some(axis)),
            Builtin::Thread => (BuiltIn::LocalInvocationId, Some(0)),
            Builtin::Subgroup => (BuiltIn::SubgroupId, None),
            Builtin::Lane => (BuiltIn::SubgroupLocalInvocationId, None),
        };
        if axis.is_none() {
            self.require(Capability::GroupNonUniform);
        }
        let (word, ty) = (self.words(1), self.words(if axis.is_some() { 3 } else { 1 }));
        let variable = self.declare(Declared::Builtin(name, ty));
        let value = self.instruction(Op::Load, ty, &[variable]);
        axis.map_or(value, |axis| self.extract(word, value, axis))
    }
}

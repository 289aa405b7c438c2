//! Blocks, memory accesses and structured control flow.

use rspirv::dr::Operand;
use rspirv::spirv::{
    Capability, Decoration, LoopControl, MemoryAccess, MemorySemantics, Op, Scope, SelectionControl, StorageClass, Word,
};

use super::{Declared, Writer, placed};
use crate::Type;
use crate::ir::{self, Atomic, Barrier, BlockId, Node, NodeId, Ordered};

impl Writer<'_> {
    fn ids_of(&self, nodes: &[NodeId]) -> Vec<Word> {
        nodes.iter().map(|node| self.ids[node.0 as usize]).collect()
    }

    /// Writes a block's live nodes, and returns what it yields.
    pub(super) fn block(&mut self, block: BlockId) -> Vec<Word> {
        let function = self.function;
        for &id in &function[block].nodes {
            let node = &function[id];
            if self.live[id.0 as usize] {
                let operands = self.ids_of(&node.operands);
                let result = match &node.op {
                    ir::Op::Pure(op) => Some(self.pure(*op, node, &operands)),
                    ir::Op::Ordered(op) => self.ordered(op, node, &operands),
                };
                if let Some(result) = result {
                    self.ids[id.0 as usize] = result;
                }
            }
        }
        self.ids_of(&function[block].yields)
    }

    fn ordered(&mut self, op: &Ordered, node: &Node, operands: &[Word]) -> Option<Word> {
        match *op {
            Ordered::Load => return Some(self.load(node.ty, operands[0], self.coherence())),
            Ordered::LoadShared(array) => {
                let (ty, pointer) = (self.type_id(node.ty), self.shared_pointer(array, operands[0]));
                let access = self.shared_access();
                return Some(placed(self.builder.load(ty, None, pointer, access, [])));
            }
            Ordered::LoadMatrix(array, order) => return Some(self.load_matrix(array, order, node.ty, operands)),
            Ordered::StoreMatrix(array) => self.store_matrix(array, operands),
            Ordered::MultiplyMatrices => return Some(self.multiply_matrices(node.ty, operands)),
            Ordered::ShuffleXor => {
                return Some(self.across_lanes(
                    Op::GroupNonUniformShuffleXor,
                    Capability::GroupNonUniformShuffle,
                    node.ty,
                    operands,
                ));
            }
            Ordered::Broadcast => {
                return Some(self.across_lanes(
                    Op::GroupNonUniformBroadcast,
                    Capability::GroupNonUniformBallot,
                    node.ty,
                    operands,
                ));
            }
            Ordered::Store => {
                let stored = self.function[node.operands[1]].ty;
                let ty = self.type_id(stored);
                self.store(ty, stored.bits() / 8, operands[0], operands[1]);
            }
            Ordered::StoreNarrow { bytes } => {
                let ty = self.declare(Declared::Integer(bytes * 8));
                let value = self.instruction(Op::UConvert, ty, &operands[1..]);
                self.store(ty, bytes, operands[0], value);
            }
            Ordered::Atomic(op) => {
                let word = self.words(1);
                let pointer = self.pointer(word, operands[0], self.coherence());
                let everyone = if self.has_vulkan_memory_model() { Scope::QueueFamily } else { Scope::Device };
                return Some(self.atomic(op, pointer, everyone, operands[1]));
            }
            Ordered::AtomicShared(array, op) => {
                let pointer = self.shared_pointer(array, operands[0]);
                return Some(self.atomic(op, pointer, Scope::Workgroup, operands[1]));
            }
            Ordered::StoreShared(array) => {
                let (pointer, access) = (self.shared_pointer(array, operands[0]), self.shared_access());
                placed(self.builder.store(pointer, operands[1], access, []));
            }
            Ordered::Barrier(barrier) => self.barrier(barrier),
            Ordered::Branch { arms, ref results } => self.branch(operands[0], arms, results),
            Ordered::Loop { body, ref carried, ref results } => self.repeat(operands, body, carried, results),
            Ordered::ExitUnless => {
                let rest = self.builder.id();
                placed(self.builder.branch_conditional(operands[0], rest, self.exit, []));
                self.begin(rest);
            }
            Ordered::Defined => {}
        }
        None
    }

    fn barrier(&mut self, barrier: Barrier) {
        let scope = if barrier == Barrier::Subgroup { Scope::Subgroup } else { Scope::Workgroup };
        let scope = self.word_constant(scope as u32);
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        semantics.set(MemorySemantics::UNIFORM_MEMORY, barrier == Barrier::Arguments);
        semantics.set(MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE, self.has_vulkan_memory_model());
        let semantics = self.word_constant(semantics.bits());
        placed(self.builder.control_barrier(scope, scope, semantics));
    }

    /// What makes an access to an argument visible to other invocations after a barrier, if the kernel needs that.
    pub(super) fn coherence(&self) -> Option<Decoration> {
        self.function.coherent.then_some(Decoration::Coherent)
    }

    /// Only a block's member can be decorated, so a decorated pointer goes through one.
    fn pointer(&mut self, pointee: Word, address: Word, decoration: Option<Decoration>) -> Word {
        let ty = self.declare(Declared::Pointer(StorageClass::PhysicalStorageBuffer, pointee));
        if let Some(decoration) = decoration {
            let block = self.declare(Declared::Decorated(pointee, decoration));
            let (block, member) = (self.pointer(block, address, None), self.word_constant(0));
            return self.instruction(Op::AccessChain, ty, &[block, member]);
        }
        self.instruction(if self.is_pair(Type::U64) { Op::Bitcast } else { Op::ConvertUToPtr }, ty, &[address])
    }

    pub(super) fn load(&mut self, ty: Type, address: Word, decoration: Option<Decoration>) -> Word {
        let (ty, bytes) = (self.type_id(ty), ty.bits() / 8);
        let pointer = self.pointer(ty, address, decoration);
        placed(self.builder.load(ty, None, pointer, Some(MemoryAccess::ALIGNED), [Operand::LiteralBit32(bytes)]))
    }

    fn store(&mut self, ty: Word, bytes: u32, address: Word, value: Word) {
        let pointer = self.pointer(ty, address, self.coherence());
        placed(self.builder.store(pointer, value, Some(MemoryAccess::ALIGNED), [Operand::LiteralBit32(bytes)]));
    }

    fn atomic(&mut self, op: Atomic, pointer: Word, scope: Scope, value: Word) -> Word {
        let op = match op {
            Atomic::Add => Op::AtomicIAdd,
            Atomic::And => Op::AtomicAnd,
            Atomic::Or => Op::AtomicOr,
            Atomic::Xor => Op::AtomicXor,
            Atomic::SignedMin => Op::AtomicSMin,
            Atomic::SignedMax => Op::AtomicSMax,
            Atomic::UnsignedMin => Op::AtomicUMin,
            Atomic::UnsignedMax => Op::AtomicUMax,
        };
        let (word, scope, relaxed) = (self.words(1), self.word_constant(scope as u32), self.word_constant(0));
        self.instruction(op, word, &[pointer, scope, relaxed, value])
    }

    /// In Vulkan's memory model, barriers order only the accesses that ask for it.
    pub(super) fn shared_access(&self) -> Option<MemoryAccess> {
        self.has_vulkan_memory_model().then_some(MemoryAccess::NON_PRIVATE_POINTER)
    }

    pub(super) fn shared_pointer(&mut self, array: u32, position: Word) -> Word {
        let (ty, length) = self.function.shared[array as usize];
        let part = self.type_id(ty);
        let array_type = self.declare(Declared::Array(part, length));
        let variable = self.declare(Declared::Shared(array, array_type));
        let pointer = self.declare(Declared::Pointer(StorageClass::Workgroup, part));
        self.instruction(Op::AccessChain, pointer, &[variable, position])
    }

    fn across_lanes(&mut self, op: Op, capability: Capability, ty: Type, operands: &[Word]) -> Word {
        self.require(capability);
        let (ty, scope) = (self.type_id(ty), self.word_constant(Scope::Subgroup as u32));
        self.instruction(op, ty, &[scope, operands[0], operands[1]])
    }

    fn begin(&mut self, label: Word) {
        self.label = placed(self.builder.begin_block(Some(label)));
    }

    /// Defines `node` as a phi of (value, predecessor) pairs.
    fn phi(&mut self, node: NodeId, sources: [(Word, Word); 2]) {
        let ty = self.type_id(self.function[node].ty);
        self.ids[node.0 as usize] = placed(self.builder.phi(ty, None, sources));
    }

    fn branch(&mut self, condition: Word, arms: [BlockId; 2], results: &[NodeId]) {
        let ([then, merge], header) = ([(); 2].map(|()| self.builder.id()), self.label);
        // An empty arm gets no block. SwiftShader's time doubles with each branch in a loop whose arms are equally long.
        let is_empty = !self.function[arms[1]].nodes.iter().any(|node| self.live[node.0 as usize]);
        let otherwise = if is_empty { merge } else { self.builder.id() };
        placed(self.builder.selection_merge(merge, SelectionControl::NONE));
        placed(self.builder.branch_conditional(condition, then, otherwise, []));
        let ends = [(then, arms[0]), (otherwise, arms[1])].map(|(label, arm)| {
            if label == merge {
                return (self.block(arm), header);
            }
            self.begin(label);
            let yields = self.block(arm);
            placed(self.builder.branch(merge));
            (yields, self.label)
        });
        self.begin(merge);
        for (at, &result) in results.iter().enumerate() {
            self.phi(result, ends.each_ref().map(|(yields, label)| (yields[at], *label)));
        }
    }

    fn repeat(&mut self, first: &[Word], body: BlockId, carried: &[NodeId], results: &[NodeId]) {
        let [header, start, latch, merge] = [(); 4].map(|()| self.builder.id());
        // The header names the next values before the body has computed them, so the body ends by copying them to these ids.
        let next: Vec<Word> = carried.iter().map(|_| self.builder.id()).collect();
        let before = self.label;
        placed(self.builder.branch(header));
        self.begin(header);
        for (at, &node) in carried.iter().enumerate() {
            self.phi(node, [(first[at], before), (next[at], latch)]);
        }
        let control = if self.function[body].stays_rolled { LoopControl::DONT_UNROLL } else { LoopControl::NONE };
        placed(self.builder.loop_merge(merge, latch, control, []));
        placed(self.builder.branch(start));
        self.begin(start);
        let outer_exit = std::mem::replace(&mut self.exit, merge);
        let yields = self.block(body);
        self.exit = outer_exit;
        for (at, &result) in results.iter().enumerate() {
            let ty = self.type_id(self.function[result].ty);
            placed(self.builder.copy_object(ty, Some(next[at]), yields[at]));
            self.ids[result.0 as usize] = self.ids[carried[at].0 as usize];
        }
        placed(self.builder.branch(latch));
        self.begin(latch);
        placed(self.builder.branch(header));
        self.begin(merge);
    }
}

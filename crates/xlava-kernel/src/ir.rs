//! The kernel IR: typed nodes in nested blocks, in SSA form.

use crate::arguments::{Argument, ArgumentId};
use crate::{MatrixOrder, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    Workgroup(u32),
    Thread,
    Subgroup,
    Lane,
}

/// An operation whose result depends on its operands alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pure {
    Constant(u64),
    Builtin(Builtin),
    /// The push constant: the address of the dispatch's row in the address table.
    Table,
    /// Reads the two words of an address in that row.
    Entry,
    /// Reads a value of that argument, aligned to its size, which no invocation changes before reading it.
    Read(ArgumentId),
    /// A vector of the operands.
    Vector,
    /// One component of a vector.
    Component(u32),
    /// A 64-bit value from its low and high words.
    Join,
    /// The low (0) or high (1) word of a 64-bit value.
    Half(u32),
    Convert,
    /// The `F32` for the f16 in the low bits of a word.
    FromHalf,
    /// A word of two `F16`s, or of the f16s that equal two `F32`s, lowest first.
    PackHalves,
    Bitcast,
    Select,
    MulAdd,
    Negate,
    Not,
    Abs,
    Sqrt,
    InverseSqrt,
    /// The driver's own, which is loose.
    Exp2,
    Floor,
    Ceil,
    RoundEven,
    CountOnes,
    /// The position of the highest set bit, or all ones if there is none.
    HighestBit,
    Add,
    Sub,
    Mul,
    MulHigh,
    Div,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

/// How an atomic operation combines two words. Each gives the same result in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// The sum, which wraps.
    Add,
    /// The bits that both have.
    And,
    /// The bits that either has.
    Or,
    /// The bits that only one has.
    Xor,
    /// The lesser, as signed integers.
    SignedMin,
    /// The greater, as signed integers.
    SignedMax,
    /// The lesser, as unsigned integers.
    UnsignedMin,
    /// The greater, as unsigned integers.
    UnsignedMax,
}

/// Who waits at a barrier, and which accesses it orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    /// A subgroup's accesses to shared memory.
    Subgroup,
    /// The workgroup's accesses to shared memory.
    Workgroup,
    /// Those, and its accesses to the arguments.
    Arguments,
}

/// An operation that must stay where it is put.
#[derive(Clone, Debug)]
pub(crate) enum Ordered {
    /// Like `Pure::Read`, of memory that the kernel also writes. Operand: the address.
    Load,
    /// Operands: the address and the value.
    Store,
    /// Stores the low bytes of a word. Operands: the address and the word.
    StoreNarrow {
        bytes: u32,
    },
    /// Gives the word as it was. Operands: the address and a word.
    Atomic(Atomic),
    /// The same in that shared array. Operands: the position and a word.
    AtomicShared(u32, Atomic),
    /// Operand: the position.
    LoadShared(u32),
    /// Operands: the position and the value.
    StoreShared(u32),
    /// Operands: the position in that shared array, and the pitch.
    LoadMatrix(u32, MatrixOrder),
    /// Operands: those, and the matrix.
    StoreMatrix(u32),
    /// Operands: the lhs, the rhs and the accumulator.
    MultiplyMatrices,
    Barrier(Barrier),
    /// Operands: the value and the mask that turns this lane into the one to read.
    ShuffleXor,
    /// Operands: the value and the constant lane to read.
    Broadcast,
    /// Runs one of two blocks by its operand; their yields become the results.
    Branch {
        arms: [BlockId; 2],
        results: Vec<NodeId>,
    },
    /// The operands are the first values of `carried`, and `body` yields their next ones. The results are what they
    /// are when the body reaches an `ExitUnless` that fails.
    Loop {
        body: BlockId,
        carried: Vec<NodeId>,
        results: Vec<NodeId>,
    },
    /// Leaves the loop whose body it is in, unless its operand holds.
    ExitUnless,
    /// A value that a branch or a loop defines.
    Defined,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Pure(Pure),
    Ordered(Ordered),
}

impl Op {
    /// Whether the node is needed even if nothing uses its result.
    pub(crate) fn has_effect(&self) -> bool {
        !self.has_result() || matches!(self, Op::Ordered(Ordered::Atomic(_) | Ordered::AtomicShared(..)))
    }

    /// Whether the node is a value. If not, it is there for its effect.
    pub(crate) fn has_result(&self) -> bool {
        use Ordered::{Broadcast, Defined, Load, LoadMatrix, LoadShared, MultiplyMatrices, ShuffleXor};
        matches!(
            self,
            Op::Pure(_)
                | Op::Ordered(
                    Load | LoadShared(_) | LoadMatrix(..) | MultiplyMatrices | ShuffleXor | Broadcast | Defined
                )
                | Op::Ordered(Ordered::Atomic(_) | Ordered::AtomicShared(..))
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub operands: Vec<NodeId>,
    pub ty: Type,
    pub block: BlockId,
    /// Whether it is known to be the same in every invocation of a workgroup.
    pub uniform: bool,
    /// Whether it is known that no driver can take it for a constant.
    pub opaque: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Block {
    pub nodes: Vec<NodeId>,
    pub yields: Vec<NodeId>,
    /// Whether, as a loop's body, the driver is asked not to unroll it.
    pub stays_rolled: bool,
}

/// A whole kernel. Block 0 is its body.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    /// The type and length of each array in shared memory.
    pub shared: Vec<(Type, u32)>,
    /// Whether invocations read what others have stored in the arguments.
    pub coherent: bool,
    pub arguments: Vec<Argument>,
}

impl std::ops::Index<NodeId> for Function {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl std::ops::IndexMut<NodeId> for Function {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl std::ops::Index<BlockId> for Function {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}

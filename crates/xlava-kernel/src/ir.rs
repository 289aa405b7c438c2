//! The kernel IR: typed nodes in nested blocks, in SSA form.

use xlava_target::MatrixUnit;

/// A machine type. Every element type is computed in one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    U32,
    S32,
    U64,
    S64,
    F32,
    F64,
    Matrix(MatrixRole),
}

/// What a cooperative matrix is to a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum MatrixRole {
    Left,
    Right,
    Sums,
}

impl Type {
    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// Whether it is `S32` or `S64`.
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S32 | Type::S64)
    }

    /// The width of a value.
    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::U32 | Type::S32 | Type::F32 | Type::Matrix(_) => 32,
            Type::U64 | Type::S64 | Type::F64 => 64,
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
}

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
    /// Reads aligned words, at an address whose contents no invocation changes before reading them.
    Read(Words),
    /// One part of a `Read` or `Load`.
    Part(u32),
    /// A 64-bit value from its low and high words.
    Join,
    /// The low (0) or high (1) word of a 64-bit value.
    Half(u32),
    Convert,
    /// The `F32` for the f16 in the low bits of a word.
    FromHalf,
    /// The bits of the f16 that equals an `F32`.
    ToHalf,
    Bitcast,
    Select,
    MulAdd,
    Negate,
    Not,
    Abs,
    Sqrt,
    InverseSqrt,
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

/// The form of one memory access: `count` parts of the node's type, aligned to their total size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Words {
    pub count: u32,
}

/// An operation that must stay where it is put.
#[derive(Clone, Debug)]
pub(crate) enum Ordered {
    /// Like `Pure::Read`, of memory that the kernel also writes. Operand: the address.
    Load(Words),
    /// Operands: the address, then the parts.
    Store,
    /// Stores the low bytes of a word. Operands: the address and the word.
    StoreNarrow {
        bytes: u32,
    },
    /// Operands: the address and the word.
    AtomicAnd,
    AtomicOr,
    /// Operand: the position.
    LoadShared(u32),
    /// Operands: the position and the value.
    StoreShared(u32),
    /// Operands: the position in that shared array, and the pitch.
    LoadMatrix(u32),
    /// Operands: those, and the matrix.
    StoreMatrix(u32),
    /// Operands: the left factors, the right ones and the sums.
    MultiplyMatrices,
    /// Always orders accesses to shared memory, and may order those to the arguments too.
    Barrier {
        arguments: bool,
    },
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
    /// The form of its cooperative matrices. With one, the kernel is written for Vulkan's memory model, which they need.
    pub unit: Option<MatrixUnit>,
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

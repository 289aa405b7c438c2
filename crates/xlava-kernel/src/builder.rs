//! Places nodes: each pure one once, and outside every loop that it does not depend on.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use xlava_target::Target;

use crate::ir::{Block, BlockId, Builtin, Function, Node, NodeId, Op, Ordered, Pure};
use crate::launch::Grid;
use crate::parts::Part;
use crate::{Error, Index, Type, Value, fold, quirks, soft_float, wide};

/// A kernel under construction.
///
/// Building never fails midway: the first fault is kept, and [`Kernel::finish`] reports it.
pub struct Kernel {
    target: Target,
    pub(crate) state: RefCell<State>,
    pub(crate) grid: Cell<Grid>,
    pub(crate) part: RefCell<Option<Part>>,
    /// The most loop iterations that one invocation can run, summed over its loops.
    pub(crate) iterations: Cell<u64>,
    pub(crate) has_soft_float: Cell<bool>,
}

pub(crate) struct State {
    pub function: Function,
    /// The blocks being built, outermost first.
    scopes: Vec<Scope>,
    /// For each block, its place in `scopes` while it is open.
    depths: Vec<Option<usize>>,
    interned: FxHashMap<(Pure, Type, [Option<NodeId>; 4]), NodeId>,
    pub lowered: FxHashMap<(Index, Type), NodeId>,
    /// Nodes that one invocation executes, at most.
    pub work: u64,
    f64_cost: u64,
    /// Whether what is the same in every lane is computed once, which is next to no work for each.
    has_scalar_unit: bool,
    /// Whether the loops that are built now are to stay loops.
    keeps_loops: bool,
    pub error: Option<Error>,
}

struct Scope {
    block: BlockId,
    /// The depth of the innermost branch arm. Nothing is hoisted out of it, or the branch would save no work.
    floor: usize,
    /// How often an invocation runs the block, at most.
    runs: u64,
}

/// What a block is for.
#[derive(Clone, Copy)]
pub(crate) enum BlockKind {
    Arm,
    Loop { trips: u64 },
}

impl State {
    fn depth(&self, id: NodeId) -> Option<usize> {
        self.depths[self.function[id].block.0 as usize]
    }

    fn innermost(&self) -> &Scope {
        self.scopes.last().expect("the kernel's body stays open")
    }

    fn append(&mut self, depth: usize, op: Op, ty: Type, operands: Vec<NodeId>) -> NodeId {
        let id = NodeId(self.function.nodes.len() as u32);
        let Scope { block, runs, .. } = self.scopes[depth];
        let uniform = match op {
            Op::Pure(Pure::Builtin(builtin)) => matches!(builtin, Builtin::Workgroup(_)),
            Op::Pure(_) => operands.iter().all(|&operand| self.function[operand].uniform),
            Op::Ordered(_) => false,
        };
        let opaque = match op {
            Op::Pure(Pure::Builtin(_) | Pure::Table) => true,
            Op::Ordered(Ordered::Load | Ordered::LoadShared(_)) => true,
            _ => operands.iter().any(|&operand| self.function[operand].opaque),
        };
        let is_f64 = ty == Type::F64 || operands.iter().any(|&operand| self.function[operand].ty == Type::F64);
        let is_scalar = uniform && self.has_scalar_unit;
        let cost = if is_f64 { self.f64_cost } else { u64::from(!is_scalar) };
        self.function.nodes.push(Node { op, operands, ty, block, uniform, opaque });
        self.function.blocks[block.0 as usize].nodes.push(id);
        self.work = self.work.saturating_add(runs.saturating_mul(cost));
        id
    }
}

impl Kernel {
    /// An empty kernel for `target`.
    pub fn new(target: &Target) -> Kernel {
        let state = State {
            function: Function { blocks: vec![Block::default()], ..Function::default() },
            scopes: vec![Scope { block: BlockId(0), floor: 0, runs: 1 }],
            depths: vec![Some(0)],
            interned: FxHashMap::default(),
            lowered: FxHashMap::default(),
            work: 0,
            f64_cost: target.tuning.f64_cost.into(),
            has_scalar_unit: target.tuning.cheap_uniform_loads,
            keeps_loops: false,
            error: None,
        };
        let (grid, part, iterations, has_soft_float) = Default::default();
        Kernel { target: target.clone(), state: RefCell::new(state), grid, part, iterations, has_soft_float }
    }

    /// The device that the kernel is for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Builds a loop that may take `trips` trips in one invocation, but takes one on average, and counts its work so.
    pub fn amortized<T>(&self, trips: u64, build: impl FnOnce() -> T) -> T {
        let before = self.state.borrow().work;
        let result = build();
        let state = &mut *self.state.borrow_mut();
        state.work = before + (state.work - before).div_ceil(trips.max(1));
        result
    }

    /// Builds code that takes little of a run's time. A driver that is slow to compile is told not to unroll its loops.
    pub fn compactly<T>(&self, build: impl FnOnce() -> T) -> T {
        let keeps_loops = !self.target.tuning.lets_the_driver_unroll;
        let before = std::mem::replace(&mut self.state.borrow_mut().keeps_loops, keeps_loops);
        let result = build();
        self.state.borrow_mut().keeps_loops = before;
        result
    }

    /// Makes [`Kernel::finish`] fail, unless it already does.
    pub fn refuse(&self, error: Error) {
        self.state.borrow_mut().error.get_or_insert(error);
    }

    pub(crate) fn check_limit(&self, what: &'static str, needed: u64, limit: u64) {
        if needed > limit {
            self.refuse(Error::Limit { what, needed, limit });
        }
    }

    pub(crate) fn value(&self, id: NodeId) -> Value<'_> {
        Value { kernel: self, id, ty: self.state.borrow().function[id].ty }
    }

    pub(crate) fn current_block(&self) -> BlockId {
        self.state.borrow().innermost().block
    }

    pub(crate) fn is_visible(&self, id: NodeId) -> bool {
        self.state.borrow().depth(id).is_some()
    }

    /// How many blocks enclose the node.
    pub(crate) fn depth(&self, id: NodeId) -> usize {
        self.state.borrow().depth(id).expect("a value is used only inside the block that defines it")
    }

    /// Applies a pure operation, after folding it or rewriting it to what the target has.
    pub(crate) fn apply<'k>(&'k self, op: Pure, ty: Type, operands: &[Value<'k>]) -> Value<'k> {
        if let Type::Matrix(..) = ty {
            return self.intern(op, ty, operands);
        }
        fold::simplify(self, op, ty, operands)
            .or_else(|| soft_float::emulate(self, op, ty, operands))
            .or_else(|| wide::emulate(self, op, ty, operands))
            .unwrap_or_else(|| quirks::apply(self, op, ty, operands))
    }

    pub(crate) fn intern(&self, op: Pure, ty: Type, operands: &[Value]) -> Value<'_> {
        let key = (op, ty, [0, 1, 2, 3].map(|at| operands.get(at).map(|operand| operand.id)));
        let deepest = operands.iter().map(|operand| self.depth(operand.id)).max();
        let state = &mut *self.state.borrow_mut();
        let id = match state.interned.get(&key) {
            Some(&id) if state.depth(id).is_some() => id,
            _ => {
                let depth = deepest.map_or(0, |depth| depth.max(state.innermost().floor));
                let id = state.append(depth, Op::Pure(op), ty, operands.iter().map(|operand| operand.id).collect());
                state.interned.insert(key, id);
                id
            }
        };
        Value { kernel: self, id, ty }
    }

    /// Appends an operation to the current block. One without a result has any type.
    pub(crate) fn push(&self, op: Ordered, ty: Type, operands: &[Value]) -> Value<'_> {
        assert!(operands.iter().all(|operand| operand.is_visible()), "a value is used outside its block");
        let state = &mut *self.state.borrow_mut();
        let operands = operands.iter().map(|operand| operand.id).collect();
        Value { kernel: self, id: state.append(state.scopes.len() - 1, Op::Ordered(op), ty, operands), ty }
    }

    /// Builds a nested block, and returns it with the types of what it yields.
    pub(crate) fn block<'k>(&'k self, kind: BlockKind, body: impl FnOnce() -> Vec<Value<'k>>) -> (BlockId, Vec<Type>) {
        let block = {
            let state = &mut *self.state.borrow_mut();
            let (block, depth) = (BlockId(state.function.blocks.len() as u32), state.scopes.len());
            let Scope { floor, runs, .. } = *state.innermost();
            state.scopes.push(match kind {
                BlockKind::Arm => Scope { block, floor: depth, runs },
                BlockKind::Loop { trips } => {
                    // The test that fails counts as an iteration too.
                    let (outer, runs) = (runs, runs.saturating_mul(trips));
                    self.iterations.set(self.iterations.get().saturating_add(runs).saturating_add(outer));
                    Scope { block, floor, runs }
                }
            });
            state.function.blocks.push(Block { stays_rolled: state.keeps_loops, ..Block::default() });
            state.depths.push(Some(depth));
            block
        };
        let yields = body();
        let state = &mut *self.state.borrow_mut();
        state.function.blocks[block.0 as usize].yields = yields.iter().map(|value| value.id).collect();
        state.scopes.pop();
        state.depths[block.0 as usize] = None;
        (block, yields.iter().map(|value| value.ty).collect())
    }
}

//! Computes any one element of any instruction in a fusion, from the fusion's parameters.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use xlava_hlo::{Computation, ComputationId, Instruction, InstructionId, Module, Op};
use xlava_kernel::{Array, Bundle, Element, Error, Index, Kernel, Value};

use super::{accumulate, elementwise};
use crate::analysis::{self, Epilogue, Point, Read, Reduction, dims};
use crate::schedule::UNROLLED_OPERATIONS;

/// An element of each array of a result.
pub(super) type Parts<'k> = Vec<Element<'k>>;

pub(crate) struct Elemental<'k> {
    pub k: &'k Kernel,
    pub module: &'k Module,
    pub body: &'k Computation,
    /// Numbers the points that have been asked for.
    points: RefCell<FxHashMap<Point, usize>>,
    known: RefCell<FxHashMap<(InstructionId, usize), Parts<'k>>>,
    /// Values that an emitter has worked out itself, and that hold whatever point is asked for.
    given: RefCell<FxHashMap<InstructionId, Parts<'k>>>,
}

impl<'k> Elemental<'k> {
    pub(super) fn new(k: &'k Kernel, module: &'k Module, body: &'k Computation) -> Self {
        Elemental { k, module, body, points: RefCell::default(), known: RefCell::default(), given: RefCell::default() }
    }

    pub(super) fn root(&self) -> &'k Instruction {
        &self.body[self.body.root()]
    }

    /// The dimensions of the fusion's result.
    pub(super) fn dims(&self) -> &'k [usize] {
        dims(&self.root().shape)
    }

    /// The arrays that the fusion writes.
    pub(super) fn outputs(&self) -> Vec<Array<'k>> {
        let arrays = (self.body.parameters().len()..).zip(self.root().shape.arrays());
        arrays.map(|(position, shape)| Array::output(self.k, position, shape)).collect()
    }

    /// Stores the root's elements from row-major position `first` on.
    pub(super) fn store(&self, first: &Index, run: &[Parts<'k>]) {
        for (part, output) in self.outputs().iter().enumerate() {
            output.store(first, &run.iter().map(|parts| parts[part]).collect::<Vec<_>>());
        }
    }

    /// Computes and stores the root at `points`, which are neighbours in memory.
    pub(super) fn write(&self, points: &[Point]) {
        let run: Vec<_> = points.iter().map(|at| self.parts(self.body.root(), at)).collect();
        self.store(&Index::linearize(&points[0], self.dims()), &run);
    }

    /// Takes some of a hero's `results`, each with its point, through its epilogue and stores them: as one vector, if
    /// they are still neighbours then.
    pub(super) fn write_through(&self, epilogue: &Epilogue, results: impl Iterator<Item = (Point, Parts<'k>)>) {
        let (mut positions, mut finished) = (Vec::new(), Vec::new());
        for (at, parts) in results {
            let at = epilogue.destination(at);
            self.give(epilogue.hero, parts);
            finished.push(self.parts(self.body.root(), &at));
            positions.push(Index::linearize(&at, self.dims()));
        }
        let adjoin = positions.iter().enumerate().all(|(offset, position)| *position == &positions[0] + offset);
        let vector = if adjoin { positions.len() } else { 1 };
        for (first, run) in positions.iter().step_by(vector).zip(finished.chunks(vector)) {
            self.store(first, run);
        }
    }

    /// Records what `id` is at one point.
    pub(super) fn remember(&self, id: InstructionId, at: &[Index], parts: Parts<'k>) {
        self.known.borrow_mut().insert((id, self.number(at)), parts);
    }

    /// Says what `id` is from now on, wherever it is asked for.
    pub(super) fn give(&self, id: InstructionId, parts: Parts<'k>) {
        self.given.borrow_mut().insert(id, parts);
    }

    /// The element of an array.
    pub(super) fn get(&self, id: InstructionId, at: &[Index]) -> Element<'k> {
        self.parts(id, at)[0]
    }

    pub(super) fn parts(&self, id: InstructionId, at: &[Index]) -> Parts<'k> {
        // Chains of elementwise operations can be too long for recursion.
        let (point, mut pending) = (self.number(at), Vec::new());
        let mut next = id;
        loop {
            let it = &self.body[next];
            let parts = match self.recall(next, point) {
                Some(parts) => parts,
                None => {
                    let mut operands = it.operands.iter().filter(|_| it.op.is_elementwise());
                    if let Some(&missing) = operands.find(|&&operand| self.recall(operand, point).is_none()) {
                        pending.push(std::mem::replace(&mut next, missing));
                        continue;
                    }
                    let parts = self.compute(it, at);
                    self.known.borrow_mut().insert((next, point), parts.clone());
                    parts
                }
            };
            let Some(waiting) = pending.pop() else { return parts };
            next = waiting;
        }
    }

    fn number(&self, at: &[Index]) -> usize {
        let mut points = self.points.borrow_mut();
        let next = points.len();
        points.get(at).copied().unwrap_or_else(|| *points.entry(at.to_vec()).or_insert(next))
    }

    fn recall(&self, id: InstructionId, point: usize) -> Option<Parts<'k>> {
        let is_visible = |parts: &&Parts| parts.values().iter().all(|value| value.is_visible());
        self.given.borrow().get(&id).or(self.known.borrow().get(&(id, point)).filter(is_visible)).cloned()
    }

    /// Whether a read is of a real element rather than padding.
    pub(super) fn holds(&self, read: &Read) -> Value<'k> {
        read.conditions.iter().fold(self.k.boolean(true), |all, (index, extent)| all & self.k.is_within(index, *extent))
    }

    /// The element that `read` names, or `padding`.
    pub(super) fn read(&self, read: &Read, padding: impl FnOnce() -> Element<'k>) -> Element<'k> {
        let holds = self.holds(read);
        match holds.constant_bits() {
            Some(0) => padding(),
            Some(_) => self.get(read.operand, &read.at),
            None => Element::select(holds, self.get(read.operand, &read.at), padding()),
        }
    }

    /// An integer operand as an index between zero and `max`.
    pub(super) fn start(&self, operand: InstructionId, at: Point, max: usize) -> Index {
        self.get(operand, &at).value().to_index(0, max as i64)
    }

    /// Applies a computation on scalars: a reducer, a combiner or a comparator.
    pub(super) fn call(&self, callee: ComputationId, arguments: impl IntoIterator<Item = Element<'k>>) -> Parts<'k> {
        let inner = Elemental::new(self.k, self.module, &self.module[callee]);
        inner.body.parameters().iter().zip(arguments).for_each(|(&id, argument)| inner.give(id, vec![argument]));
        // In order, so that the recursion stays shallow however long the computation is.
        for (id, it) in inner.body.iter() {
            if it.shape.as_array().is_some_and(|array| array.is_scalar()) {
                inner.parts(id, &[]);
            }
        }
        inner.parts(inner.body.root(), &[])
    }

    fn compute(&self, it: &Instruction, at: &[Index]) -> Parts<'k> {
        match &it.op {
            Op::Tuple => it.operands.iter().flat_map(|&operand| self.parts(operand, at)).collect(),
            Op::GetTupleElement(part) => vec![self.parts(it.operands[0], at)[*part]],
            _ => match Reduction::of(self.body, it) {
                Some(reduction) => accumulate::serial(self, &reduction, &[at.to_vec()], UNROLLED_OPERATIONS).remove(0),
                None => self.element(it, at).map_or_else(|| self.refuse(it), |element| vec![element]),
            },
        }
    }

    fn refuse(&self, it: &Instruction) -> Parts<'k> {
        self.k.refuse(Error::Unsupported(format!("`{}` inside a kernel", it.op.name())));
        it.shape.arrays().map(|array| Element::zero(self.k, array.element_type())).collect()
    }

    fn element(&self, it: &Instruction, at: &[Index]) -> Option<Element<'k>> {
        let (k, shape) = (self.k, it.shape.as_array()?);
        let (ty, start) = (shape.element_type(), &mut |operand, at, max| self.start(operand, at, max));
        Some(match &it.op {
            Op::Parameter(position) => Array::input(k, *position, shape).load(&Index::linearize(at, shape.dims())),
            // Only a scalar computation holds an array constant, and that a small one.
            Op::Constant(literal) => (0..shape.element_count()).fold(Element::zero(k, ty), |other, position| {
                let here = k.same(Index::linearize(at, shape.dims()), position);
                here.select(Element::constant(k, ty, literal.bits(position)), other)
            }),
            Op::Iota { dimension } => Element::from_index(k, &at[*dimension], ty),
            Op::GetDimensionSize { dimension } => {
                Element::from_index(k, &Index::from(dims(&self.body[it.operands[0]].shape)[*dimension]), ty)
            }
            Op::BitcastConvert => {
                let points = analysis::reinterpreted(self.body, it, at);
                let pieces: Vec<_> = points.iter().map(|at| self.get(it.operands[0], at)).collect();
                match points[0].len().cmp(&at.len()) {
                    std::cmp::Ordering::Less => pieces[0].piece(ty, &at[at.len() - 1]),
                    std::cmp::Ordering::Equal => elementwise::apply(&it.op, ty, &pieces),
                    std::cmp::Ordering::Greater => Element::from_pieces(ty, &pieces),
                }
            }
            Op::Concatenate { dimension } => {
                self.choose(&analysis::joined(self.body, it, *dimension, at), &at[*dimension])?
            }
            Op::DynamicUpdateSlice => {
                self.read(&analysis::updated(self.body, it, at, start), || self.get(it.operands[0], at))
            }
            op if op.is_elementwise() => elementwise::apply(
                op,
                ty,
                &it.operands.iter().map(|&operand| self.get(operand, at)).collect::<Vec<_>>(),
            ),
            _ => self.read(&analysis::moved(self.body, it, at, start)?, || self.get(it.operands[1], &[])),
        })
    }

    /// Finds the piece that `index` falls in by bisection, and computes only that one.
    fn choose(&self, pieces: &[(Read, usize)], index: &Index) -> Option<Element<'k>> {
        if pieces.len() <= 1 {
            return pieces.first().map(|(read, _)| self.get(read.operand, &read.at));
        }
        let (low, high) = pieces.split_at(pieces.len() / 2);
        let half = |pieces| self.choose(pieces, index).expect("neither half is empty");
        Some(Element::branch(self.k.below(index, low[low.len() - 1].1), || half(low), || half(high)))
    }
}

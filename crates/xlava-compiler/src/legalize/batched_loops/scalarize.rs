//! Writes out what one member of a batch computes, as a function of scalars.
//!
//! It follows the indexing maps with a variable for each axis of the batch and a constant for every other. Equal scalars
//! are one instruction, also across computations, so comparing ids shows that a body and a condition make the same test.

use rustc_hash::{FxHashMap, FxHashSet};
use xlava_hlo::{BinaryOp, Computation, Instruction, InstructionId, Module, Op};
use xlava_kernel::Index;
use xlava_shape::{ArrayShape, ElementType, Literal, Shape};

use crate::analysis::{Point, Read, Reduction, Unknowns, count, dims, joined, moved};
use crate::passes::element_index;

/// The most elements of a computation's instructions that one member may need, and the most of them in the loop's state.
const MOST_ELEMENTS: usize = 16 << 10;
const MOST_INPUTS: usize = 128;

/// An instruction of the scalar function.
type Scalar = InstructionId;

/// An element of an instruction.
type Place = (InstructionId, Point);

/// A scalar of the loop's state.
#[derive(PartialEq)]
pub(super) struct Input {
    /// Which array of the state has it.
    pub element: usize,
    pub at: Vec<Coordinate>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coordinate {
    Fixed(usize),
    /// The member's own index along this axis of the batch.
    Member(usize),
}

pub(super) struct Scalarizer<'m> {
    module: &'m Module,
    member: Point,
    function: Computation,
    known: FxHashMap<(Op, Vec<Scalar>, ElementType), Scalar>,
    inputs: Vec<Input>,
}

fn fixed(index: &Index) -> Option<usize> {
    usize::try_from(index.as_constant()?).ok()
}

/// All the points of an array of `dims`, in order.
fn points(dims: &[usize]) -> impl Iterator<Item = Point> {
    (0..count(dims)).map(|position| Index::from(position).delinearize(dims))
}

impl<'m> Scalarizer<'m> {
    pub(super) fn new(module: &'m Module, batch: &[usize]) -> Self {
        let (member, function) = (Unknowns::any_point(batch), Computation::new("trip"));
        Scalarizer { module, member, function, known: FxHashMap::default(), inputs: Vec::new() }
    }

    /// The member's points in an array that has the batch's dimensions and then `own_dims`.
    pub(super) fn own_points(&self, own_dims: &[usize]) -> Vec<Point> {
        points(own_dims).map(|own| [self.member.clone(), own].concat()).collect()
    }

    /// The parameter that stands for the state's array number `element` at `at`.
    pub(super) fn input(&mut self, element: usize, ty: ElementType, at: &[Index]) -> Option<Scalar> {
        let mut input = Input { element, at: Vec::new() };
        for index in at {
            let axis = self.member.iter().position(|own| own == index);
            let unused_axis = axis.map(Coordinate::Member).filter(|axis| !input.at.contains(axis));
            input.at.push(fixed(index).map(Coordinate::Fixed).or(unused_axis)?);
        }
        let number = self.inputs.iter().position(|known| *known == input).unwrap_or(self.inputs.len());
        if number == self.inputs.len() {
            self.inputs.push(input);
        }
        (number < MOST_INPUTS).then(|| self.add(Op::Parameter(number), Vec::new(), ty))
    }

    /// The `wanted` elements of a loop's body or condition, unless one of them needs an index that is not known.
    pub(super) fn scalars(&mut self, body: &Computation, wanted: &[Place]) -> Option<Vec<Scalar>> {
        let mut needed = body.table(Vec::new());
        let mut seen = FxHashSet::default();
        let mut pending = wanted.to_vec();
        while let Some(place) = pending.pop() {
            if !seen.insert(place.clone()) {
                continue;
            }
            if seen.len() > MOST_ELEMENTS {
                return None;
            }
            let (id, at) = place;
            let sources = sources(body, id, &at)?;
            pending.extend_from_slice(&sources);
            needed[id].push((at, sources));
        }

        let mut scalars = FxHashMap::<Place, Scalar>::default();
        for id in body.ids() {
            for (at, sources) in std::mem::take(&mut needed[id]) {
                let operands = sources.iter().map(|source| scalars[source]).collect();
                let scalar = self.compute(body, id, &at, operands)?;
                scalars.insert((id, at), scalar);
            }
        }
        Some(wanted.iter().map(|place| scalars[place]).collect())
    }

    /// Whether `next` is `now` whenever `test` is false.
    pub(super) fn keeps(&self, next: Scalar, test: Scalar, now: Scalar) -> bool {
        let Instruction { op, operands, .. } = &self.function[next];
        *op == Op::Select && operands[0] == test && operands[2] == now
    }

    /// The function that gives `results`, and what its parameters stand for.
    pub(super) fn finish(mut self, results: &[Scalar]) -> (Computation, Vec<Input>) {
        let shape = Shape::tuple(results.iter().map(|&result| self.function[result].shape.clone()));
        self.function.push(Instruction::new(Op::Tuple, results, shape));
        (self.function, self.inputs)
    }

    fn add(&mut self, op: Op, operands: Vec<Scalar>, ty: ElementType) -> Scalar {
        *self.known.entry((op, operands, ty)).or_insert_with_key(|(op, operands, _)| {
            self.function.push(Instruction::new(op.clone(), &operands[..], Shape::scalar(ty)))
        })
    }

    fn constant(&mut self, literal: Literal) -> Scalar {
        let ty = literal.element_type();
        self.add(Op::Constant(literal), Vec::new(), ty)
    }

    /// The element of `id` at `at`, from the scalars of its [`sources`].
    fn compute(
        &mut self,
        body: &Computation,
        id: InstructionId,
        at: &[Index],
        operands: Vec<Scalar>,
    ) -> Option<Scalar> {
        let it = &body[id];
        let ty = it.shape.as_array()?.element_type();
        match &it.op {
            Op::GetTupleElement(element) => self.input(*element, ty, at),
            Op::Constant(literal) => {
                let position = fixed(&Index::linearize(at, dims(&it.shape)))?;
                Some(self.constant(Literal::from_bits(ArrayShape::new(ty, []), |_| literal.bits(position))))
            }
            Op::Iota { dimension } => {
                let index = self.constant(Literal::scalar(u32::try_from(fixed(&at[*dimension])?).ok()?));
                Some(self.add(Op::Convert, vec![index], ty))
            }
            Op::Reduce { reducer, .. } => {
                let reducer = &self.module[*reducer];
                operands[1..].iter().try_fold(operands[0], |total, &term| self.call(reducer, [total, term]))
            }
            Op::Dot(_) => {
                let accumulator = Reduction::of(body, it)?.accumulator_type(body);
                let sum = self.sum_of_products(&operands, accumulator);
                Some(self.add(Op::Convert, vec![sum], ty))
            }
            op if op.is_elementwise() || *op == Op::BitcastConvert => Some(self.add(op.clone(), operands, ty)),
            // It only moves its source.
            _ => Some(operands[0]),
        }
    }

    fn sum_of_products(&mut self, factors: &[Scalar], ty: ElementType) -> Scalar {
        let mut sum = self.constant(Literal::from_f64(ty, 0.0));
        for pair in factors.chunks(2) {
            let pair = pair.iter().map(|&factor| self.add(Op::Convert, vec![factor], ty)).collect();
            let product = self.add(BinaryOp::Multiply.into(), pair, ty);
            sum = self.add(BinaryOp::Add.into(), vec![sum, product], ty);
        }
        sum
    }

    /// Inlines a reducer that has only scalar arithmetic.
    fn call(&mut self, reducer: &Computation, arguments: [Scalar; 2]) -> Option<Scalar> {
        let mut scalars = reducer.table(arguments[0]);
        for (id, it) in reducer.iter() {
            let ty = it.shape.as_array().filter(|array| array.is_scalar())?.element_type();
            scalars[id] = match &it.op {
                Op::Parameter(number) => arguments[*number],
                op if op.is_elementwise() || matches!(op, Op::Constant(_)) => {
                    self.add(op.clone(), it.operands.iter().map(|&operand| scalars[operand]).collect(), ty)
                }
                _ => return None,
            };
        }
        Some(scalars[reducer.root()])
    }
}

/// The elements that the element of `id` at `at` is made from, if no data decides which they are.
fn sources(body: &Computation, id: InstructionId, at: &[Index]) -> Option<Vec<Place>> {
    let it = &body[id];
    let place = |read: Read| (read.operand, read.at);
    // The bounds of a `clamp` and the predicate of a `select` may be scalars.
    let here = |&operand: &InstructionId| (operand, at[..dims(&body[operand].shape).len()].to_vec());
    match &it.op {
        Op::GetTupleElement(_) => element_index(body, id).map(|_| Vec::new()),
        Op::Constant(_) | Op::Iota { .. } => Some(Vec::new()),
        op if op.is_elementwise() => Some(it.operands.iter().map(here).collect()),
        Op::BitcastConvert if dims(&body[it.operands[0]].shape) == dims(&it.shape) => Some(vec![here(&it.operands[0])]),
        Op::Concatenate { dimension } => {
            let index = fixed(&at[*dimension])?;
            let (read, _) = joined(body, it, *dimension, at).into_iter().find(|(_, end)| index < *end)?;
            Some(vec![place(read)])
        }
        Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } | Op::Reverse { .. } | Op::Slice(_) | Op::Pad(_) => {
            let read = moved(body, it, at, &mut |_, _, _| unreachable!("these ops have no dynamic starts"))?;
            Some(vec![if is_padding(&read)? { (it.operands[1], Vec::new()) } else { place(read) }])
        }
        Op::Reduce { .. } | Op::Dot(_) if !it.shape.is_tuple() => {
            let reduction = Reduction::of(body, it).filter(|reduction| count(&reduction.terms) <= MOST_INPUTS)?;
            let inits = reduction.inits().iter().map(|&init| (init, Vec::new()));
            let reads = points(&reduction.terms).flat_map(|term| reduction.reads(at, &term));
            Some(inits.chain(reads.map(place)).collect())
        }
        _ => None,
    }
}

/// Whether `read` falls on padding, if that is the same for every member.
fn is_padding(read: &Read) -> Option<bool> {
    let is_inside = |(index, extent): &(Index, usize)| index.min() >= 0 && index.max() < *extent as i64;
    let is_outside = |(index, extent): &(Index, usize)| index.max() < 0 || index.min() >= *extent as i64;
    if read.conditions.iter().any(is_outside) {
        return Some(true);
    }
    read.conditions.iter().all(is_inside).then_some(false)
}

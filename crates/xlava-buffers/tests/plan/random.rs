//! Random programs with loops, conditionals, in-place updates and aliases.

use fastrand::Rng;
use xlava_buffers::Plan;
use xlava_hlo::{
    Alias, BinaryOp, BufferDonor, Computation, ComputationId, CustomCall, Fusion, FusionKind, Instruction,
    InstructionId, Module, Op, OperandAlias,
};
use xlava_shape::{ArrayShape, ElementType, Literal, Shape, ShapeIndex};
use xlava_target::Paging;

use crate::checker::{check, checked};

struct Generator {
    rng: Rng,
    module: Module,
    names: usize,
}

/// A computation being written, and the arrays in it.
#[derive(Default)]
struct Scope {
    computation: Computation,
    arrays: Vec<InstructionId>,
    depth: usize,
}

impl Generator {
    fn array(&mut self) -> Shape {
        Shape::array(ElementType::F32, [[4, 4, 4, 4, 10, 10, 30, 0][self.rng.usize(..8)]])
    }

    fn shape(&mut self) -> Shape {
        let mut element =
            |_| if self.rng.u8(..8) == 0 { Shape::tuple([self.array(), self.array()]) } else { self.array() };
        let mut elements: Vec<_> = (0..5).map(&mut element).collect();
        elements.truncate(self.rng.usize(1..=5));
        Shape::tuple(elements)
    }

    /// Adds an instruction, and offers the arrays in it to later ones.
    fn push(&mut self, scope: &mut Scope, op: Op, operands: &[InstructionId], shape: Shape) -> InstructionId {
        let (is_new, stem) = (op != Op::Tuple, if matches!(op, Op::Fusion(_)) { "mixed" } else { op.name() });
        let mut instruction = Instruction::new(op, operands, shape.clone());
        self.names += 1;
        instruction.name = format!("{stem}.{}", self.names);
        let id = scope.computation.push(instruction);
        match shape {
            Shape::Tuple(elements) if is_new => {
                for (index, element) in elements.into_iter().enumerate() {
                    self.push(scope, Op::GetTupleElement(index), &[id], element);
                }
            }
            Shape::Array(array) if array.rank() == 1 => scope.arrays.push(id),
            _ => {}
        }
        id
    }

    fn any(&mut self, scope: &Scope) -> InstructionId {
        scope.arrays[self.rng.usize(..scope.arrays.len())]
    }

    fn pick(&mut self, scope: &mut Scope, shape: &Shape) -> InstructionId {
        let Shape::Array(array) = shape else {
            let elements: Vec<_> = shape.as_tuple().unwrap().iter().map(|it| self.pick(scope, it)).collect();
            return self.push(scope, Op::Tuple, &elements, shape.clone());
        };
        let fitting: Vec<_> =
            scope.arrays.iter().copied().filter(|&id| scope.computation[id].shape == *shape).collect();
        match self.rng.choice(fitting) {
            Some(id) if self.rng.u8(..16) > 0 => id,
            _ if self.rng.u8(..3) == 0 => {
                let bits = self.rng.u128(..3);
                self.push(scope, Op::Constant(Literal::from_bits(array.clone(), |_| bits)), &[], shape.clone())
            }
            _ => {
                let operand = self.any(scope);
                self.push(scope, Op::CustomCall(CustomCall::new("f").into()), &[operand], shape.clone())
            }
        }
    }

    fn call(&mut self, scope: &mut Scope) {
        let operands: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.any(scope)).collect();
        let mut call = CustomCall::new("f");
        call.has_side_effect = self.rng.u8(..4) == 0;
        let mut results = Vec::new();
        for (operand, &id) in operands.iter().enumerate().take(self.rng.usize(1..3)) {
            let in_place = self.rng.u8(..3) > 0;
            let alias = OperandAlias { output: ShapeIndex::ROOT.child(operand), operand, ..Default::default() };
            call.output_to_operand_aliasing.extend(in_place.then_some(alias));
            results.push(if in_place { scope.computation[id].shape.clone() } else { self.array() });
        }
        self.push(scope, Op::CustomCall(call.into()), &operands, Shape::tuple(results));
    }

    /// `(a + b, a + b + reverse(c))`
    fn fusion(&mut self, scope: &mut Scope, shape: Shape) {
        let mut body = Scope::default();
        let [a, b, c] = [0, 1, 2].map(|number| self.push(&mut body, Op::Parameter(number), &[], shape.clone()));
        let sum = self.push(&mut body, BinaryOp::Add.into(), &[a, b], shape.clone());
        let reversed = self.push(&mut body, Op::Reverse { dimensions: vec![0] }, &[c], shape.clone());
        let total = self.push(&mut body, BinaryOp::Add.into(), &[sum, reversed], shape.clone());
        let pair = Shape::tuple([shape.clone(), shape.clone()]);
        self.push(&mut body, Op::Tuple, &[sum, total], pair.clone());
        let fusion = Fusion::new(FusionKind::Loop, self.module.add(body.computation));
        let operands = [0; 3].map(|_| self.pick(scope, &shape));
        self.push(scope, Op::Fusion(fusion.into()), &operands, pair);
    }

    fn instruction(&mut self, scope: &mut Scope) {
        let first = self.any(scope);
        let (shape, predicate) = (scope.computation[first].shape.clone(), Shape::scalar(ElementType::Pred));
        let (op, operands, shape) = match self.rng.u8(..if scope.depth < 3 { 14 } else { 10 }) {
            0..4 => return self.call(scope),
            4 | 5 => return self.fusion(scope, shape),
            6..9 => (BinaryOp::Add.into(), vec![first, self.pick(scope, &shape)], shape),
            9 => (self.rng.choice([Op::Copy, Op::Reshape, Op::OptBarrier]).unwrap(), vec![first], shape),
            10 | 11 => {
                let state = self.shape();
                let condition = self.computation(std::slice::from_ref(&state), &predicate, 3, 2);
                let body = self.computation(std::slice::from_ref(&state), &state, scope.depth + 1, 6);
                let is_pure = !self.module.side_effects()(&Op::Call(condition));
                let trip_count = (is_pure && self.rng.bool()).then(|| self.rng.u64(..7));
                (Op::While { condition, body, trip_count }, vec![self.pick(scope, &state)], state)
            }
            _ => {
                let (result, count) = (self.shape(), self.rng.usize(1..4));
                let selector = if count == 2 { predicate } else { Shape::scalar(ElementType::S32) };
                let (mut operands, mut branches) = (vec![self.pick(scope, &selector)], Vec::new());
                let shared = self.pick(scope, &result);
                for _ in 0..count {
                    let other = self.shape();
                    let operand = if self.rng.bool() { shared } else { self.pick(scope, &other) };
                    let argument = [scope.computation[operand].shape.clone()];
                    operands.push(operand);
                    branches.push(self.computation(&argument, &result, scope.depth + 1, 3));
                }
                (Op::Conditional { branches }, operands, result)
            }
        };
        self.push(scope, op, &operands, shape);
    }

    fn computation(&mut self, parameters: &[Shape], result: &Shape, depth: usize, length: usize) -> ComputationId {
        let mut scope = Scope { depth, ..Scope::default() };
        for (number, shape) in parameters.iter().enumerate() {
            self.push(&mut scope, Op::Parameter(number), &[], shape.clone());
        }
        (0..self.rng.usize(..=length)).for_each(|_| self.instruction(&mut scope));
        let root = self.pick(&mut scope, result);
        scope.computation.set_root(root);
        self.module.add(scope.computation)
    }
}

fn random_module(seed: u64) -> Module {
    let mut generator = Generator { rng: Rng::with_seed(seed), module: Module::new("random"), names: 0 };
    let (parameters, result) = ([generator.shape(), generator.array()], generator.shape());
    generator.computation(&parameters, &result, 0, 16);
    let Generator { mut rng, mut module, .. } = generator;
    let mut outputs = result.indexed_leaves();
    rng.shuffle(&mut outputs);
    for (parameter, shape) in parameters.iter().enumerate() {
        for (parameter_index, leaf) in shape.indexed_leaves() {
            match (rng.u8(..3), outputs.iter().position(|(_, output)| *output == leaf)) {
                (0, Some(position)) => {
                    let output = outputs.swap_remove(position).0;
                    module.aliases.push(Alias { output, parameter, parameter_index, ..Default::default() });
                }
                (1, _) => module.donors.push(BufferDonor { parameter, parameter_index }),
                _ => {}
            }
        }
    }
    module
}

#[test]
fn no_two_live_values_overlap() {
    let largest = ArrayShape::new(ElementType::F32, [30]).byte_size() as u64;
    for seed in 0..3000 {
        println!("seed {seed}");
        let module = random_module(seed);
        module.verify().unwrap();
        let limit = if seed % 3 == 0 { largest } else { 1 << 30 };
        assert!(checked(&module, limit).allocations.iter().all(|allocation| allocation.size <= limit));
    }
}

#[test]
fn paged_arrays_start_their_allocations_and_others_stay_within_a_page() {
    // These modules' arrays are smaller than any real page.
    let mut paging = Paging::new(0);
    (paging.largest_whole, paging.page_bytes) = (48, 32);
    let mut guests = 0;
    for seed in 0..1000 {
        println!("seed {seed}");
        let module = random_module(seed);
        let plan = Plan::paged(&module, paging).unwrap();
        check(&module, &plan, seed);
        for slice in plan.lifetimes.iter().map(|lifetime| lifetime.slice) {
            if paging.applies_to(slice.size) {
                assert_eq!(slice.offset, 0);
            } else if paging.applies_to(plan.allocations[slice.allocation.index()].size) {
                assert!(!paging.straddles(slice.offset, slice.size), "{slice}");
                guests += usize::from(slice.offset >= paging.page_bytes);
            }
        }
    }
    assert!(guests > 0, "no small array used a later page");
}

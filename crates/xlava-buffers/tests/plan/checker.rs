//! Runs a module and its plan on symbols, and demands the same results and side effects.
//!
//! An array is a hash of how it was computed, and each block of memory remembers which part of which array it holds.
//! So a plan that lets two live arrays overlap reads a wrong symbol. Nothing here shares code with the planner.

use std::hash::{DefaultHasher, Hash, Hasher};

use xlava_buffers::{Action, Plan, Repeat, Schedule, Step};
use xlava_hlo::{ComputationId, Instruction, Module, Op};
use xlava_program::{AllocationKind, Slice};
use xlava_shape::{Shape, ShapeTree};

/// Symbols decide loops, which need not end by themselves.
const MOST_TRIPS: u64 = 3;

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

fn holds(predicate: u64) -> bool {
    !predicate.is_multiple_of(4)
}

/// The symbols of an instruction's result. Leaves without bytes are all zero.
fn apply(instruction: &Instruction, operands: &[u64], effects: &mut Vec<u64>) -> Vec<u64> {
    let call = hash((&instruction.name, operands));
    effects.extend(instruction.op.has_side_effect().then_some(call));
    symbols(&instruction.shape, call)
}

fn symbols(shape: &Shape, seed: u64) -> Vec<u64> {
    shape.leaves().enumerate().map(|(leaf, it)| if it.byte_size() == 0 { 0 } else { hash((seed, leaf)) }).collect()
}

fn evaluate(
    module: &Module,
    id: ComputationId,
    arguments: &[ShapeTree<u64>],
    effects: &mut Vec<u64>,
) -> ShapeTree<u64> {
    let mut values: Vec<ShapeTree<u64>> = Vec::new();
    for instruction in module[id].instructions() {
        let operands: Vec<_> = instruction.operands.iter().map(|operand| values[operand.index()].clone()).collect();
        values.push(match &instruction.op {
            Op::Parameter(number) => arguments[*number].clone(),
            Op::Constant(literal) if literal.bytes().is_empty() => ShapeTree::Leaf(0),
            Op::Constant(literal) => ShapeTree::Leaf(hash(literal.bytes())),
            Op::Tuple => ShapeTree::tuple(operands),
            Op::GetTupleElement(index) => operands[0].get(&[*index]).unwrap().clone(),
            Op::Copy | Op::Reshape | Op::Bitcast | Op::OptBarrier => operands[0].clone(),
            &Op::While { condition, body, trip_count } => {
                let mut state = operands;
                for _ in 0..trip_count.unwrap_or(MOST_TRIPS) {
                    if trip_count.is_none() && !holds(*evaluate(module, condition, &state, effects).as_leaf().unwrap())
                    {
                        break;
                    }
                    state[0] = evaluate(module, body, &state, effects);
                }
                state.remove(0)
            }
            Op::Conditional { branches } => {
                let branch = *operands[0].as_leaf().unwrap() as usize % branches.len();
                evaluate(module, branches[branch], &operands[branch + 1..], effects)
            }
            _ => {
                let leaves: Vec<_> = operands.iter().flat_map(ShapeTree::leaves).copied().collect();
                ShapeTree::from_leaves(&instruction.shape, apply(instruction, &leaves, effects)).unwrap()
            }
        });
    }
    values.swap_remove(module[id].root().index())
}

struct Machine<'a> {
    plan: &'a Plan<'a>,
    /// For each block of 16 bytes, a symbol and the block's number within that array.
    memory: Vec<Vec<Option<(u64, usize)>>>,
    effects: Vec<u64>,
    rng: fastrand::Rng,
}

impl Machine<'_> {
    fn blocks(&mut self, slice: Slice) -> &mut [Option<(u64, usize)>] {
        assert!(slice.offset.is_multiple_of(16) && slice.end() <= self.plan.allocations[slice.allocation.index()].size);
        &mut self.memory[slice.allocation.index()][slice.offset as usize / 16..][..slice.size.div_ceil(16) as usize]
    }

    fn read(&mut self, slice: Slice) -> u64 {
        let blocks = self.blocks(slice);
        let symbol = blocks.first().copied().flatten().map_or(0, |(symbol, _)| symbol);
        assert!(blocks.iter().enumerate().all(|(number, block)| *block == Some((symbol, number))), "{slice} is torn");
        symbol
    }

    fn store(&mut self, slice: Slice, symbol: u64) {
        self.blocks(slice).iter_mut().enumerate().for_each(|(number, block)| *block = Some((symbol, number)));
    }

    fn write(&mut self, slice: Slice, symbol: u64) {
        assert!(slice.size == 0 || self.plan.allocations[slice.allocation.index()].is_writable());
        self.store(slice, symbol);
    }

    fn run(&mut self, schedule: &Schedule) {
        for level in &schedule.levels {
            assert_conflict_free(level);
            let mut steps: Vec<_> = level.iter().collect();
            self.rng.shuffle(&mut steps);
            steps.into_iter().for_each(|step| self.step(step));
        }
    }

    fn step(&mut self, step: &Step) {
        match &step.action {
            Action::Compute { operands, results, .. } => {
                assert_shares_only_what_it_may(step.instruction, operands, results);
                let operands: Vec<_> = operands.iter().map(|&slice| self.read(slice)).collect();
                let symbols = apply(step.instruction, &operands, &mut self.effects);
                results.iter().zip(symbols).for_each(|(&slice, symbol)| self.write(slice, symbol));
            }
            Action::Copy { source, destination, .. } => {
                assert!(source.size == destination.size && !source.overlaps(destination));
                let symbol = self.read(*source);
                self.write(*destination, symbol);
            }
            Action::Initialize { literal, destination, .. } => self.write(*destination, hash(literal.bytes())),
            Action::While { repeat: Repeat::Times(trips), body, .. } => (0..*trips).for_each(|_| self.run(body)),
            Action::While { repeat: Repeat::While { condition, predicate, .. }, body, .. } => {
                for _ in 0..MOST_TRIPS {
                    self.run(condition);
                    if !holds(self.read(*predicate)) {
                        break;
                    }
                    self.run(body);
                }
            }
            Action::Conditional { selector, branches, .. } => {
                let branch = self.read(*selector) as usize % branches.len();
                self.run(&branches[branch]);
            }
            other => panic!("the checker cannot run {other:?}"),
        }
    }
}

fn assert_conflict_free(level: &[Step]) {
    let touched = |step: &Step| match &step.action {
        Action::Compute { operands, results, .. } => (operands.clone(), results.clone()),
        Action::Copy { source, destination, .. } => (vec![*source], vec![*destination]),
        Action::Initialize { destination, .. } => (vec![], vec![*destination]),
        _ => {
            assert_eq!(level.len(), 1);
            (vec![], vec![])
        }
    };
    let touched: Vec<_> = level.iter().map(touched).collect();
    for (writer, (_, writes)) in touched.iter().enumerate() {
        let others = touched.iter().enumerate().filter(|&(other, _)| other != writer);
        for other in others.flat_map(|(_, (reads, writes))| reads.iter().chain(writes)) {
            assert!(!writes.iter().any(|write| write.overlaps(other)), "a level races on {other}");
        }
    }
}

/// The fusions of these tests read their last operand out of order if their name starts with `mixed`.
fn assert_shares_only_what_it_may(instruction: &Instruction, operands: &[Slice], results: &[Slice]) {
    for (write, result) in results.iter().enumerate() {
        assert!(!results[..write].iter().any(|other| other.overlaps(result)));
        for (read, operand) in operands.iter().enumerate() {
            let mut aliases = instruction.op.output_to_operand_aliasing().iter();
            let is_aliased =
                aliases.any(|it| it.operand == read && instruction.shape.leaf_offset(&it.output) == Some(write));
            let is_in_order =
                instruction.op.is_elementwise() || (instruction.name.starts_with("mixed") && read + 1 < operands.len());
            assert!(if is_aliased {
                operand == result
            } else {
                !operand.overlaps(result) || (is_in_order && operand == result)
            });
        }
    }
}

pub(crate) fn check(module: &Module, plan: &Plan, seed: u64) {
    let shapes = module.entry().parameter_shapes().zip(0..);
    let arguments: Vec<_> =
        shapes.map(|(it, seat)| ShapeTree::from_leaves(it, symbols(it, seed << 16 | seat)).unwrap()).collect();
    let argument = |parameter: usize, leaf: usize| *arguments[parameter].leaves().nth(leaf).unwrap();
    let mut effects = Vec::new();
    let expected = evaluate(module, module.entry_id(), &arguments, &mut effects).into_leaves();

    let memory = plan.allocations.iter().map(|it| vec![None; it.size.div_ceil(16) as usize]).collect();
    let mut machine = Machine { plan, memory, effects: Vec::new(), rng: fastrand::Rng::with_seed(seed) };
    let mut results = Vec::new();
    for (number, allocation) in (0..).zip(&plan.allocations) {
        let whole = Slice::new(xlava_program::AllocationId(number), 0, allocation.size);
        match &allocation.kind {
            &AllocationKind::Parameter { parameter, leaf } => machine.store(whole, argument(parameter, leaf)),
            AllocationKind::Constant(bytes) => machine.store(whole, hash(&bytes[..])),
            AllocationKind::Result { leaf } => {
                assert_eq!(*leaf, results.len());
                results.push(whole);
            }
            _ => {}
        }
    }
    for alias in &plan.signature.aliases {
        machine.store(results[alias.result_leaf], argument(alias.parameter, alias.parameter_leaf));
    }
    machine.run(&plan.schedule);
    assert_eq!(results.into_iter().map(|slice| machine.read(slice)).collect::<Vec<_>>(), expected);
    assert_eq!(machine.effects, effects);
}

/// The plan of a module, once checked along several paths.
pub(crate) fn checked(module: &Module, limit: u64) -> Plan<'_> {
    let plan = Plan::new(module, limit).unwrap();
    (0..4).for_each(|seed| check(module, &plan, seed));
    plan
}

//! How much memory plans take, and their limits.

use xlava_buffers::{Error, Plan};
use xlava_hlo::{BinaryOp, Computation, CustomCall, Instruction, InstructionId, Module, Op, OperandAlias, UnaryOp};
use xlava_shape::{ElementType, Shape};

use crate::checker::checked;

const MIB: usize = 1 << 20;

fn bytes(count: usize) -> Shape {
    Shape::array(ElementType::F32, [count / 4])
}

fn push(computation: &mut Computation, op: impl Into<Op>, operands: &[InstructionId], shape: Shape) -> InstructionId {
    let mut instruction = Instruction::new(op.into(), operands, shape);
    instruction.name = format!("v{}", computation.len());
    computation.push(instruction)
}

fn mix() -> Op {
    Op::CustomCall(CustomCall::new("mix").into())
}

/// A module whose entry is written by `write`, given a parameter of `size` bytes.
fn module(size: usize, write: impl FnOnce(&mut Computation, InstructionId)) -> Module {
    let (mut module, mut entry) = (Module::new("test"), Computation::new("main"));
    let parameter = push(&mut entry, Op::Parameter(0), &[], bytes(size));
    write(&mut entry, parameter);
    module.add(entry);
    module
}

/// Independent arrays of `size` bytes, all made before any is summed up.
fn fan(width: usize, size: usize) -> Module {
    module(4, |c, x| {
        let wide: Vec<_> = (0..width).map(|_| push(c, mix(), &[x], bytes(size))).collect();
        let sums: Vec<_> = wide.iter().map(|&array| push(c, mix(), &[array], bytes(4))).collect();
        push(c, mix(), &sums, bytes(4));
    })
}

#[test]
fn an_elementwise_chain_runs_inside_its_result() {
    let chain = module(MIB, |c, x| _ = (0..5).fold(x, |x, _| push(c, UnaryOp::Negate, &[x], bytes(MIB))));
    assert_eq!(checked(&chain, 1 << 30).temporary_bytes(), 0);
}

#[test]
fn a_result_lends_its_memory_until_it_is_written() {
    let chain = module(MIB, |c, x| _ = [MIB / 2, 64, MIB].iter().fold(x, |x, &size| push(c, mix(), &[x], bytes(size))));
    assert_eq!(checked(&chain, 1 << 30).temporary_bytes(), 64);
}

#[test]
fn small_steps_share_a_level_and_large_ones_take_turns() {
    assert_eq!(checked(&fan(16, 64), 1 << 30).schedule.levels.len(), 3);
    assert!(checked(&fan(16, MIB), 1 << 30).temporary_bytes() < MIB as u64 + 1024);
}

#[test]
fn arenas_split_at_the_limit_and_larger_arrays_are_refused() {
    let module = fan(7, 400);
    let sizes: Vec<_> = checked(&module, 1000).allocations.iter().map(|allocation| allocation.size).collect();
    assert!(sizes.len() == 2 + 4 && sizes.iter().all(|&size| size <= 1000), "{sizes:?}");
    let message = "`v1` makes a f32[100] of 400 bytes, above the limit of 399 bytes for one array";
    assert_eq!(Plan::new(&module, 399).unwrap_err().to_string(), message);
}

#[test]
fn deep_nesting_is_refused() {
    let mut module = module(4, |_, _| {});
    for _ in 0..1000 {
        let mut outer = Computation::new("outer");
        let x = push(&mut outer, Op::Parameter(0), &[], bytes(4));
        let index = push(&mut outer, mix(), &[], Shape::scalar(ElementType::S32));
        push(&mut outer, Op::Conditional { branches: vec![module.entry_id()] }, &[index, x], bytes(4));
        module.add(outer);
    }
    assert_eq!(Plan::new(&module, 1 << 30).unwrap_err(), Error::TooDeep);
}

/// A forward pass of in-place updates whose old values the backward pass reads: every update is on a long cycle, and
/// half of all arrays are live at once. Anything quadratic would not finish.
#[test]
fn a_long_program_with_long_cycles_is_planned() {
    let layers = 25_000;
    let mut update = CustomCall::new("update");
    update.output_to_operand_aliasing.push(OperandAlias::default());
    let module = module(64, |c, x| {
        let mut forward = vec![x];
        for layer in 0..layers {
            forward.push(push(c, Op::CustomCall(update.clone().into()), &[forward[layer]], bytes(64)));
        }
        forward.into_iter().rev().reduce(|sum, saved| push(c, BinaryOp::Add, &[sum, saved], bytes(64)));
    });
    let plan = Plan::new(&module, 1 << 30).unwrap();
    crate::checker::check(&module, &plan, 0);
    assert!(plan.temporary_bytes() <= 64 * layers as u64);
}

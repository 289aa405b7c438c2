//! What it costs to compute an element, in simple machine operations.

use xlava_hlo::{BinaryOp, Computation, Instruction, Module, Op, UnaryOp};
use xlava_kernel::Index;
use xlava_shape::ElementType;

use super::{AttentionOutput, Reduction, Trace, count, dims};

/// The operations that find a term's place, with and without a test for padding.
const PADDED_INDEXING: usize = 8;
const PLAIN_INDEXING: usize = 2;

/// The elements in a slice that is so large that finding its start costs nothing beside reading it.
const BLOCK_ELEMENTS: usize = 4096;

/// Whether `op` gathers such slices, as a grouped GEMM does its matrices. Storing them would only copy them.
pub(crate) fn gathers_blocks(op: &Op) -> bool {
    matches!(op, Op::Gather(gather) if count(&gather.slice_sizes) >= BLOCK_ELEMENTS)
}

/// The arithmetic in one element of `it`, or in one term if it is a reduction. Moving an element takes none.
pub(crate) fn operations(module: &Module, body: &Computation, it: &Instruction) -> usize {
    match &it.op {
        // Reading narrow data and widening it is cheaper than reading it wide.
        Op::Convert if it.shape.byte_size() > body[it.operands[0]].shape.byte_size() => 0,
        op if op.is_elementwise() => elementwise(op, body[it.operands[0]].array().element_type()) as usize,
        Op::Dot(_) | Op::Convolution(_) | Op::Iota { .. } => 1,
        op if gathers_blocks(op) => 0,
        Op::Gather(_) | Op::DynamicUpdateSlice => 2,
        Op::Concatenate { .. } => it.operands.len(),
        op if AttentionOutput::of(op).is_some() => {
            elementwise(&UnaryOp::Exp.into(), ElementType::F32) as usize + called(module, it)
        }
        _ => called(module, it),
    }
}

/// The arithmetic in the computations that `it` calls.
fn called(module: &Module, it: &Instruction) -> usize {
    let callees = it.op.called().into_iter().map(|callee| &module[callee]);
    callees.flat_map(|callee| callee.instructions().iter().map(|it| operations(module, callee, it))).sum()
}

/// About how many operations it takes to write out everything in `trace` once.
pub(crate) fn weight(module: &Module, body: &Computation, trace: &Trace) -> usize {
    body.iter().map(|(id, it)| trace.points(id).len() * (1 + operations(module, body, it))).sum()
}

/// About how many operations one term of `reduction` takes to write out.
pub(crate) fn term_weight(module: &Module, body: &Computation, reduction: &Reduction) -> usize {
    let it = reduction.instruction;
    let origin = |rank| vec![Index::from(0); rank];
    let reads = reduction.reads(&origin(dims(&it.shape).len()), &origin(reduction.terms.len()));
    let trace = Trace::within_rows(body, reads.into_iter().map(|read| (read.operand, read.at)));
    let is_padded = matches!(it.op, Op::ReduceWindow { .. } | Op::Convolution(_));
    let indexing = if is_padded { PADDED_INDEXING } else { PLAIN_INDEXING };
    weight(module, body, &trace) + operations(module, body, it) + indexing
}

/// About how many machine operations an elementwise `op` takes on operands of that type.
fn elementwise(op: &Op, operand: ElementType) -> u32 {
    use {BinaryOp::*, UnaryOp::*};
    let is_integer = operand.is_integer();
    let plain = match op {
        Op::Unary(Sin | Cos | Tan) => 150,
        Op::Unary(Acos | Acosh | Asin | Asinh | Atanh | Cbrt | Cosh | Sinh) | Op::Binary(Atan2) => 50,
        Op::Unary(Erf | Exp | Expm1 | Log | Log1p | Logistic | Tanh) => 25,
        Op::Unary(Rsqrt | Sqrt | RoundNearestAfz | Sign) | Op::ReducePrecision { .. } | Op::Clamp => 6,
        Op::Binary(Power) => 130,
        Op::Binary(Divide | Remainder) if is_integer => 20,
        Op::Binary(Remainder) => 60,
        Op::Binary(Divide | Maximum | Minimum) if !is_integer => 4,
        _ => 1,
    };
    match operand {
        ElementType::C64 | ElementType::C128 => plain * 6,
        ElementType::F64 | ElementType::S64 | ElementType::U64 => plain * 2,
        ElementType::F32 => plain,
        _ if operand.is_float() => plain + 6,
        _ => plain,
    }
}

//! What it costs to compute an element, in simple machine operations.

use xlava_hlo::{BinaryOp, Computation, Instruction, Module, Op, UnaryOp};
use xlava_kernel::Index;
use xlava_shape::{ArrayShape, ElementType};
use xlava_target::Target;

use super::{AttentionOutput, FftPass, Reduction, Trace, count, dims};

/// The operations that find a term's place, with and without a test for padding.
const PADDED_INDEXING: usize = 8;
const PLAIN_INDEXING: usize = 2;

/// A pass of an FFT counts as most of a kernel, since it writes out its neighbours once for each point of a butterfly.
const FFT_PASS: usize = 1750;

/// The elements in a slice that is so large that finding its start costs nothing beside reading it.
const BLOCK_ELEMENTS: usize = 4096;

/// Whether `op` gathers such slices, as a grouped GEMM does its matrices. Storing them would only copy them.
pub(crate) fn gathers_blocks(op: &Op) -> bool {
    matches!(op, Op::Gather(gather) if count(&gather.slice_sizes) >= BLOCK_ELEMENTS)
}

/// What arithmetic in soft-float counts for. It really takes about four times this, but then even one maths function
/// would leave no room in a kernel for the broadcasts and slices that feed it.
const SOFT_FLOAT_FACTOR: usize = 32;

/// Whether arithmetic in `ty` is done in soft-float.
pub(crate) fn is_soft_float(target: &Target, ty: ElementType) -> bool {
    !target.features.float64 && ty.real_type() == ElementType::F64
}

/// The arithmetic in one element of `it`, or in one term if it is a reduction. Moving an element takes none.
pub(crate) fn operations(module: &Module, target: &Target, body: &Computation, it: &Instruction) -> usize {
    let is_soft = |array: &ArrayShape| is_soft_float(target, array.element_type());
    match &it.op {
        // Reading narrow data and widening it is cheaper than reading it wide.
        Op::Convert if it.shape.byte_size() > body[it.operands[0]].shape.byte_size() => 0,
        op if op.is_elementwise() => elementwise(target, op, body[it.operands[0]].array().element_type()),
        Op::Dot(_) | Op::Convolution(_) if is_soft(it.array()) => {
            let terms = [BinaryOp::Multiply, BinaryOp::Add];
            terms.map(|op| elementwise(target, &op.into(), it.array().element_type())).iter().sum()
        }
        Op::Dot(_) | Op::Convolution(_) | Op::Iota { .. } => 1,
        op if gathers_blocks(op) => 0,
        Op::Gather(_) | Op::DynamicUpdateSlice => 2,
        Op::Concatenate { .. } => it.operands.len(),
        op if AttentionOutput::of(op).is_some() => {
            elementwise(target, &UnaryOp::Exp.into(), ElementType::F32) + called(module, target, it)
        }
        op if FftPass::of(op).is_some() => FFT_PASS,
        _ => called(module, target, it),
    }
}

/// The arithmetic in the computations that `it` calls.
pub(crate) fn called(module: &Module, target: &Target, it: &Instruction) -> usize {
    let callees = it.op.called().into_iter().map(|callee| &module[callee]);
    callees.flat_map(|callee| callee.instructions().iter().map(|it| operations(module, target, callee, it))).sum()
}

/// About how many operations it takes to write out everything in `trace` once.
pub(crate) fn weight(module: &Module, target: &Target, body: &Computation, trace: &Trace) -> usize {
    body.iter().map(|(id, it)| trace.points(id).len() * (1 + operations(module, target, body, it))).sum()
}

/// About how many operations one term of `reduction` takes to write out.
pub(crate) fn term_weight(module: &Module, target: &Target, body: &Computation, reduction: &Reduction) -> usize {
    let it = reduction.instruction;
    let origin = |rank| vec![Index::from(0); rank];
    let reads = reduction.reads(&origin(dims(&it.shape).len()), &origin(reduction.terms.len()));
    let trace = Trace::within_rows(body, reads.into_iter().map(|read| (read.operand, read.at)));
    let is_padded = matches!(it.op, Op::ReduceWindow { .. } | Op::Convolution(_));
    let indexing = if is_padded { PADDED_INDEXING } else { PLAIN_INDEXING };
    weight(module, target, body, &trace) + operations(module, target, body, it) + indexing
}

/// About how many machine operations an elementwise `op` takes on operands of that type.
fn elementwise(target: &Target, op: &Op, operand: ElementType) -> usize {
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
    let only_moves_bits = matches!(op, Op::Compare { .. } | Op::Unary(Negate | Real | Imag | IsFinite));
    let is_soft = is_soft_float(target, operand) && !only_moves_bits;
    match operand {
        ElementType::C128 if is_soft => plain * 4 * SOFT_FLOAT_FACTOR,
        ElementType::F64 if is_soft => plain * SOFT_FLOAT_FACTOR,
        ElementType::C64 | ElementType::C128 => plain * 6,
        ElementType::F64 | ElementType::S64 | ElementType::U64 => plain * 2,
        ElementType::F32 => plain,
        _ if operand.is_float() => plain + 6,
        _ => plain,
    }
}

//! Copies the operands of large products into the order that their kernel reads them in.
//!
//! The dot stays as it is. Its operand is rearranged, stored behind a barrier, and rearranged back. Fusion then makes
//! the way back a part of the GEMM's indexing. A convolution's input is copied with its padding, so that no load needs a test.

use xlava_hlo::{Convolution, Dot, Instruction, Module, Op, PadDim, Value, other_dims};
use xlava_kernel::Element;
use xlava_shape::ElementType;
use xlava_target::Target;

use super::arrange::{permute, regroup};
use crate::Error;
use crate::analysis::{Axis, count, pick, suits_tiles};
use crate::schedule::packing::{self, Factors, Packing};

/// A dot's operand, with its axes by their part in the product.
struct Operand<'b> {
    x: Value<'b>,
    batch: Vec<usize>,
    free: Vec<usize>,
    contracting: Vec<usize>,
    /// The type of its copy.
    packed_type: ElementType,
}

pub(crate) fn run(module: &mut Module, target: &Target) -> Result<(), Error> {
    for id in module.post_order() {
        if module[id].instructions().iter().any(|it| matches!(it.op, Op::Dot(_) | Op::Convolution(_))) {
            module.rewrite(id, |_, it, operands| match &it.op {
                Op::Dot(dot) => with_packed_operands(target, it, dot, [operands[0], operands[1]]),
                Op::Convolution(conv) => with_padded_input(target, it, conv, [operands[0], operands[1]]),
                _ => None,
            })?;
        }
    }
    Ok(())
}

fn with_packed_operands<'b>(
    target: &Target,
    it: &Instruction,
    dot: &Dot,
    [lhs, rhs]: [Value<'b>; 2],
) -> Option<Value<'b>> {
    let accumulator = Element::accumulator_type(it.array().element_type());
    let operands = [
        Operand::new(lhs, &dot.lhs_batch, &dot.lhs_contracting, accumulator),
        Operand::new(rhs, &dot.rhs_batch, &dot.rhs_contracting, accumulator),
    ];
    let factors = operands.each_ref().map(Operand::factors);
    let packings = packing::choose(target, factors, accumulator.byte_size());
    if packings == [None; 2] || !suits_tiles(factors[0].free, factors[1].free, factors[0].k) {
        return None;
    }
    let packed = [0, 1].map(|side| packings[side].map_or(operands[side].x, |packing| operands[side].pack(packing)));
    Some(lhs.builder().op_as(it.op.clone(), &packed, it.array().clone()))
}

fn with_padded_input<'b>(
    target: &Target,
    it: &Instruction,
    conv: &Convolution,
    [input, kernel]: [Value<'b>; 2],
) -> Option<Value<'b>> {
    let (mut unpadded, mut padding) = (conv.clone(), vec![PadDim::default(); input.rank()]);
    for (window, &axis) in unpadded.window.iter_mut().zip(&conv.input_spatial) {
        // Holes would multiply the size of the copy.
        if window.base_dilation == 1 && input.dims()[axis] > 0 {
            padding[axis].low = window.padding_low.max(0);
            padding[axis].high = window.padding_high.max(0);
            window.padding_low -= padding[axis].low;
            window.padding_high -= padding[axis].high;
        }
    }
    if it.array().is_empty() || padding.iter().all(|&dim| dim == PadDim::default()) {
        return None;
    }
    let terms = kernel.array().element_count() / kernel.dims()[conv.kernel_output_feature];
    let padded_dims =
        input.dims().into_iter().zip(&padding).map(|(extent, dim)| extent + (dim.low + dim.high) as usize);
    let copy_bytes = padded_dims.fold(input.element_type().byte_size(), usize::saturating_mul);
    if !packing::should_pad(target, it.array().element_count().saturating_mul(terms), copy_bytes) {
        return None;
    }
    let b = input.builder();
    let padded = stored(input.pad(b.scalar(input.element_type(), 0), padding));
    Some(b.op_as(Op::Convolution(Box::new(unpadded)), &[padded, kernel], it.array().clone()))
}

fn stored(x: Value<'_>) -> Value<'_> {
    x.builder().op(Op::OptBarrier, &[x])
}

impl<'b> Operand<'b> {
    fn new(x: Value<'b>, batch: &[usize], contracting: &[usize], accumulator: ElementType) -> Self {
        // The kernel would convert each factor to the accumulator's type in just this way.
        let is_narrow = x.element_type().byte_size() < 4 && accumulator.byte_size() == 4;
        Operand {
            x,
            batch: batch.to_vec(),
            free: other_dims(x.rank(), &[batch, contracting]),
            contracting: contracting.to_vec(),
            packed_type: if is_narrow { accumulator } else { x.element_type() },
        }
    }

    fn factors(&self) -> Factors {
        let dims = self.x.dims();
        let [batch, free, k] = [&self.batch, &self.free, &self.contracting].map(|axes| count(&pick(&dims, axes)));
        let last_of = |axes: &[usize]| axes.iter().copied().filter(|&axis| dims[axis] > 1).max();
        let contiguous = if last_of(&self.free) > last_of(&self.contracting) { Axis::Free } else { Axis::K };
        Factors { batch, free, k, contiguous, is_narrow: self.packed_type != self.x.element_type() }
    }

    /// The same values, read from a copy.
    fn pack(&self, packing: Packing) -> Value<'b> {
        let Factors { batch, free, k, .. } = self.factors();
        let x = if self.packed_type == self.x.element_type() { self.x } else { self.x.convert(self.packed_type) };
        match packing {
            Packing::Rows => permuted(x, &[&self.batch[..], &self.free, &self.contracting].concat(), stored),
            Packing::Panels(width) => permuted(x, &[&self.batch[..], &self.contracting, &self.free].concat(), |x| {
                let panels = regroup(x, &[batch, k, free / width, width]);
                regroup(permuted(panels, &[0, 2, 1, 3], stored), &x.dims())
            }),
        }
    }
}

/// Applies `change` to `x` with its axes in the order of `permutation`, and puts them back.
fn permuted<'b>(x: Value<'b>, permutation: &[usize], change: impl FnOnce(Value<'b>) -> Value<'b>) -> Value<'b> {
    let mut inverse = Vec::from_iter(0..permutation.len());
    inverse.sort_by_key(|&axis| permutation[axis]);
    permute(change(permute(x, permutation)), &inverse)
}

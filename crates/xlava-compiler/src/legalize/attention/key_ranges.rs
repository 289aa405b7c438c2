//! Bounds a workgroup's walk over the keys, which no split of the grid shortens: each range of the keys gets a kernel of
//! its own, and their results are joined.

use std::ops::Range;

use xlava_hlo::Value;
use xlava_shape::{ElementType, Shape};

use super::mask::Mask;
use super::rewrite::Call;
use super::split_keys;
use crate::analysis::{AttentionOutput, AttentionSize, MASK_BLOCK};

/// The result of `output` in f32, from kernels that each take at most `longest` keys, a multiple of [`MASK_BLOCK`].
pub(super) fn apply<'b>(
    whole: &Call<'b>,
    output: AttentionOutput,
    mask: Option<Mask<'b>>,
    longest: usize,
) -> Value<'b> {
    let AttentionSize { batch, queries, keys, features, .. } = whole.size;
    let length = keys.div_ceil(keys.div_ceil(longest)).next_multiple_of(MASK_BLOCK);
    let each_range = |output, shape: Shape| {
        let ranges = (0..keys).step_by(length).map(|start| start..keys.min(start + length));
        Vec::from_iter(ranges.map(|range| apply_to_range(whole, output, mask, range, shape.clone())))
    };
    let figures = Shape::array(ElementType::F32, [batch, queries]);
    let sums = Shape::array(ElementType::F32, [batch, queries, features]);
    match output {
        AttentionOutput::Softmax => {
            join_softmaxes(&each_range(AttentionOutput::PartialSoftmax, Shape::tuple([sums, figures.clone(), figures])))
        }
        AttentionOutput::Statistics => join_statistics(&each_range(output, Shape::tuple([figures.clone(), figures]))),
        AttentionOutput::Product => sum(each_range(output, sums)),
        AttentionOutput::Sum => sum(each_range(output, figures)),
        AttentionOutput::PartialSoftmax => unreachable!("no sink is a part of a softmax"),
    }
}

/// `range` starts at a block of the mask.
fn apply_to_range<'b>(
    whole: &Call<'b>,
    output: AttentionOutput,
    mask: Option<Mask<'b>>,
    range: Range<usize>,
    shape: Shape,
) -> Value<'b> {
    let call = Call {
        function: whole.function,
        size: AttentionSize { keys: range.len(), ..whole.size },
        products: whole.products.iter().map(|&[queries, keys]| [queries, keys.slice_in(1, range.clone())]).collect(),
        values: whole.values.map(|values| values.slice_in(1, range.clone())),
        side_inputs: whole.side_inputs.iter().map(|input| input.slice_in(2, range.clone())).collect(),
    };
    let blocks = range.start / MASK_BLOCK..range.end.div_ceil(MASK_BLOCK);
    call.apply(output, mask.map(|mask| Mask { live: mask.live.slice_in(2, blocks), ..mask }), shape)
}

fn sum(terms: Vec<Value<'_>>) -> Value<'_> {
    terms.into_iter().reduce(|sum, term| sum + term).expect("there are keys")
}

fn join_softmaxes<'b>(parts: &[Value<'b>]) -> Value<'b> {
    let stacked = |element: usize| {
        let layers = Vec::from_iter(parts.iter().map(|part| {
            let mut dims = part.get(element).dims().to_vec();
            dims.insert(1, 1);
            part.get(element).reshape(dims)
        }));
        parts[0].builder().concatenate(&layers, 1)
    };
    split_keys::join(stacked(0), stacked(1), stacked(2))
}

/// Where every score is minus infinity, the sum of a part is NaN, and so must that of the whole be.
fn join_statistics<'b>(parts: &[Value<'b>]) -> Value<'b> {
    let max = parts.iter().map(|part| part.get(0)).reduce(|a, b| a.max(b)).expect("there are keys");
    let weight = |part: &Value<'b>| {
        let (own_max, own_sum) = (part.get(0), part.get(1));
        own_max.ne(f64::NEG_INFINITY).select(own_sum * (own_max - max).exp(), 0)
    };
    let total = sum(parts.iter().map(weight).collect());
    max.builder().tuple(&[max, max.ne(f64::NEG_INFINITY).select(total, f64::NAN)])
}

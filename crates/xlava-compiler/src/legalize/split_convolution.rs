//! Turns a deep convolution with few results, like the gradient of a filter, into groups of shallower ones and their sum.

use xlava_hlo::{Convolution, Gather, Op, PadDim, Value, WindowDim};
use xlava_kernel::Element;
use xlava_shape::{ArrayShape, ElementType};
use xlava_target::Target;

use super::split_reduction::{cut, sum_of_parts};
use crate::analysis::{Taps, count, pick};
use crate::schedule::reduce::Direction;
use crate::schedule::split::{LONGEST_CHAIN, ProductSize, product_parts};

pub(super) fn split<'b>(
    target: &Target,
    conv: &Convolution,
    [input, kernel]: [Value<'b>; 2],
    result: &ArrayShape,
) -> Option<Value<'b>> {
    let (dims, groups) = (kernel.dims(), conv.feature_group_count * conv.batch_group_count);
    let (mut taps, mut phases) = (Vec::new(), 1);
    for (window, positions) in conv.window.iter().zip(pick(result.dims(), &conv.output_spatial)) {
        let visited = Taps::of_convolution(window, positions);
        taps.push(visited.count());
        phases *= visited.phases(positions);
    }
    let features = dims[conv.kernel_input_feature];
    let (depth, outputs) = (features * count(&taps), dims[conv.kernel_output_feature]);
    let results = result.element_count();
    let (m, n) = (results.checked_div(outputs)? / phases, outputs / groups);
    let parts = product_parts(target, ProductSize { results, m, n, k: depth, direction: Direction::Column });
    let whole =
        Parts { target, conv, result: result.with_element_type(Element::accumulator_type(result.element_type())) };
    let total = if parts > 1 && features > 1 {
        whole.by_features(input, kernel, parts.min(features))
    } else if parts > 1 && depth > LONGEST_CHAIN {
        whole.by_taps(input, kernel, (0..taps.len()).max_by_key(|&at| taps[at])?, parts)
    } else {
        return None;
    };
    Some(total.convert(result.element_type()))
}

struct Parts<'a> {
    target: &'a Target,
    conv: &'a Convolution,
    /// In the type of the sum.
    result: ArrayShape,
}

/// `x` with the dimension `from` as the major part of another, which is at `into` once `from` is gone.
fn fold_into(x: Value<'_>, from: usize, into: usize) -> Value<'_> {
    let mut order = Vec::from_iter((0..x.rank()).filter(|&axis| axis != from));
    order.insert(into, from);
    let mut dims = pick(&x.dims(), &order);
    dims[into] *= dims.remove(into + 1);
    if order.is_sorted() { x } else { x.transpose(order) }.reshape(dims)
}

/// `x` with a new dimension of `major` at `axis`, taken out of the one that was there.
fn unfold(x: Value<'_>, axis: usize, major: usize) -> Value<'_> {
    let mut dims = x.dims();
    dims.splice(axis..=axis, [major, dims[axis] / major]);
    x.reshape(dims)
}

impl Parts<'_> {
    /// The input with its groups along the features, wherever it had them.
    fn grouped<'b>(&self, input: Value<'b>) -> Value<'b> {
        match self.conv.batch_group_count {
            1 => input,
            groups => {
                fold_into(unfold(input, self.conv.input_batch, groups), self.conv.input_batch, self.conv.input_feature)
            }
        }
    }

    fn groups(&self) -> usize {
        self.conv.feature_group_count * self.conv.batch_group_count
    }

    fn convolve<'b>(&self, conv: Convolution, operands: [Value<'b>; 2], result: ArrayShape) -> Value<'b> {
        let again = split(self.target, &conv, operands, &result);
        again.unwrap_or_else(|| operands[0].builder().op_as(Op::Convolution(Box::new(conv)), &operands, result))
    }

    /// Sums `parts` convolutions. The features of the input and of the kernel's outputs run over parts, then groups.
    fn sum<'b>(&self, window: Vec<WindowDim>, operands: [Value<'b>; 2], parts: usize) -> Value<'b> {
        let (axis, mut dims) = (self.conv.output_feature, self.result.dims().to_vec());
        dims[axis] *= parts;
        let conv = Convolution {
            window,
            feature_group_count: parts * self.groups(),
            batch_group_count: 1,
            ..self.conv.clone()
        };
        let partial = self.convolve(conv, operands, ArrayShape::new(self.result.element_type(), dims));
        sum_of_parts(self.target, unfold(partial, axis, parts), axis)
    }

    fn by_features<'b>(&self, input: Value<'b>, kernel: Value<'b>, parts: usize) -> Value<'b> {
        let Convolution { input_feature, kernel_input_feature, kernel_output_feature, .. } = *self.conv;
        let cut = |x: Value<'b>, axis| cut(x, axis, parts, x.builder().scalar(x.element_type(), 0));
        let input = cut(unfold(self.grouped(input), input_feature, self.groups()), input_feature + 1);
        let input = fold_into(fold_into(input, input_feature, input_feature + 1), input_feature, input_feature);
        let kernel = cut(kernel, kernel_input_feature);
        let parts = kernel.dims()[kernel_input_feature];
        self.sum(
            self.conv.window.clone(),
            [input, fold_into(kernel, kernel_input_feature, kernel_output_feature)],
            parts,
        )
    }

    /// Each part has a run of taps, and the stretch of the input that those meet. Taps that are left over get a
    /// convolution of their own, since filling the run up with zeros would turn an infinite input into NaN.
    fn by_taps<'b>(&self, input: Value<'b>, kernel: Value<'b>, spatial: usize, parts: usize) -> Value<'b> {
        let (b, conv, old) = (input.builder(), self.conv, self.conv.window[spatial]);
        let (axis, tap_axis) = (conv.input_spatial[spatial], conv.kernel_spatial[spatial]);
        let (parts, size) = (parts.min(old.size), old.size / parts.min(old.size));
        let kernel = if old.reversed { kernel.reverse([tap_axis]) } else { kernel };
        let window = |size| {
            let mut window = conv.window.clone();
            window[spatial] = WindowDim { window_dilation: old.window_dilation, ..WindowDim::new(size, old.stride) };
            window
        };
        let mut padding = vec![PadDim::default(); input.rank()];
        padding[axis] = PadDim { low: old.padding_low, high: old.padding_high, interior: old.base_dilation - 1 };
        let input = self.grouped(input).pad(0, padding);

        let mut slice_sizes = input.dims();
        let extent = slice_sizes[axis];
        slice_sizes[axis] -= (old.size - size) * old.window_dilation;
        let offset_dims = (1..=input.rank()).collect();
        let stretches =
            Gather { offset_dims, start_index_map: vec![axis], index_vector_dim: 1, slice_sizes, ..Gather::default() };
        let starts = b.iota(if extent < 1 << 31 { ElementType::S32 } else { ElementType::S64 }, [parts], 0);
        let stretches =
            fold_into(input.gather(starts * (size * old.window_dilation), stretches), 0, conv.input_feature);
        let runs = unfold(kernel.slice_in(tap_axis, 0..parts * size), tap_axis, parts);
        let total = self.sum(window(size), [stretches, fold_into(runs, tap_axis, conv.kernel_output_feature)], parts);

        let done = parts * size;
        if done == old.size {
            return total;
        }
        let rest =
            [input.slice_in(axis, done * old.window_dilation..extent), kernel.slice_in(tap_axis, done..old.size)];
        let conv = Convolution {
            window: window(old.size - done),
            feature_group_count: self.groups(),
            batch_group_count: 1,
            ..conv.clone()
        };
        total + self.convolve(conv, rest, self.result.clone())
    }
}

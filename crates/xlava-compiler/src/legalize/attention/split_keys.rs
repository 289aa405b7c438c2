//! Flash decoding: with few queries, parts of the keys go to different workgroups, and one reduction joins the results.

use xlava_hlo::{Op, Value};
use xlava_shape::{ElementType, Shape};

use super::rewrite::Call;
use crate::analysis::{AttentionOutput, AttentionSize};

/// `softmax(scores) @ values` in f32, with the keys cut into `parts`, which must divide them.
pub(super) fn attend<'b>(whole: &Call<'b>, parts: usize) -> Value<'b> {
    let AttentionSize { batch, queries, keys, features, .. } = whole.size;
    let size = AttentionSize { batch: batch * parts, keys: keys / parts, ..whole.size };
    let repeated = |x: Value<'b>| {
        let depth = x.dims()[2];
        x.broadcast([batch, parts, queries, depth], [0, 2, 3]).reshape([size.batch, queries, depth])
    };
    let cut = |x: Value<'b>| x.reshape([size.batch, size.keys, x.dims()[2]]);
    let cut_columns = |x: &Value<'b>| {
        x.reshape([batch, queries, parts, size.keys]).transpose([0, 2, 1, 3]).reshape([size.batch, queries, size.keys])
    };
    let call = Call {
        function: whole.function,
        size,
        products: whole.products.iter().map(|&[queries, keys]| [repeated(queries), cut(keys)]).collect(),
        values: whole.values.map(cut),
        side_inputs: whole.side_inputs.iter().map(cut_columns).collect(),
    };

    let figures = Shape::array(ElementType::F32, [size.batch, queries]);
    let shape =
        Shape::tuple([Shape::array(ElementType::F32, [size.batch, queries, features]), figures.clone(), figures]);
    let partial = call.apply(AttentionOutput::PartialSoftmax, None, shape).elements();
    let dims = [batch, parts, queries, features];
    join(partial[0].reshape(dims), partial[1].reshape(&dims[..3]), partial[2].reshape(&dims[..3]))
}

/// The mean of `results` along axis 1, where each weighs `sums * exp(maxima)`. Those two lack the last axis.
pub(super) fn join<'b>(results: Value<'b>, maxima: Value<'b>, sums: Value<'b>) -> Value<'b> {
    let b = results.builder();
    let [maxima, sums] = [maxima, sums].map(|x| x.broadcast(results.dims(), [0, 1, 2]));
    let reducer = b.computation("join_softmax", vec![Shape::scalar(ElementType::F32); 6], |b, parameters| {
        let &[result_a, max_a, sum_a, result_b, max_b, sum_b] = parameters else { unreachable!("there are six") };
        let max = max_a.max(max_b);
        // While every key is masked out, the weights must be zero rather than NaN.
        let base = max.ne(f64::NEG_INFINITY).select(max, 0);
        let (weight_a, weight_b) = (sum_a * (max_a - base).exp(), sum_b * (max_b - base).exp());
        let sum = weight_a + weight_b;
        let divisor = sum.ne(0).select(sum, 1);
        b.tuple(&[result_a * (weight_a / divisor) + result_b * (weight_b / divisor), max, sum])
    });
    let inits = [0.0, f64::NEG_INFINITY, 0.0].map(|init| b.scalar(ElementType::F32, init));
    let joined = b.op(Op::Reduce { dimensions: vec![1], reducer }, &[[results, maxima, sums], inits].concat());
    joined.get(2).ne(0).select(joined.get(0), f64::NAN)
}

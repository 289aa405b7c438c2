//! Sums the long runs of a sorted float scatter in a fixed tree, so that no invocation adds more than a few hundred terms.
//!
//! The updates are cut into blocks. A run is *long* if it covers a whole block and the update after it, and the others are
//! left to the usual kernel. So a block has parts of at most two long runs, one at each end. Those parts are summed, and a
//! scan joins the sums. All of that is in double-word arithmetic, and so rounds only once.

use xlava_hlo::{ComputationId, Op, Scatter, SliceDim, Value};
use xlava_kernel::Element;
use xlava_shape::Shape;
use xlava_target::Target;

use super::{Keyed, running_totals};
use crate::legalize::arrange::{pad_along, take_along};
use crate::schedule::scatter::LONGEST_PLAIN_RUN;

/// A run that is added in order, with a rounding for each update, is never long.
const BLOCK: usize = LONGEST_PLAIN_RUN;

impl<'b> Keyed<'b> {
    pub(super) fn sum_long_runs_apart(self, target: &Target, combiner: ComputationId, array: Value<'b>) -> Value<'b> {
        let (b, axis, dropped) = (array.builder(), self.keys.rank() - 1, self.dropped());
        let (batch, length) = (self.keys.dims()[..axis].to_vec(), self.keys.dims()[axis]);
        let blocks = length.div_ceil(BLOCK);
        let with_batch = |dims: &[usize]| [&batch[..], dims].concat();
        let in_blocks = with_batch(&[blocks, BLOCK]);
        let cut = |x, filler| pad_along(x, axis, [0, blocks * BLOCK - length], filler).reshape(&in_blocks);
        let over_block = |x: Value<'b>| x.broadcast(&in_blocks, Vec::from_iter(0..=axis));

        // Offsets 0, 1 and 2 stand for the block before, the block itself and the one after.
        let firsts = self.keys.slice_in(axis, SliceDim { start: 0, limit: length, stride: BLOCK });
        let firsts = pad_along(firsts, axis, [1, 2], dropped);
        let first = |offset: usize| firsts.slice_in(axis, offset..offset + blocks);
        let covering = |offset: usize| first(offset).eq(first(offset + 1)).select(first(offset), dropped);
        let keys = cut(self.keys, dropped);
        let is_in = |offset: usize| keys.eq(over_block(covering(offset)));
        let is_long = is_in(0) | is_in(1) | is_in(2);

        let short_keys =
            (!is_long).select(keys, dropped).reshape(with_batch(&[blocks * BLOCK])).slice_in(axis, 0..length);
        let array = self.scatter(combiner, &[array], short_keys, &[take_along(self.updates[0], self.order)])[0];

        let long_keys = is_long.select(keys, dropped);
        let ends = long_keys.ne(dropped).select(keys.ne(over_block(first(1))).convert(keys.element_type()), 2);
        let order = pad_along(self.order, axis, [0, blocks * BLOCK - length], b.scalar(self.order.element_type(), 0));
        let window = &self.updates[0].dims()[axis + 1..];
        let terms = take_along(self.updates[0], order).reshape([&in_blocks[..], window].concat());
        let sums = sum_ends(ends, terms).map(|sum| sum.reshape([&with_batch(&[2 * blocks])[..], window].concat()));

        let end_keys = long_keys.slice_in(axis + 1, SliceDim { start: 0, limit: BLOCK, stride: BLOCK - 1 });
        let end_keys = end_keys.reshape(with_batch(&[2 * blocks]));
        let totals = running_totals(target, end_keys, &sums, |a, b| add([a[0], a[1]], [b[0], b[1]]).to_vec());
        self.scatter_last_of_each_run(combiner, &[array], end_keys, &[totals[0].convert(array.element_type())])[0]
    }
}

/// For each block, the two sums of the `terms` whose number in `ends` is 0 and 1. Equal numbers are neighbours.
fn sum_ends<'b>(ends: Value<'b>, terms: Value<'b>) -> [Value<'b>; 2] {
    let (b, axis, ty) = (ends.builder(), ends.rank() - 1, Element::accumulator_type(terms.element_type()));
    let dims = Scatter {
        update_window_dims: (axis + 1..terms.rank()).collect(),
        inserted_window_dims: vec![axis],
        scatter_dims_to_operand_dims: vec![axis],
        input_batching_dims: (0..axis).collect(),
        scatter_indices_batching_dims: (0..axis).collect(),
        index_vector_dim: axis + 1,
        indices_are_sorted: true,
        ..Scatter::default()
    };
    let combiner =
        b.computation("add_double_words", vec![Shape::scalar(ty); 4], |b, p| b.tuple(&add([p[0], p[1]], [p[2], p[3]])));
    let mut sums = terms.dims();
    sums[axis] = 2;
    // Adding a negative zero changes nothing, not even a zero's sign.
    let nothing = -b.scalar(ty, 0);
    let (start, low_words) = (nothing.broadcast(sums, []), nothing.broadcast(terms.dims(), []));
    let sums =
        b.op(Op::Scatter { dims: Box::new(dims), combiner }, &[start, start, ends, terms.convert(ty), low_words]);
    [sums.get(0), sums.get(1)]
}

/// The sum of two numbers that each have a high and a low word.
fn add<'b>(a: [Value<'b>; 2], b: [Value<'b>; 2]) -> [Value<'b>; 2] {
    if a[0].element_type().is_complex() {
        let (re, im) = (add(a.map(Value::real), b.map(Value::real)), add(a.map(Value::imag), b.map(Value::imag)));
        return [re[0].complex(im[0]), re[1].complex(im[1])];
    }
    // Knuth's two-sum, and then Dekker's to put the words in order again.
    let sum = a[0] + b[0];
    let added = sum - a[0];
    let error = (a[0] - (sum - added)) + (b[0] - added) + (a[1] + b[1]);
    // A sum that is not finite has NaN for its error, and an error of zero would lose the sign of a zero.
    let counts = error.is_finite() & error.ne(0);
    let high = counts.select(sum + error, sum);
    [high, counts.select(error - (high - sum), 0)]
}

//! Shares the updates of a scatter among several copies of its result, which are then combined.

use xlava_hlo::{BinaryOp, ComputationId, Value};

use super::Keyed;
use crate::legalize::arrange::pad_along;

impl<'b> Keyed<'b> {
    /// The order of the terms of `op` must not matter, and `copies` must be a power of two.
    pub(super) fn in_copies(
        mut self,
        combiner: ComputationId,
        op: BinaryOp,
        array: Value<'b>,
        copies: usize,
    ) -> Value<'b> {
        let (b, ty, axis) = (array.builder(), array.element_type(), self.keys.rank() - 1);
        let length = self.keys.dims()[axis];
        let deal = |x: Value<'b>, filler: Value<'b>| {
            let mut dims = x.dims();
            dims.splice(axis..=axis, [length.div_ceil(copies), copies]);
            pad_along(x, axis, [0, length.next_multiple_of(copies) - length], filler).reshape(dims)
        };
        let (keys, updates) = (deal(self.keys, self.dropped()), deal(self.updates[0], b.scalar(ty, 0)));

        // The copy's number is one more batch: the first axis of the array, and the last of the keys.
        let dims = &mut self.dims;
        let shifted = [
            &mut dims.update_window_dims,
            &mut dims.inserted_window_dims,
            &mut dims.scatter_dims_to_operand_dims,
            &mut dims.input_batching_dims,
        ];
        shifted.into_iter().flatten().for_each(|axis| *axis += 1);
        dims.input_batching_dims.insert(0, 0);
        dims.scatter_indices_batching_dims.insert(0, axis + 1);
        dims.index_vector_dim += 1;

        let stacked = [vec![copies], array.dims()].concat();
        let everywhere = array.broadcast(&stacked, Vec::from_iter(1..stacked.len()));
        let is_first = b.iota(self.keys.element_type(), &stacked, 0).eq(0);
        let start = match op {
            BinaryOp::Add | BinaryOp::Xor => is_first.select(everywhere, 0),
            BinaryOp::Multiply => is_first.select(everywhere, 1),
            // The others do not mind seeing a term again.
            _ => everywhere,
        };
        let mut totals = self.scatter(combiner, &[start], keys, &[updates])[0];
        for level in (0..copies.ilog2()).rev() {
            let half = 1 << level;
            totals = totals.slice_in(0, 0..half).binary(op, totals.slice_in(0, half..2 * half));
        }
        totals.reshape(array.dims())
    }
}

//! Finds the blocks of scores that a kernel may skip without changing any result.

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Computation, InstructionId, Op, PadDim, UnaryOp, Value};
use xlava_kernel::Index;
use xlava_shape::{ElementType, Shape};

use super::layout::Label;
use super::region::{Product, is_view};
use super::rewrite::{Call, Rewriter};
use super::sinks::any_point;
use crate::analysis::{AttentionSize, MASK_BLOCK, axes_of, dims, moved};

/// Finding the live blocks takes dispatches of its own, which pays only with this many blocks along each axis.
const FEWEST_BLOCKS_TO_SKIP: usize = 4;
/// How far to look for what a side input varies with.
const MOST_SEARCH_DEPTH: usize = 10;
/// How much rounding could add to a product, at the very most.
const ROUNDING_MARGIN: usize = 2;

/// The first two operands of the intrinsic.
#[derive(Clone, Copy)]
pub(super) struct Mask<'b> {
    pub live: Value<'b>,
    pub masked: Value<'b>,
}

/// What is known of a member where the mask is false, along one line of the scores.
#[derive(Clone, Copy)]
struct Masked<'b> {
    value: Value<'b>,
    /// Whether the value only bounds the member's magnitude.
    is_bound: bool,
}

fn blocks(size: AttentionSize) -> [usize; 3] {
    [size.batch, size.queries.div_ceil(MASK_BLOCK), size.keys.div_ceil(MASK_BLOCK)]
}

impl<'b> Mask<'b> {
    /// Every block is live.
    pub(super) fn none(call: &Call<'b>) -> Self {
        let (b, size) = (call.products[0][0].builder(), call.size);
        let masked = b.full(ElementType::F32, [size.batch, size.queries], 0);
        Mask { live: b.full(ElementType::Pred, blocks(size), 1), masked }
    }
}

impl<'b> Rewriter<'_, 'b> {
    /// The mask that some `select` among `members` makes, if the scores that it masks out are known.
    pub(super) fn mask(&self, members: &[InstructionId], call: &Call<'b>) -> Option<Mask<'b>> {
        let grid @ [batch, query_blocks, key_blocks] = blocks(call.size);
        if query_blocks.min(key_blocks) < FEWEST_BLOCKS_TO_SKIP {
            return None;
        }
        // A softmax needs each query's masked score. Other sums only need to know that all are zero.
        let (keys, is_softmax) = (self.sink.keys, self.sink.kind.is_softmax());
        let known = |select: InstructionId| match self.masked_scores(members, select, keys) {
            masked if is_softmax => masked.filter(|masked| !masked.is_bound),
            masked => masked.or_else(|| self.masked_scores(members, select, keys.other())),
        };
        let mut selects = members.iter().rev().filter(|&&id| self.body[id].op == Op::Select);
        let (select, masked) = selects.find_map(|&select| Some((select, known(select)?.value)))?;

        let mut live = self.unmasked_blocks(select, call.size);
        if let Some(values) = call.values {
            // A weight of zero still turns an infinite value into NaN.
            live = live | any(!values.unary(UnaryOp::IsFinite), &[1, 2]).broadcast(grid, [0]);
        }
        if is_softmax {
            return Some(Mask { live, masked: masked.convert(ElementType::F32).reshape([batch, call.size.queries]) });
        }
        Some(Mask { live: live | any(masked.ne(0), &[1, 2]).broadcast(grid, [0]), ..Mask::none(call) })
    }

    /// The blocks in which `select` keeps any element of its member.
    fn unmasked_blocks(&self, select: InstructionId, size: AttentionSize) -> Value<'b> {
        let grid @ [_, query_blocks, key_blocks] = blocks(size);
        let operands = &self.body[select].operands;
        let mut kept = self.side_input(select, operands[0]);
        if !self.region.contains(operands[1]) {
            kept = !kept;
        }
        let is_shared = !self.varies(select, operands[0], Label::Batch);
        if is_shared {
            kept = kept.slice_in(0, 0..1);
        }
        let fill =
            |extent: usize| PadDim { high: (extent.next_multiple_of(MASK_BLOCK) - extent) as i64, ..PadDim::default() };
        let whole = kept.pad(0, [PadDim::default(), fill(size.queries), fill(size.keys)]);
        let live = any(whole.reshape([kept.dims()[0], query_blocks, MASK_BLOCK, key_blocks, MASK_BLOCK]), &[2, 4]);
        if is_shared { live.reshape([query_blocks, key_blocks]).broadcast(grid, [1, 2]) } else { live }
    }

    /// The scores where `select` drops its member, if nothing in them varies `along` one axis, which is left with one
    /// element. A product that they are only proportional to is replaced by a bound.
    fn masked_scores(&self, members: &[InstructionId], select: InstructionId, along: Label) -> Option<Masked<'b>> {
        let inside = |id: InstructionId| self.region.contains(id);
        let &[condition, on_true, on_false] = &self.body[select].operands[..] else { return None };
        if inside(condition) || inside(on_true) == inside(on_false) {
            return None;
        }
        let fill = if inside(on_true) { on_false } else { on_true };
        let axis = if along == self.sink.keys { 2 } else { 1 };
        let line = self.side_input(select, condition).slice_in(axis, 0..1).dims();

        let mut known = FxHashMap::<InstructionId, Masked>::default();
        for &id in members {
            let it = &self.body[id];
            let operand = |&operand: &InstructionId| match inside(operand) {
                true => known.get(&operand).copied(),
                false if self.varies(id, operand, along) => None,
                false => Some(Masked { value: self.side_input(id, operand).slice_in(axis, 0..1), is_bound: false }),
            };
            let ty = it.array().element_type();
            let masked = if let Some(product) = self.region.products.get(&id) {
                Some(Masked { value: self.bound(product).convert(ty).broadcast(&line, [0]), is_bound: true })
            } else if id == select {
                operand(&fill)
            } else if is_view(self.body, it) {
                operand(&it.operands[0])
            } else {
                let operands: Option<Vec<_>> = it.operands.iter().map(operand).collect();
                operands.and_then(|operands| self.apply(&it.op, &operands, Shape::array(ty, &line[..])))
            };
            known.extend(masked.map(|masked| (id, masked)));
        }
        known.get(&self.sink.scores).copied()
    }

    fn apply(&self, op: &Op, operands: &[Masked<'b>], shape: Shape) -> Option<Masked<'b>> {
        let is_bound = operands.iter().any(|operand| operand.is_bound);
        let is_float = shape.as_array()?.element_type().is_float();
        let keeps_bounds = is_float && matches!(op, Op::Convert | Op::Binary(BinaryOp::Multiply));
        let values = Vec::from_iter(operands.iter().map(|operand| operand.value));
        (keeps_bounds || !is_bound).then(|| Masked { value: self.b.op_as(op.clone(), &values, shape), is_bound })
    }

    /// For each batch, a number above the magnitude of all its products.
    fn bound(&self, product: &Product) -> Value<'b> {
        let b = self.b;
        let [rows, columns] = [Label::Row, Label::Column].map(|label| {
            let sizes = self.normalized(product.operand(label), [label, Label::Inner]).convert(ElementType::F32).abs();
            let reducer = b.scalar_function(ElementType::F32, |x, y| x.max(y));
            b.op(Op::Reduce { dimensions: vec![1, 2], reducer }, &[sizes, b.scalar(ElementType::F32, 0)])
        });
        rows * columns * (ROUNDING_MARGIN * product.operand(Label::Row).layout.extent(Label::Inner))
    }

    /// Whether a side input of `member` may vary along `label`.
    fn varies(&self, member: InstructionId, side_input: InstructionId, label: Label) -> bool {
        let layout = self.region.layout(member);
        let at = layout.position(&any_point(layout)).delinearize(dims(&self.body[member].shape));
        varies(self.body, side_input, &at, label as usize, MOST_SEARCH_DEPTH)
    }
}

fn any<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let b = x.builder();
    let reducer = b.scalar_function(ElementType::Pred, |x, y| x | y);
    b.op(Op::Reduce { dimensions: axes.to_vec(), reducer }, &[x, b.scalar(ElementType::Pred, 0)])
}

/// Whether the element of `id` at `at` may vary along `axis` of the scores.
fn varies(body: &Computation, id: InstructionId, at: &[Index], axis: usize, depth: usize) -> bool {
    let mentions = |at: &[Index]| axes_of(at, 3).is_none_or(|axes| axes.contains(&axis));
    let it = &body[id];
    match &it.op {
        _ if !mentions(at) => false,
        _ if depth == 0 => true,
        Op::Iota { dimension } => mentions(&at[*dimension..=*dimension]),
        Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } => {
            let read = moved(body, it, at, &mut |_, _, _| Index::from(0));
            read.is_none_or(|read| varies(body, read.operand, &read.at, axis, depth - 1))
        }
        op if op.is_elementwise() => it.operands.iter().any(|&operand| varies(body, operand, at, axis, depth - 1)),
        _ => true,
    }
}

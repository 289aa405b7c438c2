//! Builds the intrinsic that stands for one sink, with the mask of the blocks that it may skip.

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Builder, Computation, ComputationId, InstructionId, Op, PadDim, Value};
use xlava_kernel::Index;
use xlava_shape::{ElementType, Shape};
use xlava_target::Target;

use super::layout::Label;
use super::region::{Operand, Region, is_view};
use super::sinks::{Sink, SinkKind, any_point};
use super::split_keys;
use crate::analysis::{AttentionOutput, AttentionSize, MASK_BLOCK, axes_of, dims, moved};
use crate::schedule::attention::key_parts;

/// Finding the live blocks takes dispatches of its own, which pays only with this many blocks along each axis.
const FEWEST_BLOCKS_TO_SKIP: usize = 4;
/// How far to look for what a side input varies with.
const MOST_SEARCH_DEPTH: usize = 10;

pub(super) struct Rewriter<'a, 'b> {
    pub b: &'b Builder,
    /// The computation as it was.
    pub body: &'a Computation,
    pub new_ids: &'a FxHashMap<InstructionId, InstructionId>,
    pub target: &'a Target,
    pub region: &'a Region,
    pub sink: &'a Sink,
}

/// The operands of the intrinsic but for its mask, each with a batch as the first of three axes.
pub(super) struct Call<'b> {
    pub function: ComputationId,
    pub size: AttentionSize,
    /// The queries and the keys of each product.
    pub products: Vec<[Value<'b>; 2]>,
    pub values: Option<Value<'b>>,
    pub side_inputs: Vec<Value<'b>>,
}

/// Which blocks are live, and what a query's scores are in the others.
pub(super) struct Mask<'b> {
    live: Value<'b>,
    masked: Value<'b>,
}

impl<'b> Call<'b> {
    /// Without a `mask`, every block is live.
    pub(super) fn apply(&self, output: AttentionOutput, mask: Option<Mask<'b>>, shape: Shape) -> Value<'b> {
        let b = self.products[0][0].builder();
        let Mask { live, masked } = mask.unwrap_or_else(|| Mask {
            live: b.full(ElementType::Pred, blocks(self.size), 1),
            masked: b.full(ElementType::F32, [self.size.batch, self.size.queries], 0),
        });
        let factors = self.products.iter().flatten().chain(&self.values);
        let operands = Vec::from_iter([&live, &masked].into_iter().chain(factors).chain(&self.side_inputs).copied());
        output.apply(self.function, self.products.len(), &operands, shape)
    }
}

fn blocks(size: AttentionSize) -> [usize; 3] {
    [size.batch, size.queries.div_ceil(MASK_BLOCK), size.keys.div_ceil(MASK_BLOCK)]
}

impl<'b> Rewriter<'_, 'b> {
    /// The value that replaces the sink.
    pub(super) fn result(&self) -> Value<'b> {
        let (sink, array) = (self.sink, self.body[self.sink.id].array());
        let members = self.region.ancestors(self.body, sink.scores);
        let call = self.call(&members);
        let (size, ty) = (call.size, array.element_type());
        let figures = |ty| Shape::array(ty, [size.batch, size.queries]);
        let sums = Shape::array(ty, [size.batch, size.queries, size.features]);
        let apply = |output, shape| call.apply(output, self.mask(&members, &call), shape);

        let result = match sink.kind {
            SinkKind::Maximum | SinkKind::SumOfExponentials => {
                let both = Shape::tuple([figures(ElementType::F32), figures(ElementType::F32)]);
                apply(AttentionOutput::Statistics, both).get(usize::from(sink.kind != SinkKind::Maximum)).convert(ty)
            }
            SinkKind::SoftmaxProduct => match key_parts(self.target, size) {
                1 => apply(AttentionOutput::Softmax, sums),
                parts => split_keys::attend(&call, parts).convert(ty),
            },
            SinkKind::Product => apply(AttentionOutput::Product, sums),
            SinkKind::Sum => apply(AttentionOutput::Sum, figures(ty)),
        };
        sink.layout.restore(result, &[Label::Batch, sink.keys.other(), Label::Inner], array.dims())
    }

    fn normalized(&self, operand: &Operand, labels: [Label; 2]) -> Value<'b> {
        let x = self.b.value(self.new_ids[&operand.id]);
        operand.layout.normalize(x, &[Label::Batch, labels[0], labels[1]])
    }

    /// An operand of `member` that is not a member itself.
    fn side_input(&self, member: InstructionId, id: InstructionId) -> Value<'b> {
        let operand = Operand { id, layout: self.region.layout(member).clone() };
        self.normalized(&operand, [self.sink.keys.other(), self.sink.keys])
    }

    fn call(&self, members: &[InstructionId]) -> Call<'b> {
        let (body, region, keys) = (self.body, self.region, self.sink.keys);
        let (mut products, mut side_inputs) = (Vec::new(), Vec::new());
        for &id in members {
            match region.products.get(&id) {
                Some(product) => {
                    products
                        .push([keys.other(), keys].map(|it| self.normalized(product.operand(it), [it, Label::Inner])));
                }
                None => {
                    let outside = body[id].operands.iter().filter(|&&operand| !region.contains(operand));
                    side_inputs.extend(outside.map(|&operand| self.side_input(id, operand)));
                }
            }
        }
        let values = self.sink.values.as_ref().map(|values| {
            // The kernel may round weights to the type of the values, so it gets narrow ones only if the dot did that.
            let operands = &body[self.sink.id].operands;
            let is_uniform = body[operands[0]].array().element_type() == body[operands[1]].array().element_type();
            let values = self.normalized(values, [keys, Label::Inner]);
            if is_uniform { values } else { values.convert(ElementType::F32) }
        });
        let function = self.score_function(members, products.len(), &side_inputs);
        Call { function, size: self.sink.size(body, region), products, values, side_inputs }
    }

    /// The last of `members` as a function of scalars: each product in f32, and then each side input.
    fn score_function(&self, members: &[InstructionId], products: usize, side_inputs: &[Value]) -> ComputationId {
        let types = std::iter::repeat_n(ElementType::F32, products).chain(side_inputs.iter().map(|x| x.element_type()));
        self.b.computation("score", types.map(Shape::scalar), |b, parameters| {
            let (mut products, mut side_inputs) = (parameters[..products].iter(), parameters[products..].iter());
            let mut values = FxHashMap::<InstructionId, Value>::default();
            for &id in members {
                let it = &self.body[id];
                let ty = it.array().element_type();
                let value = if self.region.products.contains_key(&id) {
                    products.next().expect("each product is a parameter").convert(ty)
                } else if is_view(self.body, it) {
                    values[&it.operands[0]]
                } else {
                    let operand = |id| *values.get(id).or_else(|| side_inputs.next()).expect("so is each side input");
                    b.op_as(it.op.clone(), &Vec::from_iter(it.operands.iter().map(operand)), Shape::scalar(ty))
                };
                values.insert(id, value);
            }
            values[&self.sink.scores]
        })
    }

    /// The mask that some `select` makes, if what it masks out has scores that do not vary along the keys.
    fn mask(&self, members: &[InstructionId], call: &Call<'b>) -> Option<Mask<'b>> {
        let [_, query_blocks, key_blocks] = blocks(call.size);
        if query_blocks.min(key_blocks) < FEWEST_BLOCKS_TO_SKIP {
            return None;
        }
        let mut selects = members.iter().rev().filter(|&&id| self.body[id].op == Op::Select);
        let (select, masked) = selects.find_map(|&select| Some((select, self.masked_scores(members, select)?)))?;

        // A block can be skipped only in a batch where that changes nothing. A weight of zero still turns an infinite
        // value into NaN.
        let b = self.b;
        let any = |x: Value<'b>, axes: &[usize]| {
            let reducer = b.scalar_function(ElementType::Pred, |x, y| x.binary(BinaryOp::Or, y));
            b.op(Op::Reduce { dimensions: axes.to_vec(), reducer }, &[x, b.scalar(ElementType::Pred, 0)])
        };
        let mut live = any(self.unmasked_by_block(select, call.size), &[2, 4]);
        live = live.reshape([live.dims()[0], query_blocks, key_blocks]);
        if live.dims()[0] != call.size.batch {
            live = live.reshape([query_blocks, key_blocks]).broadcast(blocks(call.size), [1, 2]);
        }
        if let Some(values) = call.values {
            let is_infinite = !values.unary(xlava_hlo::UnaryOp::IsFinite);
            live = live | any(is_infinite, &[1, 2]).broadcast(blocks(call.size), [0]);
        }
        if matches!(self.sink.kind, SinkKind::Product | SinkKind::Sum) {
            live = live | any(masked.ne(0), &[1, 2]).broadcast(blocks(call.size), [0]);
        }
        Some(Mask { live, masked: masked.convert(ElementType::F32).reshape([call.size.batch, call.size.queries]) })
    }

    /// Where `select` keeps its member, as `[batch or 1, blocks, queries of a block, blocks, keys of a block]`.
    fn unmasked_by_block(&self, select: InstructionId, size: AttentionSize) -> Value<'b> {
        let operands = &self.body[select].operands;
        let mut kept = self.side_input(select, operands[0]);
        if !self.region.contains(operands[1]) {
            kept = !kept;
        }
        if !self.varies(select, operands[0], Label::Batch) {
            kept = kept.slice_in(0, 0..1);
        }
        let fill =
            |extent: usize| PadDim { high: (extent.next_multiple_of(MASK_BLOCK) - extent) as i64, ..PadDim::default() };
        let [_, query_blocks, key_blocks] = blocks(size);
        let whole = kept.pad(0, [PadDim::default(), fill(size.queries), fill(size.keys)]);
        whole.reshape([kept.dims()[0], query_blocks, MASK_BLOCK, key_blocks, MASK_BLOCK])
    }

    /// The scores where `select` drops its member, as `[batch, queries, 1]`, if they are the same for every key.
    fn masked_scores(&self, members: &[InstructionId], select: InstructionId) -> Option<Value<'b>> {
        let inside = |id: InstructionId| self.region.contains(id);
        let &[condition, on_true, on_false] = &self.body[select].operands[..] else { return None };
        if inside(condition) || inside(on_true) == inside(on_false) {
            return None;
        }
        let fill = if inside(on_true) { on_false } else { on_true };

        let mut values = FxHashMap::<InstructionId, Value>::default();
        for &id in members.iter().filter(|&&id| id >= select && !self.region.products.contains_key(&id)) {
            let it = &self.body[id];
            let operand = |&operand: &InstructionId| match inside(operand) {
                true => values.get(&operand).copied(),
                false if self.varies(id, operand, self.sink.keys) => None,
                false => Some(self.side_input(id, operand).slice_in(2, 0..1)),
            };
            let value = if id == select {
                operand(&fill)
            } else if is_view(self.body, it) {
                operand(&it.operands[0])
            } else {
                it.operands.iter().map(operand).collect::<Option<Vec<_>>>().map(|operands| {
                    let shape = Shape::array(it.array().element_type(), operands[0].dims());
                    self.b.op_as(it.op.clone(), &operands, shape)
                })
            };
            values.extend(value.map(|value| (id, value)));
        }
        values.get(&self.sink.scores).copied()
    }

    /// Whether a side input of `member` may vary along `label`.
    fn varies(&self, member: InstructionId, side_input: InstructionId, label: Label) -> bool {
        let layout = self.region.layout(member);
        let at = layout.position(&any_point(layout)).delinearize(dims(&self.body[member].shape));
        varies(self.body, side_input, &at, label as usize, MOST_SEARCH_DEPTH)
    }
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

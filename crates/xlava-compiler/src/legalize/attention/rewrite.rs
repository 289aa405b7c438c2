//! Builds the intrinsic that stands for one sink.

use rustc_hash::FxHashMap;
use xlava_hlo::{Builder, Computation, ComputationId, InstructionId, Value};
use xlava_shape::{ElementType, Shape};
use xlava_target::Target;

use super::layout::Label;
use super::mask::Mask;
use super::region::{Operand, Region, is_view};
use super::sinks::{Sink, SinkKind};
use super::{key_ranges, split_keys};
use crate::analysis::{AttentionOutput, AttentionSize};
use crate::schedule::attention::{key_parts, longest_walk};

pub(super) struct Rewriter<'a, 'b> {
    pub b: &'b Builder,
    /// The computation as it was.
    pub body: &'a Computation,
    pub new_ids: &'a FxHashMap<InstructionId, InstructionId>,
    pub target: &'a Target,
    pub region: &'a Region,
    pub sink: &'a Sink,
    /// Whether to widen the queries and keys, which keeps the kernel off cooperative matrices.
    pub avoids_matrices: bool,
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

impl<'b> Call<'b> {
    /// Without a `mask`, every block is live.
    pub(super) fn apply(&self, output: AttentionOutput, mask: Option<Mask<'b>>, shape: Shape) -> Value<'b> {
        let Mask { live, masked } = mask.unwrap_or_else(|| Mask::none(self));
        let factors = self.products.iter().flatten().chain(&self.values);
        let operands = Vec::from_iter([&live, &masked].into_iter().chain(factors).chain(&self.side_inputs).copied());
        output.apply(self.function, self.products.len(), &operands, shape)
    }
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
        let longest = longest_walk(self.target, size);
        let apply = |output, shape| match self.mask(&members, &call) {
            mask if size.keys <= longest => call.apply(output, mask, shape),
            mask => key_ranges::apply(&call, output, mask, longest),
        };

        let result = match sink.kind {
            SinkKind::Maximum | SinkKind::SumOfExponentials => {
                let both = Shape::tuple([figures(ElementType::F32), figures(ElementType::F32)]);
                apply(AttentionOutput::Statistics, both).get(usize::from(sink.kind != SinkKind::Maximum))
            }
            SinkKind::SoftmaxProduct => match key_parts(self.target, size) {
                parts if parts > 1 && size.keys / parts <= longest => split_keys::attend(&call, parts),
                _ => apply(AttentionOutput::Softmax, sums),
            },
            SinkKind::Product => apply(AttentionOutput::Product, sums),
            SinkKind::Sum => apply(AttentionOutput::Sum, figures(ty)),
        };
        sink.layout.restore(result.convert(ty), &[Label::Batch, sink.keys.other(), Label::Inner], array.dims())
    }

    pub(super) fn normalized(&self, operand: &Operand, labels: [Label; 2]) -> Value<'b> {
        let x = self.b.value(self.new_ids[&operand.id]);
        operand.layout.normalize(x, &[Label::Batch, labels[0], labels[1]])
    }

    /// An operand of `member` that is not a member itself.
    pub(super) fn side_input(&self, member: InstructionId, id: InstructionId) -> Value<'b> {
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
        if self.avoids_matrices {
            products.iter_mut().flatten().for_each(|factor| *factor = factor.convert(ElementType::F32));
        }
        let values = self.sink.values.as_ref().map(|values| self.normalized(values, [keys, Label::Inner]));
        let values = values.map(|values| values.convert(self.sink.value_type(body)));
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
}

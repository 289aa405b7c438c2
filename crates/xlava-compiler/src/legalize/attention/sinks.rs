//! What leaves a region: sums along its rows or columns, of which some make up a softmax.

use xlava_hlo::{BinaryOp, Computation, InstructionId, InstructionMap, Module, Op, UnaryOp, other_dims};
use xlava_kernel::{Element, Index};
use xlava_shape::{ElementType, Literal};

use super::layout::{Digits, Label, Layout, number};
use super::region::{Operand, Region, all_have, arrange, is_float_dot, is_view};
use crate::analysis::{AttentionSize, Point, Unknowns, dims, moved, operator, pick};

#[derive(Clone)]
pub(super) struct Sink {
    pub id: InstructionId,
    pub kind: SinkKind,
    /// The member that it sums or, in a softmax, the one before the maximum is taken away.
    pub scores: InstructionId,
    /// The axis that it sums along.
    pub keys: Label,
    /// Of its own result.
    pub layout: Layout,
    /// A dot's other operand.
    pub values: Option<Operand>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SinkKind {
    /// The two reductions of a softmax.
    Maximum,
    SumOfExponentials,
    /// A dot with that softmax.
    SoftmaxProduct,
    /// Any other dot or sum.
    Product,
    Sum,
}

impl SinkKind {
    pub(super) fn is_softmax(self) -> bool {
        !matches!(self, SinkKind::Product | SinkKind::Sum)
    }
}

impl Sink {
    /// The type in which the kernel gets the values. It may round weights to that, so it is narrow only if the dot's
    /// weights were.
    pub(super) fn value_type(&self, body: &Computation) -> ElementType {
        let [lhs, rhs] = [0, 1].map(|side| body[body[self.id].operands[side]].array().element_type());
        if lhs == rhs { lhs } else { ElementType::F32 }
    }

    /// The types of its queries, keys and values.
    pub(super) fn factor_types(&self, body: &Computation, region: &Region) -> Vec<ElementType> {
        let products = region.ancestors(body, self.scores).into_iter().filter(|id| region.products.contains_key(id));
        let factors = products.flat_map(|id| &body[id].operands).map(|&id| body[id].array().element_type());
        factors.chain(self.values.as_ref().map(|_| self.value_type(body))).collect()
    }

    pub(super) fn size(&self, body: &Computation, region: &Region) -> AttentionSize {
        let ancestors = region.ancestors(body, self.scores);
        let products = Vec::from_iter(ancestors.iter().filter_map(|id| region.products.get(id)));
        let depths = products.iter().map(|product| product.operand(self.keys).layout.extent(Label::Inner));
        let layout = region.layout(self.scores);
        AttentionSize {
            batch: layout.extent(Label::Batch),
            queries: layout.extent(self.keys.other()),
            keys: layout.extent(self.keys),
            products: products.len(),
            depth: depths.max().unwrap_or(0),
            features: self.values.as_ref().map_or(0, |values| values.layout.extent(Label::Inner)),
        }
    }
}

/// Everything that uses a member and is not one, if each can be a kernel and they include a softmax.
pub(super) fn find(
    module: &Module,
    body: &Computation,
    users: &InstructionMap<Vec<InstructionId>>,
    region: &Region,
) -> Option<Vec<Sink>> {
    let mut sinks = Vec::new();
    for member in region.members() {
        for &user in users[member].iter().filter(|&&user| !region.contains(user)) {
            sinks.push(reduction(module, body, region, user).or_else(|| dot(body, region, user, member))?);
        }
    }
    let matcher = Matcher { body, region };
    let known = sinks.clone();
    for sink in sinks.iter_mut().filter(|sink| sink.kind == SinkKind::Sum) {
        if let Some(scores) = matcher.exponentials(sink.scores, sink.keys, &known) {
            (sink.kind, sink.scores) = (SinkKind::SumOfExponentials, scores);
        }
    }
    let known = sinks.clone();
    for sink in sinks.iter_mut().filter(|sink| sink.kind == SinkKind::Product) {
        if let Some(scores) = matcher.softmax(sink.scores, sink.keys, &known) {
            (sink.kind, sink.scores) = (SinkKind::SoftmaxProduct, scores);
        }
    }
    sinks.iter().any(|sink| sink.kind == SinkKind::SumOfExponentials).then_some(sinks)
}

/// The axis that `summed` consists of, if `kept` has none of it.
fn summed_axis(summed: &[Digits], kept: &[Digits]) -> Option<Label> {
    let label = summed.iter().flatten().next()?.label;
    let is_whole = kept.iter().flatten().all(|digit| digit.label != label);
    (label != Label::Batch && all_have(summed, label) && is_whole).then_some(label)
}

fn reduction(module: &Module, body: &Computation, region: &Region, id: InstructionId) -> Option<Sink> {
    let (Op::Reduce { dimensions, reducer }, &[scores, init]) = (&body[id].op, &body[id].operands[..]) else {
        return None;
    };
    let (kind, neutral) = match operator(&module[*reducer])? {
        BinaryOp::Maximum => (SinkKind::Maximum, f64::NEG_INFINITY),
        BinaryOp::Add => (SinkKind::Sum, 0.0),
        _ => return None,
    };
    let ty = body[id].array().element_type();
    let is_plain = Element::accumulator_type(ty) == ElementType::F32 && ty.byte_size() > 1;
    if !is_plain || body[init].op != Op::Constant(Literal::from_f64(ty, neutral)) {
        return None;
    }
    let axes = region.layout(scores).by_axis(dims(&body[scores].shape))?;
    let kept = pick(&axes, &other_dims(axes.len(), &[dimensions]));
    let keys = summed_axis(&pick(&axes, dimensions), &kept)?;
    Some(Sink { id, kind, scores, keys, layout: Layout::new(kept), values: None })
}

fn dot(body: &Computation, region: &Region, id: InstructionId, scores: InstructionId) -> Option<Sink> {
    let (Op::Dot(dot), &[lhs, rhs]) = (&body[id].op, &body[id].operands[..]) else { return None };
    let mut sides = [(lhs, &dot.lhs_batch, &dot.lhs_contracting), (rhs, &dot.rhs_batch, &dot.rhs_contracting)];
    if scores == rhs {
        sides.reverse();
    }
    let [(_, batch_axes, summed_axes), (values, value_batch_axes, value_summed_axes)] = sides;
    if region.contains(values) || !is_float_dot(body, &body[id]) {
        return None;
    }

    let axes = region.layout(scores).by_axis(dims(&body[scores].shape))?;
    let (batch, summed) = (pick(&axes, batch_axes), pick(&axes, summed_axes));
    let queries = pick(&axes, &other_dims(axes.len(), &[batch_axes, summed_axes]));
    let keys = summed_axis(&summed, &queries)?;
    if !all_have(&batch, Label::Batch) || !all_have(&queries, keys.other()) {
        return None;
    }

    let value_dims = dims(&body[values].shape);
    let feature_axes = other_dims(value_dims.len(), &[value_batch_axes, value_summed_axes]);
    let features = number(Label::Inner, &pick(value_dims, &feature_axes));
    let parts = [(&value_batch_axes[..], &batch[..]), (value_summed_axes, &summed), (&feature_axes, &features)];
    let values = Operand { id: values, layout: arrange(value_dims.len(), parts) };
    let result = if scores == lhs { [batch, queries, features] } else { [batch, features, queries] };
    Some(Sink { id, kind: SinkKind::Product, scores, keys, layout: Layout::new(result.concat()), values: Some(values) })
}

struct Matcher<'a> {
    body: &'a Computation,
    region: &'a Region,
}

impl Matcher<'_> {
    /// `x`, if `member` is `exp(x - max(x))` along `keys`.
    fn exponentials(&self, member: InstructionId, keys: Label, sinks: &[Sink]) -> Option<InstructionId> {
        let exp = self.peel(member, true);
        if self.body[exp].op != Op::Unary(UnaryOp::Exp) {
            return None;
        }
        let difference = self.peel(self.body[exp].operands[0], true);
        let (scores, maximum) = self.applies(difference, BinaryOp::Subtract, keys, sinks)?;
        let is_own = self.peel(maximum.scores, false) == self.peel(scores, false);
        (maximum.kind == SinkKind::Maximum && is_own).then_some(maximum.scores)
    }

    /// `x`, if `member` is `softmax(x)` along `keys`.
    fn softmax(&self, member: InstructionId, keys: Label, sinks: &[Sink]) -> Option<InstructionId> {
        let (exponentials, sum) = self.applies(self.peel(member, true), BinaryOp::Divide, keys, sinks)?;
        let scores = self.exponentials(exponentials, keys, sinks)?;
        (sum.kind == SinkKind::SumOfExponentials && sum.scores == scores).then_some(scores)
    }

    /// `x` and the sink, if `member` is `op(x, y)` and `y` is that sink's result for the same query.
    fn applies<'s>(
        &self,
        member: InstructionId,
        op: BinaryOp,
        keys: Label,
        sinks: &'s [Sink],
    ) -> Option<(InstructionId, &'s Sink)> {
        let it = &self.body[member];
        if it.op != Op::Binary(op) || !self.region.contains(it.operands[0]) {
            return None;
        }
        let layout = self.region.layout(member);
        let point = any_point(layout);
        let (mut id, mut at) = (it.operands[1], layout.position(&point).delinearize(dims(&it.shape)));
        loop {
            let it = &self.body[id];
            match it.op {
                Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } => {
                    at = moved(self.body, it, &at, &mut |_, _, _| Index::from(0))?.at;
                }
                // A sum may be rounded on its way, but the maximum that was taken away must be the true one.
                _ if op == BinaryOp::Divide && self.only_rounds(id) => {}
                _ => break,
            }
            id = it.operands[0];
        }
        let sink = sinks.iter().find(|sink| sink.id == id && sink.keys == keys)?;
        let is_aligned = Index::linearize(&at, dims(&self.body[id].shape)) == sink.layout.position(&point);
        is_aligned.then_some((it.operands[0], sink))
    }

    /// The member that `member` is a view of, or also a rounding of.
    fn peel(&self, mut member: InstructionId, past_rounding: bool) -> InstructionId {
        while is_view(self.body, &self.body[member]) || (past_rounding && self.only_rounds(member)) {
            member = self.body[member].operands[0];
        }
        member
    }

    /// Whether `id` converts between floats. Rounding to eight bits is too coarse to leave out.
    fn only_rounds(&self, id: InstructionId) -> bool {
        let is_wide_float = |id: InstructionId| {
            let ty = self.body[id].array().element_type();
            ty.is_float() && ty.byte_size() > 1
        };
        self.body[id].op == Op::Convert && is_wide_float(id) && is_wide_float(self.body[id].operands[0])
    }
}

/// Any batch, row and column of the scores.
pub(super) fn any_point(layout: &Layout) -> Point {
    Unknowns::any_point(&[Label::Batch, Label::Row, Label::Column].map(|label| layout.extent(label)))
}

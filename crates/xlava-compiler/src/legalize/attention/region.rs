//! Finds the arrays that are the size of attention's scores and follow from its products element by element.

use std::collections::BTreeMap;

use xlava_hlo::{Computation, Instruction, InstructionId, InstructionMap, Op, UnaryOp};
use xlava_kernel::Element;
use xlava_shape::ElementType;

use super::layout::{Digits, Label, Layout, number};
use crate::analysis::{count, dims, pick};

/// A deeper product costs more to compute again than its results do to store.
const MOST_DEPTH: usize = 256;
/// Bounds the search, which would otherwise run down a whole residual stream.
const MOST_MEMBERS: usize = 96;

/// An array, and how the axes of the problem lie in it.
#[derive(Clone)]
pub(super) struct Operand {
    pub id: InstructionId,
    pub layout: Layout,
}

/// The two operands of a product.
pub(super) struct Product {
    rows: Operand,
    columns: Operand,
}

impl Product {
    /// The operand that has the rows, or the columns.
    pub(super) fn operand(&self, label: Label) -> &Operand {
        if label == Label::Row { &self.rows } else { &self.columns }
    }
}

pub(super) struct Region {
    layouts: BTreeMap<InstructionId, Layout>,
    pub products: BTreeMap<InstructionId, Product>,
}

impl Region {
    /// The region in which `seed` is the first product.
    pub(super) fn grow(
        body: &Computation,
        users: &InstructionMap<Vec<InstructionId>>,
        seed: InstructionId,
    ) -> Option<Region> {
        let mut region = Region { layouts: BTreeMap::new(), products: BTreeMap::new() };
        let mut pending = vec![(seed, own_layout(body, &body[seed])?)];
        while let Some((id, layout)) = pending.pop() {
            if let Some(known) = region.layouts.get(&id) {
                if *known == layout {
                    continue;
                }
                return None;
            }
            if region.layouts.len() == MOST_MEMBERS || id == body.root() {
                return None;
            }
            let it = &body[id];
            if let Some(product) = product(body, it, &layout) {
                region.products.insert(id, product);
            } else {
                let below = operand_layout(it, &layout)?;
                let joins =
                    |&&operand: &&InstructionId| leads_to_a_product(body, operand, &below, &mut { MOST_MEMBERS });
                pending.extend(it.operands.iter().filter(joins).map(|&operand| (operand, below.clone())));
            }
            for &user in users[id].iter().filter(|&&user| keeps_elements(body, &body[user])) {
                pending.push((user, result_layout(body, &body[user], &layout)?));
            }
            region.layouts.insert(id, layout);
        }
        Some(region)
    }

    /// In the computation's order.
    pub(super) fn members(&self) -> impl DoubleEndedIterator<Item = InstructionId> {
        self.layouts.keys().copied()
    }

    pub(super) fn contains(&self, id: InstructionId) -> bool {
        self.layouts.contains_key(&id)
    }

    pub(super) fn layout(&self, member: InstructionId) -> &Layout {
        &self.layouts[&member]
    }

    /// The members that `member` is computed from, itself included, in the computation's order.
    pub(super) fn ancestors(&self, body: &Computation, member: InstructionId) -> Vec<InstructionId> {
        let mut found = vec![member];
        for id in self.members().rev() {
            let feeds = |user: &InstructionId| !self.products.contains_key(user) && body[*user].operands.contains(&id);
            if found.iter().any(feeds) {
                found.push(id);
            }
        }
        found.reverse();
        found
    }
}

/// The dots whose results go into an `exp` element by element. Only those can begin a softmax.
pub(super) fn seeds(body: &Computation) -> impl Iterator<Item = InstructionId> {
    let mut feeds_an_exp = body.table(false);
    for (id, it) in body.iter().rev() {
        if it.op == Op::Unary(UnaryOp::Exp) || (feeds_an_exp[id] && keeps_elements(body, it)) {
            it.operands.iter().for_each(|&operand| feeds_an_exp[operand] = true);
        }
    }
    body.ids().filter(move |&id| feeds_an_exp[id] && matches!(body[id].op, Op::Dot(_)))
}

/// Whether `it` only rearranges its operand.
pub(super) fn is_view(body: &Computation, it: &Instruction) -> bool {
    match &it.op {
        Op::Reshape | Op::Transpose { .. } => true,
        Op::Broadcast { dimensions } => {
            dimensions.is_sorted() && count(dims(&it.shape)) == count(dims(&body[it.operands[0]].shape))
        }
        _ => false,
    }
}

fn keeps_elements(body: &Computation, it: &Instruction) -> bool {
    let is_aligned = |&operand: &InstructionId| dims(&body[operand].shape) == dims(&it.shape);
    is_view(body, it) || (it.op.is_elementwise() && it.operands.iter().all(is_aligned))
}

fn result_layout(body: &Computation, it: &Instruction, operand: &Layout) -> Option<Layout> {
    let Op::Transpose { permutation } = &it.op else { return Some(operand.clone()) };
    Some(Layout::new(pick(&operand.by_axis(dims(&body[it.operands[0]].shape))?, permutation)))
}

fn operand_layout(it: &Instruction, result: &Layout) -> Option<Layout> {
    let Op::Transpose { permutation } = &it.op else { return Some(result.clone()) };
    Some(arrange(permutation.len(), [(&permutation[..], &result.by_axis(dims(&it.shape))?[..])]))
}

/// The layout of an array of `rank` in which each list of axes has the digits beside it.
pub(super) fn arrange<const N: usize>(rank: usize, parts: [(&[usize], &[Digits]); N]) -> Layout {
    let mut all = vec![Digits::new(); rank];
    for (&axis, digits) in parts.into_iter().flat_map(|(axes, digits)| axes.iter().zip(digits)) {
        all[axis].clone_from(digits);
    }
    Layout::new(all)
}

pub(super) fn all_have(axes: &[Digits], label: Label) -> bool {
    axes.iter().flatten().all(|digit| digit.label == label)
}

/// Whether `it` is a dot of floats that is summed in f32.
pub(super) fn is_float_dot(body: &Computation, it: &Instruction) -> bool {
    let is_plain = |it: &Instruction| Element::accumulator_type(it.array().element_type()) == ElementType::F32;
    let operands = || it.operands.iter().map(|&operand| &body[operand]);
    matches!(it.op, Op::Dot(_)) && is_plain(it) && operands().all(|it| is_plain(it) && !it.array().is_empty())
}

/// The layout that a dot's own axes define.
fn own_layout(body: &Computation, it: &Instruction) -> Option<Layout> {
    let Op::Dot(dot) = &it.op else { return None };
    let (batch, free) = dims(&it.shape).split_at(dot.lhs_batch.len());
    let (rows, columns) = free.split_at(dot.lhs_free(body[it.operands[0]].array().rank()).len());
    let layout =
        Layout::new([number(Label::Batch, batch), number(Label::Row, rows), number(Label::Column, columns)].concat());
    product(body, it, &layout).map(|_| layout)
}

/// The operands of `it`, if it is a shallow product of rows and columns when its result has `layout`.
fn product(body: &Computation, it: &Instruction, layout: &Layout) -> Option<Product> {
    let (Op::Dot(dot), &[lhs, rhs]) = (&it.op, &it.operands[..]) else { return None };
    let (lhs_dims, rhs_rank) = (dims(&body[lhs].shape), dims(&body[rhs].shape).len());
    let depth = pick(lhs_dims, &dot.lhs_contracting);
    if !is_float_dot(body, it) || count(&depth) > MOST_DEPTH {
        return None;
    }
    let (lhs_free, rhs_free) = (dot.lhs_free(lhs_dims.len()), dot.rhs_free(rhs_rank));
    let axes = layout.by_axis(dims(&it.shape))?;
    let (batch, free) = axes.split_at(dot.lhs_batch.len());
    let (of_lhs, of_rhs) = free.split_at(lhs_free.len());
    let divides =
        |label: &Label| all_have(batch, Label::Batch) && all_have(of_lhs, *label) && all_have(of_rhs, label.other());
    let lhs_label = [Label::Row, Label::Column].into_iter().find(divides)?;

    let inner = number(Label::Inner, &depth);
    let layout =
        arrange(lhs_dims.len(), [(&dot.lhs_batch, batch), (&lhs_free, of_lhs), (&dot.lhs_contracting, &inner)]);
    let lhs = Operand { id: lhs, layout };
    let layout = arrange(rhs_rank, [(&dot.rhs_batch, batch), (&rhs_free, of_rhs), (&dot.rhs_contracting, &inner)]);
    let rhs = Operand { id: rhs, layout };
    Some(if lhs_label == Label::Row {
        Product { rows: lhs, columns: rhs }
    } else {
        Product { rows: rhs, columns: lhs }
    })
}

/// Whether `id` follows from a product that suits `layout`, as far as a search of `budget` instructions can tell.
fn leads_to_a_product(body: &Computation, id: InstructionId, layout: &Layout, budget: &mut usize) -> bool {
    let it = &body[id];
    if *budget == 0 || !keeps_elements(body, it) {
        return product(body, it, layout).is_some();
    }
    *budget -= 1;
    let Some(below) = operand_layout(it, layout) else { return false };
    it.operands.iter().any(|&operand| leads_to_a_product(body, operand, &below, budget))
}

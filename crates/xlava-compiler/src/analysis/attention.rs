//! Recognises attention: a product whose weights are a softmax of another product.
//!
//! Frameworks put transposes, reshapes and conversions anywhere in it, so it is matched by where elements go.

use xlava_hlo::{BinaryOp, Computation, Instruction, InstructionId, InstructionMap, Module, Op, UnaryOp};
use xlava_kernel::{Element, Index};
use xlava_shape::{ElementType, Literal};
use xlava_target::Target;

use super::operator;
use super::{Contraction, Method, Point, Reduction, Side, Unknowns, axes_of, count, keeps_each_element, moved};

/// The sums of a query's results stay in registers, which bounds their number.
const MOST_FEATURES: usize = 128;
/// With fewer, most of a tile would be empty.
const FEWEST_QUERIES: usize = 16;
const FEWEST_KEYS: usize = 32;
/// The most operations between the two products.
const LONGEST_PATH: usize = 32;

/// `result[batch, query, feature]` is the sum over `key` of `softmax(scores)[batch, query, key] * value[batch, key, feature]`,
/// and each score follows from one result of an inner product of a query and a key.
pub(crate) struct Attention<'a> {
    body: &'a Computation,
    outer: Contraction<'a>,
    /// The outer product's operand that has the weights.
    pub weights: Side,
    /// The instructions that lead from that operand to the inner product, both included.
    path: Vec<InstructionId>,
    /// Where the scores are in the path.
    scores: usize,
    /// The inner product's operand that has the queries.
    pub queries: Side,
}

struct Matcher<'a> {
    module: &'a Module,
    body: &'a Computation,
    users: &'a InstructionMap<Vec<InstructionId>>,
}

/// The element of its operands that `it` needs at `at`, where it is elementwise or only moves elements.
fn below(body: &Computation, it: &Instruction, at: Point) -> Point {
    moved(body, it, &at, &mut |_, _, _| Index::from(0)).map_or(at, |read| read.at)
}

impl<'a> Attention<'a> {
    /// The attention that ends in `it`, if nothing else needs its scores or weights and `target` can run it.
    pub(crate) fn find(
        module: &'a Module,
        body: &'a Computation,
        users: &InstructionMap<Vec<InstructionId>>,
        it: &'a Instruction,
        target: &Target,
    ) -> Option<Self> {
        let is_plain = |it: &Instruction| {
            matches!(it.op, Op::Dot(_)) && Element::accumulator_type(it.array().element_type()) == ElementType::F32
        };
        [Side::Lhs, Side::Rhs].into_iter().filter(|_| is_plain(it)).find_map(|weights| {
            let (outer, matcher) = (Contraction::of(body, it)?, Matcher { module, body, users });
            let [queries, features, keys] = [outer.free(weights), outer.free(weights.other()), &outer.depth].map(count);
            if queries < FEWEST_QUERIES || keys < FEWEST_KEYS || features > MOST_FEATURES {
                return None;
            }
            let at = Unknowns::any_point(&[count(&outer.batch), queries, keys]);
            let mut path = vec![it.operands[weights as usize]];
            let first = Attention { body, outer, weights, path: Vec::new(), scores: 0, queries: Side::Lhs };
            matcher.softmax(&mut path, first.weight(&at), &at[2])?;
            let scores = path.len() - 1;
            matcher.descend(&mut path)?;

            let mut found = Attention { path, scores, ..first };
            let inner = found.inner();
            let [batch, row, column] = inner.split(&found.locate(&at, found.path.len() - 1));
            let varies = |at: &[Index], axis| axes_of(at, 3).is_none_or(|axes| axes.contains(&axis));
            found.queries = if varies(&row, 2) { Side::Rhs } else { Side::Lhs };
            let [query, key] = if found.queries == Side::Lhs { [row, column] } else { [column, row] };
            let separate = !varies(&batch, 1) && !varies(&batch, 2) && !varies(&query, 2) && !varies(&key, 1);
            let iterations = keys * (count(&inner.depth) + 64) / 16;
            let bounded = target.quirks.loop_budget.is_none_or(|budget| iterations < budget as usize);
            (separate && bounded && is_plain(&body[found.product()])).then_some(found)
        })
    }

    /// The inner product.
    pub(crate) fn product(&self) -> InstructionId {
        self.path[self.path.len() - 1]
    }

    pub(crate) fn inner(&self) -> Contraction<'a> {
        Contraction::of(self.body, &self.body[self.product()]).expect("the path ends in a product")
    }

    /// The instructions from the scores down to the inner product.
    pub(crate) fn scoring(&self) -> &[InstructionId] {
        &self.path[self.scores..]
    }

    /// The point of the scores, for a batch, a query and a key.
    pub(crate) fn score(&self, at: &[Index]) -> Point {
        self.locate(at, self.scores)
    }

    /// The batch, row and column of the inner product, for a batch, a query and a key.
    pub(crate) fn cell(&self, at: &[Index]) -> [Point; 3] {
        self.inner().split(&self.locate(at, self.path.len() - 1))
    }

    fn weight(&self, at: &[Index]) -> Point {
        let Contraction { batch, depth, .. } = &self.outer;
        let query = at[1].delinearize(self.outer.free(self.weights));
        self.outer.read(self.weights, &at[0].delinearize(batch), &query, &at[2].delinearize(depth)).at
    }

    fn locate(&self, at: &[Index], steps: usize) -> Point {
        self.path[..steps].iter().fold(self.weight(at), |at, &id| below(self.body, &self.body[id], at))
    }
}

impl Matcher<'_> {
    /// Extends `path` past what only moves or converts floats for one user, and gives the instruction there.
    fn peel(&self, path: &mut Vec<InstructionId>, at: &mut Point) -> &Instruction {
        loop {
            let id = path[path.len() - 1];
            let it = &self.body[id];
            let moves = matches!(it.op, Op::Broadcast { .. } | Op::Reshape | Op::Transpose { .. } | Op::Convert);
            // Rounding to eight bits is too coarse to leave out.
            let is_float =
                |it: &Instruction| it.array().element_type().is_float() && it.array().element_type().byte_size() > 1;
            if !moves || self.users[id].len() > 1 || !is_float(it) || !is_float(&self.body[it.operands[0]]) {
                return it;
            }
            *at = below(self.body, it, std::mem::take(at));
            path.push(it.operands[0]);
        }
    }

    /// Extends `path` from `exp(x - max(x)) / sum(exp(x - max(x)))` to `x`, if the reductions run along `key`.
    fn softmax(&self, path: &mut Vec<InstructionId>, mut at: Point, key: &Index) -> Option<()> {
        let mut step = |op: Op, users: usize| {
            let it = self.peel(path, &mut at);
            (it.op == op && self.users[path[path.len() - 1]].len() == users).then(|| path.push(it.operands[0]))?;
            Some((it.operands.clone(), at.clone()))
        };
        let quotient = step(BinaryOp::Divide.into(), 1)?;
        step(UnaryOp::Exp.into(), 2)?;
        let difference = step(BinaryOp::Subtract.into(), 1)?;
        let is_softmax = self.is_total(quotient, key, BinaryOp::Add, 0.0)
            && self.is_total(difference, key, BinaryOp::Maximum, f64::NEG_INFINITY);
        is_softmax.then_some(())
    }

    /// Whether the second of `operands` is, at `at`, the reduction of the first along `key`, and all else that uses it.
    fn is_total(&self, (operands, at): (Vec<InstructionId>, Point), key: &Index, op: BinaryOp, start: f64) -> bool {
        let (mut path, mut row) = (vec![operands[1]], at.clone());
        let it = self.peel(&mut path, &mut row);
        let (Op::Reduce { reducer, .. }, &[terms, init]) = (&it.op, &it.operands[..]) else { return false };
        let fold = Reduction::of(self.body, it).expect("a reduction is a fold");
        let is_kind = operator(&self.module[*reducer]) == Some(op)
            && self.body[init].op == Op::Constant(Literal::from_f64(it.array().element_type(), start));
        let is_row =
            count(&fold.terms) as i64 == key.max() + 1 && axes_of(&row, 3).is_some_and(|axes| !axes.contains(&2));
        let is_private = self.users[path[path.len() - 1]].len() == 1 && self.users[operands[0]].len() == 2;
        let (mut path, mut term) = (vec![terms], fold.reads(&row, &key.delinearize(&fold.terms)).remove(0).at);
        self.peel(&mut path, &mut term);
        is_kind && is_row && is_private && path[path.len() - 1] == operands[0] && term == at
    }

    /// Extends `path` to a tiled product, through operations that keep each element and have no other user.
    fn descend(&self, path: &mut Vec<InstructionId>) -> Option<()> {
        let it = &self.body[path[path.len() - 1]];
        if Reduction::of(self.body, it).is_some_and(|fold| fold.method() == Method::Gemm) {
            return Some(());
        }
        let passes = keeps_each_element(&it.op) && path.len() < LONGEST_PATH;
        it.operands.iter().filter(|&&operand| passes && self.users[operand].len() == 1).find_map(|&operand| {
            path.push(operand);
            self.descend(path).or_else(|| path.pop().and(None))
        })
    }
}
